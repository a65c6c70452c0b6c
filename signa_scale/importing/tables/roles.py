"""Which columns of the node tables are labels, the split and graph ids.

A flag always wins. Without one, a column needs both the usual name and values that fit.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from signa_scale.errors import SignaError, listing, suggestion
from signa_scale.importing.classes import FLAG_VALUES
from signa_scale.importing.options import TableOptions, flag, question
from signa_scale.importing.tables import names
from signa_scale.importing.tables.columns import members_mark
from signa_scale.importing.tables.keys import Key
from signa_scale.importing.tables.table import Table
from signa_scale.importing.values import BRACKETED, MISSING, canonical, sort_of
from signa_scale.store.graph import Role

PARTS = {
    **dict.fromkeys((*names.PARTS[0], "tr"), Role.TRAIN),
    **dict.fromkeys((*names.PARTS[1], "va"), Role.VALIDATION),
    **dict.fromkeys((*names.PARTS[2], "te"), Role.TEST),
    **dict.fromkeys((*map(str.lower, MISSING), "unlabeled", "unlabelled"), Role.NONE),
}


class Place(NamedTuple):
    table: Table
    column: int

    @property
    def name(self) -> str:
        return self.table.columns[self.column]

    @property
    def is_text(self) -> bool:
        return self.table.types[self.column].startswith(("VARCHAR", "ENUM"))

    def sample(self) -> list[str]:
        return self.table.sample(self.column)

    def as_flag(self, option: str) -> str:
        return flag(option, self.table.spelled(self.column))

    def __str__(self) -> str:
        return f"column {self.name} of {self.table.name}"


class Roles:
    def __init__(self, keys: Sequence[Key], options: TableOptions) -> None:
        self.places = [
            Place(key.table, n)
            for key in keys
            for n in range(len(key.table.columns))
            if n != key.column
        ]
        self.labels = [self.find(name)[-1] for name in options.label]
        self.excluded = self._find_all(options.exclude)
        self.categorical = self._find_all(options.categorical)
        self.only_named = bool(options.columns)
        # The columns that the user has made features.
        self.named = self._find_all([*options.columns, *options.include])
        self.named |= self.categorical - set(self.labels)
        flagged = self._find_all([name for name in (options.split, options.graph_id) if name])
        if leaks := self.named & {*self.labels, *flagged}:
            raise SignaError(
                f"The {leaks.pop()} is a label, split or graph id, so it cannot be a feature."
            )
        taken = {*self.excluded, *self.named, *self.labels, *flagged}
        self._free = [place for place in self.places if place not in taken]
        self.graph_id = self._one("graph_id", options.graph_id, self._called(names.GRAPH_IDS))
        self._splits = self._called(names.SPLITS) or list(filter(_holds_parts, self._free))
        self.split = self._one("split", options.split, self._splits)
        self.masks = self._masks()
        has_x = any(_is_scalar(place) for place in self._called({"x"}))
        self._label_like = self._called(names.LABELS - ({"y"} if has_x else set()))
        self.labels = self.labels or self._usual_label()

    def find(self, name: str) -> list[Place]:
        """Every column of that name. Names joined by commas are looked up one by one."""
        tables = dict.fromkeys(place.table for place in self.places)
        columns = [Place(table, n) for table in tables if (n := table.find(name)) is not None]
        found = [place for place in columns if place in self.places]
        if not found and "," in name:
            return [place for part in name.split(",") for place in self.find(part.strip())]
        if not found:
            hint = suggestion(name, {place.name for place in self.places}) if self.places else ""
            raise SignaError(f"No node table has a column {name}, ids aside. {hint}".strip())
        return found

    def _find_all(self, given: Sequence[str]) -> set[Place]:
        return {place for name in given for place in self.find(name)}

    def _called(self, usual: Collection[str]) -> list[Place]:
        return [place for place in self._free if names.plain(place.name) in usual]

    def _one(self, option: str, given: str | None, usual: list[Place]) -> Place | None:
        candidates = self.find(given) if given else usual
        if len({place.name for place in candidates}) > 1:
            readings = {place.as_flag(option): "" for place in candidates[:3]}
            if option == "label" and not candidates[0].table.has_names:
                readings["--multilabel"] = "if a row lists several labels"
            raise question(
                f"Which column is the {option.replace('_', ' ')}? The candidates are "
                f"{listing([place.name for place in candidates])}.",
                readings,
            )
        return next(iter(candidates), None)

    def _masks(self) -> list[Place | None]:
        bare = [next(filter(_holds_flags, self._called(usual)), None) for usual in names.PARTS]
        bare = bare if bare[0] and any(bare[1:]) else [None] * 3
        return [
            next(iter(self._called(usual)), plain)
            for usual, plain in zip(names.MASKS, bare, strict=True)
        ]

    def _usual_label(self) -> list[Place]:
        """A label file, or an array or Series of labels, outranks the node tables."""
        if any(place.table.role == "labels" for place in self.places):
            taken = {self.split, self.graph_id, *self.masks}
            given = [p for p in self._free if p.table.role == "labels" and p not in taken]
            candidates = [place for place in given if place in self._label_like] or given
            if len(candidates) > 1:
                candidates = [p for p in candidates if not _names_the_nodes(p)] or candidates
        else:
            candidates = [place for place in self._label_like if not _names_the_nodes(place)]
            if not candidates:
                self._check_last_columns()
        label = self._one("label", None, candidates)
        return [label] if label else []

    def _check_last_columns(self) -> None:
        """Without a header, a last column that is unlike the others is often the class."""
        for last in self._free:
            table = last.table
            if table.has_names or last.column != len(table.columns) - 1 or self.only_named:
                continue
            others = [p for p in self.places if p.table is table and p != last][:50]
            sorts = {"flags" if _holds_flags(p) else sort_of(p.sample()) for p in others}
            own = "flags" if _holds_flags(last) else sort_of(last.sample())
            is_unlike = own == "text" or (own != "fraction" and len(others) > 1)
            is_unlike &= own not in sorts and not (own == "flags" and "whole" in sorts)
            if is_unlike and own != "empty" and len(set(last.sample())) < len(last.sample()):
                raise question(
                    f"The last {last} has no name, and could be the class.",
                    {last.as_flag("label"): "if it is", last.as_flag("include"): "for a feature"},
                )

    def reserved(self) -> dict[Place, str]:
        """The columns that never become features, with what each is used for."""
        label_names = {names.plain(place.name) for place in self.labels if place.table.has_names}
        uses: dict[Place | None, str] = dict.fromkeys(
            [*self._label_like, *self._called(label_names)],
            "dropped: named like a label (--label makes it the label)",
        )
        like_splits = [*self._splits, *self.masks, *self._called(set().union(*names.MASKS))]
        uses |= dict.fromkeys(like_splits, "dropped: named like a split")
        uses |= dict.fromkeys([self.split] if self.split else self.masks, "split")
        uses |= {self.graph_id: "graph id"} | dict.fromkeys(self.labels, "label")
        return {place: use for place, use in uses.items() if place}


def _is_scalar(place: Place) -> bool:
    return not any(map(BRACKETED.fullmatch, place.sample()))


def _holds_parts(place: Place) -> bool:
    """Whether the values are `train`, `val` and `test`, under whatever name."""
    if not place.is_text or not all(value.lower() in PARTS for value in place.sample()):
        return False
    (counts,) = place.table.count_values([place.column], len(PARTS))
    words = {value.strip().lower() for value in counts} - set(map(str.lower, MISSING))
    return words <= PARTS.keys() and bool(words & names.PARTS[0]) and len(words) > 1


def _holds_flags(place: Place) -> bool:
    return all(canonical(value) in FLAG_VALUES for value in place.sample())


def _names_the_nodes(place: Place) -> bool:
    """Whether nearly every node has a value of its own, as in Gephi's `Label`."""
    if not _is_scalar(place) or members_mark(place.sample()):
        return False
    known = f"nullif({place.table.text(place.column)}, '')"
    query = f"SELECT count(DISTINCT {known}), count({known}) FROM {place.table.view}"
    distinct, total = place.table.rows(query)[0]
    return bool(total == 0 or (total > 4 and distinct > 0.8 * total))
