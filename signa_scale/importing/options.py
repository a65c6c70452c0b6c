"""The choices that a user can make about how tables are read, and how to ask for one."""

import codecs
import os
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields

from signa_scale.errors import SignaError, printable
from signa_scale.importing.accepted import wrong_type

CHOICES = {
    "unknown_ids": ("error", "keep", "drop"),
    "layout": ("pairs", "lists", "matrix", "transposed"),
    "decimal": (".", ","),
    "thousands": (".", ",", " ", "'"),
}
SPELLED = {"tab": "\t", "\\t": "\t", "space": " "}
LABEL_OPTIONS = ("label_separator", "multilabel", "unlabelled")
# The value of `id` that says: row i belongs to the id i.
ROW_NUMBER = "row-number"


@dataclass(frozen=True)
class TableOptions:
    """Columns are given by name, in any letter case, or by number from 1."""

    source: str | None = None
    target: str | None = None
    weight: str | None = None
    edge_summaries: bool | None = None
    id: str | None = None
    label: Sequence[str] = ()
    label_separator: str | None = None
    multilabel: bool | None = None
    unlabelled: Sequence[str] = ()
    split: str | None = None
    graph_id: str | None = None
    columns: Sequence[str] = ()
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    text_model: str | None = None
    layout: str | None = None
    bipartite: bool | None = None
    unknown_ids: str = "error"
    as_written: bool | None = None
    header: bool | None = None
    delimiter: str | None = None
    quotes: bool | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value = _checked(field.name, field.type, getattr(self, field.name))
            object.__setattr__(self, field.name, field.default if value is None else value)
        mark = self.delimiter
        if mark not in (None, "::") and not (mark and len(mark) == 1 and mark.isascii()):
            raise SignaError(f"--delimiter is one character, ::, tab or space, not {mark!r}.")
        if self.text_model and not self.text:
            raise SignaError("--text-model is for the columns that --text names.")
        if self.thousands and self.thousands == self.decimal:
            raise SignaError("--decimal and --thousands must differ.")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise SignaError(f"There is no encoding named {self.encoding}.") from None

    def given(self) -> list[str]:
        """The options that ask for something."""
        names = [field.name for field in fields(self) if getattr(self, field.name) != field.default]
        return [name for name in names if name != "bipartite" or self.bipartite]

    def refuse(self, unusable: Collection[str], reason: str) -> None:
        """An option that the input cannot use is a mistake, and is never ignored."""
        if flags := [flag(name) for name in self.given() if name in unusable]:
            raise SignaError(f"{', '.join(flags)} cannot be used here: {reason}. Leave it out.")


def _checked(name: str, kind: object, value: object) -> object:
    if value is None:
        return None
    if kind == Sequence[str]:
        is_several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
        items = value if is_several and isinstance(value, Iterable) else [value]
        return tuple(_text(name, item) for item in items)
    if kind == bool | None:
        if not isinstance(value, bool):
            raise wrong_type(name, "True, False or None", value)
        return value
    text = _text(name, value)
    text = (
        SPELLED.get(text, text) if name in ("delimiter", "thousands", "label_separator") else text
    )
    if name in CHOICES and text not in CHOICES[name]:
        choices = " or ".join(map(shlex.quote, CHOICES[name]))
        raise SignaError(f"{flag(name)} is {choices}, not {text}.")
    return text


def _text(name: str, value: object) -> str:
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if type(value) is not int and not isinstance(value, str):
        raise wrong_type(name, "text, or a column's number", value)
    return str(value)


def flag(name: str, value: str | None = None) -> str:
    """An option as it is typed in a shell."""
    spelled = f"--{name.replace('_', '-')}"
    return spelled if value is None else f"{spelled} {shlex.quote(printable(value))}"


def question(problem: str, readings: Mapping[str, str]) -> SignaError:
    """The error for input with several readings: the flags that choose each, and when they do."""
    width = max(map(len, readings))
    lines = [f"  {flags:{width}}  {when}".rstrip() for flags, when in readings.items()]
    return SignaError("\n".join([f"{problem} Pass{' one of' * (len(lines) > 1)}:", *lines]))
