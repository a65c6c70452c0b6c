"""Which columns of an edge table are the ends. Names propose them, and the values must agree."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations, pairwise

from signa_scale.errors import SignaError
from signa_scale.importing.options import TableOptions, flag, question
from signa_scale.importing.tables import names
from signa_scale.importing.tables.dialect import header_question
from signa_scale.importing.tables.table import Table
from signa_scale.importing.values import (
    BRACKETED,
    FEW,
    MISSING,
    list_mark,
    members,
    sort_of,
    typing_error,
)

HEAD_ROWS = 100_000
MAX_CANDIDATES = 8
UNIX_TIME = re.compile(r"(9\d{8}|8\d{8}|1\d{9}(\d{3})?)(\.\d+)?")
WHEN = re.compile(rf"(19|20)\d\d(\d{{4}})?|{UNIX_TIME.pattern}")

Pair = tuple[int, int]


def choose_ends(table: Table, options: TableOptions) -> Pair:
    if len(table.columns) < 2:
        raise SignaError(f"{table.name} has one column, and an edge needs two. Try --delimiter.")
    if options.source or options.target:
        if not (options.source and options.target):
            raise SignaError("Give both --source and --target.")
        ends = table.require(options.source), table.require(options.target)
        if ends[0] == ends[1]:
            raise SignaError("--source and --target must be different columns.")
    elif table.dialect and table.dialect.declared:
        ends = 0, 1
    else:
        ends = _by_names(table) if table.has_names else _by_values(table)
    if table.dialect and not table.dialect.has_header and options.header is None:
        _check_first_row(table, ends)
    if not options.as_written:
        _check_units_row(table, ends)
    if options.layout is None:
        _check_single_ids(table, ends)
    if options.bipartite is None and (reason := _why_two_kinds(table, ends)):
        raise question(
            f"In {table.name}, {reason}.",
            {
                "--bipartite": "if an id in one is not the same node as that id in the other",
                "--no-bipartite": "if it is",
            },
        )
    return ends


def _may_hold_ids(table: Table, column: int) -> bool:
    is_time = bool(names.TIMES & set(names.words(table.columns[column])))
    return sort_of(table.sample(column)) in ("whole", "text") and not is_time


def _by_names(table: Table) -> Pair:
    every = range(min(len(table.columns), names.MAX_END_COLUMNS))
    if len(every) == 2:
        return next(iter(names.edge_ends(table.columns)), (0, 1))
    possible = [n for n in every if _may_hold_ids(table, n)]
    words = [n for n in possible if sort_of(table.sample(n)) == "text" or _named_as_ids(table, [n])]
    times = [n for n in every if _is_time(table, n, len(possible), len(words))]
    usual = names.edge_ends(["" if n in times else table.columns[n] for n in every])
    if len(usual) == 1:
        return usual[0]
    for candidates in (possible, words if times else [], _named_as_ids(table, possible)):
        if len(candidates) == 2 and not usual:
            return candidates[0], candidates[1]
    raise _which_ends(table, usual or list(combinations(words if words[1:] else every, 2)))


def _is_time(table: Table, column: int, num_possible: int, num_likely: int) -> bool:
    """Whether a column says when an edge held.

    Numbers under `start` or `from` may do, if other columns are possible or likely ends.
    """
    words, sample = set(names.words(table.columns[column])), table.sample(column)
    sort = sort_of(sample)
    if words & names.TIMES or sort == "time":
        return True
    if sort == "text" or not words & names.SPAN_WORDS or "id" in words:
        return False
    is_doubtful = num_possible >= 4 and all(map(WHEN.fullmatch, sample))
    return sort == "fraction" or is_doubtful or (num_likely >= 2 and not words & {"from", "to"})


def _named_as_ids(table: Table, columns: Sequence[int]) -> list[int]:
    """Those that are named like `user_id`."""
    named = [(n, table.columns[n]) for n in columns]
    return [n for n, name in named if names.is_id_like(name) and names.kind_of(name)]


def _by_values(table: Table) -> Pair:
    """Without names, the first two columns are the ends unless another reading is as good."""
    every = range(min(len(table.columns), MAX_CANDIDATES))
    possible = [n for n in every if _may_hold_ids(table, n)]
    sorts = [sort_of(table.sample(n)) for n in every]
    if table.columns == ["", "0", "1"]:
        # pandas wrote its index before two columns without names.
        return 1, 2
    if len(every) == 2:
        if len(possible) == 1 and "empty" not in sorts:
            raise _which_ends(table, [(0, 1)])
        return 0, 1
    cells = table.head(every, HEAD_ROWS)
    ids = [set(column) - set(MISSING) for column in cells]
    # Two ends share ids. A column with one value throughout is a weight or a relation.
    sharing = [
        (a, b)
        for a, b in combinations(possible, 2)
        if sorts[a] == sorts[b] and ids[a] & ids[b] and (b == 1 or len(ids[b]) > 1)
    ]
    if len(sharing) == 1 and sorts[sharing[0][0]] == "text":
        return sharing[0]

    def is_rival(a: int, b: int) -> bool:
        """Small numbers, such as weights, are among the ids by chance. It takes more than that."""
        shared = len(ids[a] & ids[b])
        if "text" in (sorts[a], *sorts[:2]):
            return True
        if (0, 1) not in sharing:
            return 2 * shared > len(ids[b])
        is_richer = len(ids[b]) > 1.5 * min(len(ids[0]), len(ids[1]))
        return a < 2 and is_richer and 2 * shared >= min(len(ids[a]), len(ids[b]))

    rivals = [pair for pair in sharing if pair != (0, 1) and is_rival(*pair)]
    if not sharing and sorts[:3] == ["text"] * 3 and not BRACKETED.fullmatch(cells[2][0]):
        rivals.append((0, 2))
    if sorts[0] == "whole" and _counts_rows(cells[0]) and 2 in possible and len(ids[2]) > 1:
        rivals += [(1, 2)] if sorts[1] == sorts[2] else []
    are_flags = len(cells[0]) > 4 and len(ids[0] | ids[1]) <= 2
    is_square = len(cells[0]) == len(table.columns) > 4
    if rivals or is_square or are_flags or possible[:2] != [0, 1]:
        raise _which_ends(table, list(dict.fromkeys([*rivals, *sharing[:1], (0, 1)])))
    return 0, 1


def _counts_rows(cells: Sequence[str]) -> bool:
    numbers = [int(cell) for cell in cells if cell.isdecimal()]
    return len(numbers) == len(cells) > 2 and all(b == a + 1 for a, b in pairwise(numbers))


def _which_ends(table: Table, pairs: Sequence[Pair]) -> SignaError:
    readings = {
        f"{flag('source', table.spelled(a))} {flag('target', table.spelled(b))}": ""
        for a, b in pairs[:3]
    }
    if table.columns[:3] == ["1", "2", "3"]:
        readings["--source 1 --target 2 --bipartite"] = "for users and the items that they rated"
        readings["--layout lists"] = "for an adjacency list"
        readings["--layout matrix"] = "for an adjacency matrix"
    candidates = table.listing(sorted({column for pair in pairs for column in pair}))
    return question(
        f"Which columns of {table.name} are an edge's ends? The candidates are {candidates}.",
        readings,
    )


def _check_first_row(table: Table, ends: Pair) -> None:
    """Two rows of numbers are no edges: pandas' `0,1`, and the counts of nodes and edges."""
    assert table.dialect is not None
    first, *rest = table.dialect.sample
    if len(rest) < 2 or not all(map(str.isdecimal, first)) or table.dialect.declared:
        return
    below = {row[n] for row in rest for n in ends}
    is_doubtful = False
    # A long comma-separated list may count from 1 below such a header. A chain is told by its look.
    may_count_from_1 = table.dialect.delimiter == "," and len(rest) > FEW
    may_count_from_1 &= not _counts_rows([row[0] for row in rest[:FEW]])
    unused = [first[n] for n in ends[: 1 if may_count_from_1 else 2]]
    if first == [str(n) for n in range(len(first))] and not below & set(unused):
        mentions = " OR ".join(f"list_contains($1, {table.text(n)})" for n in ends)
        query = f"SELECT 1 FROM {table.view} WHERE {mentions} LIMIT 2"
        is_doubtful = len(table.rows(query, unused)) == 1
    elif all(cell.isdecimal() and int(cell) <= int(first[0]) for cell in below):
        is_doubtful = len(rest) > 3 and int(first[-1]) == table.num_rows - 1
    if is_doubtful:
        raise header_question(f"the first row of {table.name} ({' '.join(first)})")


def _check_units_row(table: Table, ends: Pair) -> None:
    samples = [table.sample(n) for n in ends]
    if all(len(s) > 3 and sort_of(s) == "text" and sort_of(s[1:]) == "whole" for s in samples):
        first = ", ".join(sample[0] for sample in samples)
        raise typing_error(f"{table.locate(0)} ({first}) looks like units or headings, not ids")


def _check_single_ids(table: Table, ends: Pair) -> None:
    samples = [[cell for cell in table.sample(n) if "\n" not in cell] for n in ends]
    for column, own, other in zip(ends, samples, samples[::-1], strict=True):
        if table.types[column].endswith("]") or not (mark := basket_mark(own, other)):
            continue
        example = next(cell for cell in own if len(members(cell, mark)) > 1)
        raise question(
            f"In {table.name}, {example[:60]!r} could be one id or a list of several ids.",
            {"--layout lists": "for an edge to each", "--layout pairs": "if it is one id"},
        )


def basket_mark(own: Sequence[str], other: Sequence[str]) -> str | None:
    """What stands between the ids, if one end's cells seem to hold several, and the other's not."""
    if all(map(BRACKETED.fullmatch, own)):
        return "," if any("," in cell for cell in own) else None
    for mark in "|;, ":
        lists = [members(cell, mark) for cell in set(own) if mark in cell]
        counts = Counter(piece for cell in {*own, *other} for piece in set(members(cell, mark)))
        recurs = [counts[piece] > 1 or piece.isdecimal() for pieces in lists for piece in pieces]
        is_likely = not any(mark in cell for cell in other) and 2 * sum(recurs) > len(recurs)
        is_shown = mark == " " and list_mark([*own, *other]) == mark
        if any(len(pieces) > 1 for pieces in lists) and (is_likely or is_shown):
            return mark
    return None


def _why_two_kinds(table: Table, ends: Pair) -> str | None:
    """A reason to think that user 1 and film 1 are different nodes."""
    first, second = (table.columns[n] for n in ends)
    if table.has_names:
        kinds = names.kind_of(first), names.kind_of(second)
        is_pair = bool(names.edge_ends([first, second]))
        are_two = all(kinds) and kinds[0] != kinds[1] and not is_pair
        return f"{first} and {second} seem to name different kinds of node" if are_two else None
    others = [n for n in range(min(len(table.columns), MAX_CANDIDATES)) if n not in ends]
    if not others or any(sort_of(table.sample(n)) != "whole" for n in ends):
        return None
    *pair, scores = table.head([*ends, others[0]], HEAD_ROWS)
    if len(set(scores)) < 2 or not all(re.fullmatch(r"\d{1,6}(\.[05]0*)?", s) for s in scores):
        return None
    # People do not rate themselves, but user 1 may well rate film 1.
    has_loops = any(a == b for a, b in zip(*pair, strict=True))
    has_times = any(all(map(UNIX_TIME.fullmatch, table.sample(n) or "-")) for n in others[1:])
    are_stars = has_times and all(float(score) <= 5 for score in scores)
    if (has_loops or are_stars) and set(pair[0]) & set(pair[1]):
        return f"columns {first} and {second} look like users and the items that they rated"
    return None
