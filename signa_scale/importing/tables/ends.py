"""Which columns of an edge table are the ends. Names propose them, and the values must agree."""

import re
from collections.abc import Sequence
from itertools import combinations

from signa_scale.errors import SignaError
from signa_scale.importing.options import TableOptions, flag, question
from signa_scale.importing.tables import names
from signa_scale.importing.tables.dialect import header_question
from signa_scale.importing.tables.table import Table
from signa_scale.importing.values import BRACKETED, FEW, MISSING, counts_up, sort_of, typing_error

HEAD_ROWS = 100_000
MAX_CANDIDATES = 8
UNIX_TIME = re.compile(r"([89]\d{8}|1\d{9}(\d{3})?)(\.\d+)?")
WHEN = re.compile(rf"(19|20)\d\d(\d{{4}})?|{UNIX_TIME.pattern}")

Pair = tuple[int, int]


def choose_ends(table: Table, options: TableOptions) -> Pair:
    if len(table.columns) < 2:
        raise SignaError(f"{table.name} has one column, and an edge needs two. Try --delimiter.")
    is_declared = table.dialect.declared is not None
    if options.source or options.target:
        if not (options.source and options.target):
            raise SignaError("Give both --source and --target.")
        ends = table.require(options.source), table.require(options.target)
        if ends[0] == ends[1]:
            raise SignaError("--source and --target must be different columns.")
    elif is_declared:
        ends = 0, 1
    else:
        ends = _by_names(table) if table.has_names else _by_values(table)
    if not (table.dialect.has_header or is_declared) and options.header is None:
        _check_first_row(table, ends)
    samples = [table.samples[n] for n in ends]
    are_units = all(s[3:] and sort_of(s) == "text" and sort_of(s[1:]) == "whole" for s in samples)
    if are_units and not options.as_written:
        raise typing_error(f"{table.locate(0)} looks like units or headings, not ids")
    if options.bipartite is None and (reason := _why_two_kinds(table, ends)):
        raise question(
            f"In {table.name}, {reason}.",
            {
                "--bipartite": "if an id in one is not the same node as that id in the other",
                "--no-bipartite": "if it is",
            },
        )
    return ends


def _is_time(table: Table, column: int) -> bool:
    is_named = bool(names.TIMES & set(names.words(table.columns[column])))
    return is_named or table.sorts[column] == "time"


def _may_hold_ids(table: Table, column: int) -> bool:
    is_weight = table.find(table.options.weight or "") == column
    is_id_sort = table.sorts[column] in ("whole", "text")
    return is_id_sort and not (is_weight or _is_time(table, column))


def _by_names(table: Table) -> Pair:
    every, header = range(min(len(table.columns), names.MAX_END_COLUMNS)), table.columns
    if len(every) == 2:
        return next(iter(names.edge_ends(header)), (0, 1))
    usual = names.edge_ends(["" if _is_time(table, n) else header[n] for n in every])
    possible = [n for n in every if _may_hold_ids(table, n)]
    others = sorted(set(possible).difference(*usual, table.named({"id"})))
    if len(usual) == 1 and not (len(others) > 1 and _may_be_a_span(table, usual[0][0])):
        return usual[0]
    # Such as `user_id` and `item_id`.
    named_ids = [n for n in possible if names.is_id_like(header[n]) and names.kind_of(header[n])]
    for candidates in (possible, named_ids):
        if len(candidates) == 2 and not usual:
            return candidates[0], candidates[1]
    rivals = combinations(others if usual or others[1:] else every, 2)
    raise _which_ends(table, usual if usual[1:] else [*usual, *rivals])


def _may_be_a_span(table: Table, column: int) -> bool:
    """Numbers under `start`, or years under `from`, may say when an edge held."""
    words, sort = set(names.words(table.columns[column])), table.sorts[column]
    are_times = sort == "fraction" or all(map(WHEN.fullmatch, table.samples[column]))
    is_named = "start" in words or ("from" in words and are_times)
    return is_named and sort != "text" and "id" not in words


def _by_values(table: Table) -> Pair:
    """Without names, the first two columns are the ends unless another could be one."""
    if list(table.columns) == ["", "0", "1"]:
        # pandas wrote its index before two columns without names.
        return 1, 2
    every = range(min(len(table.columns), MAX_CANDIDATES))
    possible = [n for n in every if _may_hold_ids(table, n)]
    if len(every) == 2 and (len(possible) != 1 or not all(table.samples)):
        return 0, 1
    cells, sorts = table.head(every, HEAD_ROWS), table.sorts
    ids = [set(column) - set(MISSING) for column in cells]

    def are_rivals(a: int, b: int) -> bool:
        """Small numbers, such as weights, are among the ids by chance. It takes more than that."""
        shared, first_two_share = len(ids[a] & ids[b]), bool(ids[0] & ids[1])
        if sorts[a] != sorts[b] or len(ids[b]) < 2 or BRACKETED.fullmatch(cells[b][0]):
            return False
        if sorts[a] == "text":
            return bool(shared) or not first_two_share
        if a == 1 and sorts[0] == "whole" and len(cells[0]) > 2 and counts_up(cells[0]):
            return True
        is_richer = a < 2 and len(ids[b]) > 1.5 * min(len(ids[0]), len(ids[1]))
        return (is_richer or not first_two_share) and 2 * shared >= min(len(ids[a]), len(ids[b]))

    rivals = [(a, b) for a, b in combinations(possible, 2) if b > 1 and are_rivals(a, b)]
    are_flags = len(cells[0]) > 4 and len(ids[0] | ids[1]) <= 2
    if rivals or are_flags or possible[:2] != [0, 1]:
        raise _which_ends(table, [*rivals[:2], (0, 1)])
    return 0, 1


def _which_ends(table: Table, pairs: Sequence[Pair]) -> SignaError:
    readings = {
        f"{flag('source', table.spelled(a))} {flag('target', table.spelled(b))}": ""
        for a, b in pairs[:3]
    }
    if not table.has_names and len(table.columns) > 2:
        readings["--layout lists"] = "for an adjacency list"
        readings["--layout matrix"] = "for an adjacency matrix"
    candidates = table.listing(sorted({column for pair in pairs for column in pair}))
    return question(
        f"Which columns of {table.name} are an edge's ends? The candidates are {candidates}. "
        "Add --bipartite if they are different kinds of node.",
        readings,
    )


def _check_first_row(table: Table, ends: Pair) -> None:
    """Two rows of numbers are no edges: pandas' `0,1`, and the counts of nodes and edges."""
    rows = list(zip(*table.head(range(len(table.columns)), 1000), strict=True))
    if len(rows) < 3 or not all(map(str.isdecimal, first := rows[0])):
        return
    below = {row[n] for row in rows[1:] for n in ends}
    # A long list with commas may count from 1 below pandas' header. A chain is told by its look.
    is_long = table.dialect.delimiter == "," and len(rows) > FEW
    may_count_from_1 = is_long and not counts_up([row[0] for row in rows[:FEW]])
    unused = [first[n] for n in ends[: 1 if may_count_from_1 else 2]]
    if first[0] == "0" and counts_up(first) and not below & set(unused):
        mentions = " OR ".join(f"list_contains($1, {table.text(n)})" for n in ends)
        query = f"SELECT 1 FROM {table.view} WHERE {mentions} LIMIT 2"
        is_doubtful = len(table.rows(query, unused)) == 1
    else:
        is_largest = all(cell.isdecimal() and int(cell) <= int(first[0]) for cell in below)
        is_doubtful = is_largest and len(rows) > 4 and int(first[-1]) == table.num_rows - 1
    if is_doubtful:
        raise header_question(f"the first row of {table.name} ({' '.join(first)})")


def _why_two_kinds(table: Table, ends: Pair) -> str | None:
    """A reason to think that user 1 and film 1 are different nodes."""
    first, second = (table.columns[n] for n in ends)
    if table.has_names:
        kinds = names.kind_of(first), names.kind_of(second)
        are_two = all(kinds) and kinds[0] != kinds[1] and not names.edge_ends([first, second])
        return f"{first} and {second} seem to name different kinds of node" if are_two else None
    others = [n for n in range(min(len(table.columns), MAX_CANDIDATES)) if n not in ends]
    if not others or any(table.sorts[n] != "whole" for n in ends):
        return None
    users, items, scores = table.head([*ends, others[0]], HEAD_ROWS)
    if len(set(scores)) < 2 or not all(re.fullmatch(r"\d{1,6}(\.[05]0*)?", s) for s in scores):
        return None
    # People do not rate themselves, but user 1 may well rate film 1.
    has_loops = any(map(str.__eq__, users, items))
    has_times = any(all(map(UNIX_TIME.fullmatch, table.samples[n] or "-")) for n in others[1:])
    if (has_loops or (has_times and max(map(float, scores)) <= 5)) and set(users) & set(items):
        return f"columns {first} and {second} look like users and the items that they rated"
    return None
