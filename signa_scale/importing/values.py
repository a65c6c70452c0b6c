"""What a column's values are: numbers, times, names or lists. Every role is checked with these."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Literal

from signa_scale.errors import SignaError
from signa_scale.importing.options import TableOptions, question

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "NULL", "null", "None", "?", "\\N")
# Joins the cells of a row that holds a whole list, such as a node and all its neighbours.
JOINER = "\x1e"
FEW = 20
MAX_TYPOS = 3
NUMBER = re.compile(r"[-+]?(([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]+)?|inf(inity)?)", re.I)
WHOLE = re.compile(r"-?[0-9]+")
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
TIME = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|(19|20)\d\d-[01]\d|\d\d?:\d\d"
    rf"|(\d\d?[ -]{MONTH}|{MONTH}\.? \d\d?),?[ -](\d\d){{1,2}})([T :,].*)?",
    re.IGNORECASE,
)
BRACKETED = re.compile(r"[\[{](.*)[\]}]", re.DOTALL)

Sort = Literal["empty", "whole", "fraction", "time", "text"]
NUMERIC = ("whole", "fraction")


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def counts_up(cells: Sequence[str]) -> bool:
    """Whether each is a whole number, and one more than the last."""
    return all(map(str.isdecimal, cells)) and all(int(b) == int(a) + 1 for a, b in pairwise(cells))


def is_grouped(cell: str, mark: str) -> bool:
    """Whether it may be a number with `mark` between its thousands."""
    return re.fullmatch(grouped_number(mark), cell) is not None


def grouped_number(mark: str) -> str:
    decimal = {".": ",", ",": r"\."}.get(mark, "[.,]")
    return rf"[-+]?[1-9]\d{{0,2}}({thousands_mark(mark)}\d{{3}})+({decimal}\d+)?"


def thousands_mark(mark: str) -> str:
    """A regular expression that is safe in SQL. A space stands for no-break spaces too."""
    return "[ \u00a0\u202f]" if mark == " " else rf"\x{ord(mark):02x}"


def canonical(text: str) -> str:
    """One spelling for True and true, 3.0 and 3, any white space, and both forms of an accent."""
    text = re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(unicodedata.normalize("NFC", text).split()))
    return text.lower() if text.lower() in ("true", "false") else text


def check_spellings(counts: Mapping[str, int], where: str, options: TableOptions) -> None:
    """One `RED` or `red.` among many `red` is likely a slip. Where there are many, case matters."""
    if options.as_written:
        return
    groups = defaultdict(list)
    for value in counts:
        groups[unicodedata.normalize("NFKC", value).casefold().rstrip(".")].append(value)
    alike = [values for word, values in groups.items() if len(values) > 1 and len(word) > 1]
    if len(alike) > MAX_TYPOS:
        return
    for values in alike:
        odd, *_, usual = sorted(values, key=counts.__getitem__)
        if counts[odd] == 1 < counts[usual]:
            raise typing_error(
                f"{odd!r} occurs once in {where}, and is spelled nearly as {usual!r}"
            )


def typing_error(problem: str) -> SignaError:
    return question(f"{problem}. Mend it if it is a slip.", {"--as-written": "if it is meant"})


def sort_of(values: Iterable[str]) -> Sort:
    known = [value for value in values if value not in MISSING]
    if not known:
        return "empty"
    if all(map(NUMBER.fullmatch, known)):
        are_whole = (float(value.replace(",", ".")).is_integer() for value in known)
        return "whole" if all(are_whole) else "fraction"
    return "time" if all(map(TIME.fullmatch, known)) else "text"


def hardly_repeats(distinct: int, total: int) -> bool:
    """Whether a column's values name its rows, rather than sort them into groups."""
    return distinct == total > 1 or (distinct > FEW and 2 * distinct > total)


def members(value: str, mark: str | None) -> list[str]:
    """The items of `['a', 'b']`, or the pieces of `a|b`."""
    if listed := BRACKETED.fullmatch(value):
        items = re.findall(r"""'([^']*)'|"([^"]*)"|([^,'"]+)""", listed[1])
        is_spaced = all(map(is_number, listed[1].split())) and "," not in value
        pieces = listed[1].split() if is_spaced else ["".join(item) for item in items]
    else:
        pieces = value.split(mark) if mark else [value]
    return [piece.strip() for piece in pieces if piece.strip()]


def list_mark(values: Collection[str]) -> str | None:
    """What stands between the members, if the cells hold lists.

    The commoner a mark is inside names, the more it takes to show that the pieces have a life of
    their own: `a,b` beside `a` and `b` is a list, but `Paris, TX` and `Arts; Crafts` are not.
    """
    cells = {value for value in values if not BRACKETED.fullmatch(value)}
    for mark in (JOINER, "|", ";", ",", " "):
        lists = [members(cell, mark) for cell in cells if mark in cell]
        if not lists:
            continue
        counts = Counter(piece for cell in cells for piece in set(members(cell, mark)))
        if mark == " ":
            are_apart = [all(piece in cells for piece in pieces) for pieces in lists]
        else:
            are_apart = [all(counts[piece] > 1 for piece in pieces) for pieces in lists]
        if (
            mark in (JOINER, "|")
            or (mark == ";" and max(counts.values(), default=0) > 1)
            or 2 * sum(are_apart) >= len(lists)
            or all(WHOLE.fullmatch(piece) for piece in counts if piece not in MISSING)
        ):
            return mark
    return None
