"""Choosing the feature columns of all the node tables, and joining them into one matrix."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from signa_scale.disk.chunks import CHUNK_VALUES, Array, row_chunks
from signa_scale.errors import SignaError
from signa_scale.importing.source import LabelSets
from signa_scale.importing.tables.columns import MAX_FEATURES, Dropped, classify, too_wide
from signa_scale.importing.tables.keys import Key
from signa_scale.importing.tables.leaks import gives_away, numbers_the_rows, signatures
from signa_scale.importing.tables.long import LongFeatures
from signa_scale.importing.tables.numbering import Numbering
from signa_scale.importing.tables.roles import Place, Roles
from signa_scale.importing.tables.table import row_cost
from signa_scale.importing.tables.wide import WideFeatures
from signa_scale.store.schema import Column, Schema

USES = {"number": "numbers", "vector": "vectors", "category": "categories", "members": "sets"}
MAX_SCREENED_NODES = 20_000


def choose_columns(
    keys: Sequence[Key], roles: Roles
) -> tuple[dict[Place, Column], dict[Place, str]]:
    """The feature columns, and what became of every column."""
    chosen, uses, taken = {}, roles.reserved(), set()
    for key in keys:
        table, places = key.table, [p for p in roles.places if p.table is key.table]
        for place in set(places) - uses.keys() - roles.named:
            if place in roles.excluded or roles.only_named:
                uses[place] = "dropped: not chosen"
            elif table.role == "labels":
                uses[place] = "dropped: in the label file"
        named, categorical = (
            {place.column for place in group if place.table is table}
            for group in (roles.named, roles.categorical)
        )
        left = [place.column for place in places if place not in uses]
        for column, outcome in classify(table, left, named, categorical).items():
            place = Place(table, column)
            if isinstance(outcome, Dropped):
                uses[place] = f"dropped: {outcome.reason}"
                continue
            # The two sides of a bipartite graph may both have a `price`, and mean different things.
            if outcome.name in taken:
                outcome = outcome.model_copy(update={"name": f"{key.name}.{outcome.name}"})
            taken.add(outcome.name)
            chosen[place], uses[place] = outcome, f"features: {USES[outcome.kind]}"
    return chosen, uses


def match_columns(keys: Sequence[Key], like: Schema) -> dict[Place, Column]:
    """Where each of an earlier graph's columns is in the new tables."""
    matched: dict[Place, Column] = {}
    for column in like.columns:
        if column.kind == "ids":
            continue
        places = [
            Place(key.table, n)
            for key in keys
            if (n := key.table.find(column.name.removeprefix(f"{key.name}."))) is not None
            and n != key.column
        ]
        place = next((place for place in places if place not in matched), None)
        if place is None:
            raise SignaError(
                f"The model was trained with the column {column.name}, and the new tables lack it. "
                "Add it; its cells may be empty."
            )
        matched[place] = column
    return matched


def _read_long(
    keys: Sequence[Key], numbering: Numbering, like: Schema | None
) -> list[LongFeatures]:
    known = [column for column in like.columns if column.kind == "ids"] if like else []
    if like and len(known) != len(keys):
        raise SignaError(
            f"The model was trained with {len(known)} file(s) of feature ids, "
            f"and the new graph has {len(keys)}."
        )
    columns = known or [Column(name=f"feature ids {n + 1}", kind="ids") for n in range(len(keys))]
    return [LongFeatures(key, numbering, c) for key, c in zip(keys, columns, strict=True)]


class FeatureMatrix:
    """Columns stand in the order of `chosen`, followed by any feature ids."""

    def __init__(
        self,
        chosen: dict[Place, Column],
        long_keys: Sequence[Key],
        nodes_of: dict[Key, Array],
        numbering: Numbering,
        trains: Array | None,
        like: Schema | None,
    ) -> None:
        self._num_nodes = numbering.num_nodes
        if (width := sum(column.width for column in chosen.values())) > MAX_FEATURES:
            raise too_wide("The set of columns", width)
        # For each column, the part that read it and its place among that part's columns.
        found: dict[Place, tuple[WideFeatures | LongFeatures, int]] = {}
        for key, nodes in nodes_of.items():
            own = {place: column for place, column in chosen.items() if place.table is key.table}
            for place in [place for place in own if own[place].kind == "members"]:
                found[place] = LongFeatures(key, numbering, own.pop(place), place.column), 0
            if own:
                columns = {place.column: column for place, column in own.items()}
                wide = WideFeatures(key.table, columns, nodes, self._num_nodes)
                wide.measure(trains, keep_means=like is not None)
                found |= {place: (wide, n) for n, place in enumerate(own)}
        self._chosen = {place: found[place] for place in chosen}
        self.long = _read_long(long_keys, numbering, like)

    def screen(
        self, labels: Array | LabelSets | None, spared: Collection[Place]
    ) -> dict[Place, str]:
        """Drop the columns that number the rows or give the label away, and say which they are."""
        if isinstance(labels, LabelSets):
            labels = np.where(labels.known, signatures(labels.members), -1)
        nodes = np.arange(self._num_nodes) if labels is None else np.flatnonzero(labels >= 0)
        num_slots = sum(max(len(column.means), 1) for column in self.columns)
        count = min(len(nodes), MAX_SCREENED_NODES, 4 * CHUNK_VALUES // max(num_slots, 1))
        some = np.sort(np.random.default_rng(0).choice(nodes, count, replace=False))
        values_in = {part: part.values_of(some) for part in dict(self._chosen.values())}
        dropped = {}
        for place, (part, n) in self._chosen.items():
            if place in spared:
                continue
            values = values_in[part][n]
            known = values[~np.isnan(values)]
            may_count = part.columns[n].kind == "number" and (known % 1 == 0).all()
            may_count = may_count and len(np.unique(known)) == len(known)
            if (
                may_count
                and isinstance(part, WideFeatures)
                and numbers_the_rows(part.whole_column(n))
            ):
                dropped[place] = "dropped: id-like"
            elif labels is not None and gives_away(values, labels[some]):
                dropped[place] = "dropped: gives the label away (--include keeps it)"
        self._chosen = {place: at for place, at in self._chosen.items() if place not in dropped}
        return dropped

    @property
    def _sources(self) -> list[tuple[WideFeatures | LongFeatures, int]]:
        return [*self._chosen.values(), *((part, 0) for part in self.long)]

    @property
    def columns(self) -> list[Column]:
        return [part.columns[n] for part, n in self._sources]

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    @property
    def num_unseen(self) -> int:
        return sum(part.num_unseen for part in dict(self._sources))

    def chunks(self) -> Iterator[Any]:
        sources, width = self._sources, self.width
        dense_width = sum(len(column.means) for column in self.columns)
        cost = row_cost(min(width, dense_width + len(sources) + 256), len(sources) // 4)
        for rows in row_chunks(self._num_nodes, cost):
            by_part = {part: list(part.blocks(rows)) for part in dict(sources)}
            blocks = [by_part[part][n] for part, n in sources]
            if dense_width == width:
                yield np.concatenate(blocks, axis=1)
            else:
                yield sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
