"""The choices that a user can make about how tables are read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from signa_scale.errors import SignaError
from signa_scale.importing.accepted import wrong_type


@dataclass(frozen=True)
class TableOptions:
    """Columns are given by name, in any letter case, or by number from 1."""

    source: str | None = None
    target: str | None = None
    id: str | None = None
    label: Sequence[str] = ()
    label_separator: str | None = None
    split: str | None = None
    graph_id: str | None = None
    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    categorical: Sequence[str] = ()
    bipartite: bool | None = None
    unknown_ids: Literal["error", "keep", "drop"] = "error"
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"

    def __post_init__(self) -> None:
        for name in ("label", "columns", "exclude", "categorical"):
            value = getattr(self, name)
            is_several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
            several = value if is_several else [] if value is None else [value]
            object.__setattr__(self, name, tuple(_column_name(name, item) for item in several))
        for name in ("source", "target", "id", "split", "graph_id"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, _column_name(name, value))
        for name in ("label_separator", "delimiter", "decimal", "encoding", "unknown_ids"):
            value = getattr(self, name)
            if not isinstance(value, str) and value is not getattr(TableOptions, name):
                raise wrong_type(name, "text", value)
        for name in ("bipartite", "header"):
            if not isinstance(value := getattr(self, name), bool | None):
                raise wrong_type(name, "True, False or None", value)
        if self.unknown_ids not in ("error", "keep", "drop"):
            raise SignaError(f"--unknown-ids is error, keep or drop, not {self.unknown_ids}.")
        if self.decimal not in (None, ".", ","):
            raise SignaError(f"--decimal is a point or a comma, not {self.decimal}.")
        spelled = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.delimiter or "", self.delimiter)
        if spelled is not None and (len(spelled) != 1 or not spelled.isascii()):
            raise SignaError(f"--delimiter is one character, tab or space, not {spelled!r}.")
        object.__setattr__(self, "delimiter", spelled)


def _column_name(option: str, value: object) -> str:
    if type(value) is not int and not isinstance(value, str):
        raise wrong_type(option, "a column's name or number", value)
    return str(value)
