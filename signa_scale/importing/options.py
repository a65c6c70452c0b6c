"""The choices that a user can make about how tables are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from signa_scale.errors import SignaError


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
            value = getattr(self, name) or ()
            object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))
        if self.unknown_ids not in ("error", "keep", "drop"):
            raise SignaError(f"--unknown-ids is error, keep or drop, not {self.unknown_ids}.")
        if self.decimal not in (None, ".", ","):
            raise SignaError(f"--decimal is a point or a comma, not {self.decimal}.")
        spelled = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.delimiter or "", self.delimiter)
        if spelled is not None and (len(spelled) != 1 or not spelled.isascii()):
            raise SignaError(f"--delimiter is one character, tab or space, not {spelled!r}.")
        object.__setattr__(self, "delimiter", spelled)
