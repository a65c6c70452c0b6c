"""The columns of the node tables that are not features: labels, the split and graph ids."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from signa_scale.disk.chunks import Array
from signa_scale.errors import SignaError, listing, suggestion
from signa_scale.importing.classes import FLAG_VALUES, MISSING, Classes, known_flags
from signa_scale.importing.options import TableOptions
from signa_scale.importing.source import split_roles
from signa_scale.importing.tables import names
from signa_scale.importing.tables.columns import Dropped, category_sql, classify
from signa_scale.importing.tables.keys import Key
from signa_scale.importing.tables.table import Table
from signa_scale.store.graph import Role

MAX_DISTINCT_LABELS = 100_000
# An empty cell among flags, where -1 may mean no.
GAP = -2
PARTS = {
    **dict.fromkeys(("train", "training", "tr"), Role.TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev", "va"), Role.VALIDATION),
    **dict.fromkeys(("test", "testing", "te"), Role.TEST),
    **dict.fromkeys((*map(str.lower, MISSING), "unlabeled", "unlabelled"), Role.NONE),
}


class Place(NamedTuple):
    table: Table
    column: int

    @property
    def name(self) -> str:
        return self.table.columns[self.column]

    def __str__(self) -> str:
        return f"column {self.name} of {self.table.name}"


class Roles:
    """Finds each role's column by flag or by its usual name."""

    def __init__(self, keys: Sequence[Key], options: TableOptions) -> None:
        self._options = options
        self._places = [
            Place(key.table, n)
            for key in keys
            for n in range(len(key.table.columns))
            if n != key.column
        ]
        self.excluded = {place for name in options.exclude for place in self.find(name)}
        self.chosen = {place for name in options.columns for place in self.find(name)}
        self.categorical = {place for name in options.categorical for place in self.find(name)}
        self.graph_id = self._one("graph-id", options.graph_id, self._named(names.GRAPH_IDS))
        maybe = [p for p in self._named(names.MAYBE_SPLITS) if self._holds_parts(p)]
        self.split = self._one("split", options.split, self._named(names.SPLITS) + maybe)
        self.masks = [next(iter(self._named(usual)), None) for usual in names.MASKS]
        has_x = bool(self._named({"x"}))
        self.label_like = self._named(names.LABELS - ({"y"} if has_x else set()))
        self.labels = [self.find(name)[-1] for name in options.label] or self._usual_label()
        if leaks := (self.chosen | self.categorical) & set(self.reserved()):
            raise SignaError(
                f"The {leaks.pop()} is a label, split or graph id, so it cannot be a feature."
            )

    def find(self, name: str) -> list[Place]:
        """Every column of that name. Names joined by commas are looked up one by one."""
        found = [place for place in self._places if place.table.find(name) == place.column]
        if not found and "," in name:
            return [place for part in name.split(",") for place in self.find(part.strip())]
        if not found:
            hint = suggestion(name, {place.name for place in self._places}) if self._places else ""
            raise SignaError(f"No node table has a column {name}, ids aside. {hint}".strip())
        return found

    def _named(self, usual: Collection[str]) -> list[Place]:
        taken = self.excluded | self.chosen | self.categorical
        return [p for p in self._places if names.plain(p.name) in usual and p not in taken]

    def _one(self, flag: str, given: str | None, usual: list[Place]) -> Place | None:
        candidates = self.find(given) if given else usual
        if len({place.name for place in candidates}) > 1:
            raise SignaError(
                f"Which column is the {flag}? The candidates are "
                f"{listing([place.name for place in candidates])}. Name one with --{flag}."
            )
        return next(iter(candidates), None)

    @staticmethod
    def _holds_parts(place: Place) -> bool:
        return all(value.lower() in PARTS for value in place.table.sample(place.column))

    def _usual_label(self) -> list[Place]:
        # A label file, or an array or Series of labels, outranks a column of the node table.
        given = [p for p in self._places if p.table.role == "labels" and p not in self.excluded]
        named = [p for p in given if p in self.label_like]
        is_lone = len(given) == 1 and given[0] not in (self.split, self.graph_id, *self.masks)
        candidates = given if is_lone else named or self.label_like
        if not candidates:
            taken = {self.split, self.graph_id, *self.masks, *self.excluded}
            in_label_file = [p for p in self._places if p.table.role == "labels" and p not in taken]
            candidates = [
                p
                for p in in_label_file
                if len(in_label_file) == 1 or not isinstance(classify(*p, False, False), Dropped)
            ]
        label = self._one("label", None, candidates)
        return [label] if label else []

    def reserved(self) -> dict[Place, str]:
        """The columns that never become features, with what each is used for."""
        label_names = {names.plain(place.name) for place in self.labels}
        uses: dict[Place | None, str] = {
            p: "dropped: named like a label"
            for p in self._places
            if p in self.label_like or names.plain(p.name) in label_names
        }
        for place in self._named(names.SPLITS.union(*names.MASKS)):
            uses[place] = "dropped: named like a split"
        uses |= dict.fromkeys([self.split] if self.split else self.masks, "split")
        uses |= {self.graph_id: "graph id"} | dict.fromkeys(self.labels, "label")
        return {place: use for place, use in uses.items() if place}

    def read_labels(self, spread: "Spread") -> tuple[Array | None, list[str]]:
        if len(self.labels) > 1:
            columns = [spread(place, _flags(place, GAP)) for place in self.labels]
            return known_flags(np.stack(columns, axis=1)), [place.name for place in self.labels]
        if not self.labels:
            return None, []
        class_names: list[str] = []

        def encode(values: list[str]) -> Array:
            classes = Classes.of(values, str(self.labels[0]), self._options.label_separator)
            class_names.extend(classes.names)
            return classes.encoded

        return spread(self.labels[0], encode), class_names

    def read_split(self, spread: "Spread") -> Array | None:
        if self.split:
            parts = _meanings(self.split, PARTS, "train, val or test")
            return spread(self.split, parts)[:, None]
        if self.masks[0] is None:
            return None
        flags: list[Any] = [
            spread(place, _flags(place, 0)) > 0 if place else [] for place in self.masks
        ]
        return split_roles(len(flags[0]), flags)[:, None]


Encoder = Callable[[list[str]], Array]
Spread = Callable[[Place, Encoder], Array]


def _meanings(place: Place, meaning: dict[str, Any], allowed: str) -> Encoder:
    def encode(values: list[str]) -> Array:
        if wrong := [value for value in values if value.lower() not in meaning]:
            raise SignaError(
                f"The {place} has {wrong[0]!r}; it takes {allowed}. "
                f"Mend it, or pass --exclude {place.name}."
            )
        return np.array([meaning[value.lower()] for value in values], np.int8)

    return encode


def _flags(place: Place, missing: int) -> Encoder:
    meaning = FLAG_VALUES | dict.fromkeys(map(str.lower, MISSING), missing)
    return _meanings(place, meaning, "0 or 1")


def spread_over_nodes(place: Place, encode: Encoder, nodes: Array, num_nodes: int) -> Array:
    """Each node's encoded value. `nodes` are the table's rows; other nodes count as missing."""
    table, sql = place.table, category_sql(*place)
    distinct = table.rows(
        f"SELECT DISTINCT {sql} FROM {table.view} LIMIT {MAX_DISTINCT_LABELS + 1}"
    )
    if len(distinct) > MAX_DISTINCT_LABELS:
        raise SignaError(
            f"The {place} has over {MAX_DISTINCT_LABELS:,} different values, the limit."
        )
    values = sorted({"", *(value for (value,) in distinct)})
    encoded, codes, done = encode(values), np.zeros(num_nodes, np.int32), 0
    for batch in table.batches(f"SELECT {sql} FROM {table.view}"):
        targets = nodes[done : done + len(batch)]
        codes[targets[targets >= 0]] = pc.index_in(batch[0], pa.array(values)).to_numpy()[
            targets >= 0
        ]
        done += len(batch)
    return encoded[codes]
