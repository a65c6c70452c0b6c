"""Choosing the feature columns of all the node tables, and joining them into one matrix."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.errors import SignaError
from signa_scale.importing.tables.columns import MAX_FEATURES, Dropped, classify, too_wide
from signa_scale.importing.tables.keys import Key
from signa_scale.importing.tables.long import LongFeatures
from signa_scale.importing.tables.numbering import Numbering
from signa_scale.importing.tables.roles import Place, Roles
from signa_scale.importing.tables.table import Table
from signa_scale.importing.tables.wide import WideFeatures
from signa_scale.store.schema import Column, Schema

USES = {"number": "numbers", "vector": "vectors", "category": "categories"}


def choose_columns(
    keys: Sequence[Key], roles: Roles
) -> tuple[dict[Place, Column], dict[Place, str]]:
    """The feature columns, and what became of every column."""
    chosen, uses, taken = {}, roles.reserved(), set()
    for key in keys:
        for place in (
            Place(key.table, n) for n in range(len(key.table.columns)) if n != key.column
        ):
            is_named = place in roles.chosen or place in roles.categorical
            if place in uses:
                continue
            if place in roles.excluded or (roles.chosen and not is_named):
                outcome: Column | Dropped = Dropped("not chosen")
            elif key.table.role == "labels" and not is_named:
                outcome = Dropped("in the label file")
            else:
                outcome = classify(*place, is_named, place in roles.categorical)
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
    return [
        LongFeatures(key, numbering, known[n] if like else None, f"feature ids {n + 1}")
        for n, key in enumerate(keys)
    ]


class FeatureMatrix:
    """Columns stand in the order of `chosen`, followed by any feature ids."""

    def __init__(
        self,
        chosen: dict[Place, Column],
        long_keys: Sequence[Key],
        nodes_of: dict[Table, Array],
        numbering: Numbering,
        trains: Array | None,
        like: Schema | None,
    ) -> None:
        self._num_nodes = numbering.num_nodes
        if (width := sum(column.width for column in chosen.values())) > MAX_FEATURES:
            raise too_wide("The set of columns", width)
        wide = {}
        for table, nodes in nodes_of.items():
            if columns := {p.column: column for p, column in chosen.items() if p.table is table}:
                wide[table] = WideFeatures(table, columns, nodes, self._num_nodes)
                wide[table].measure(trains, keep_means=like is not None)
        long = _read_long(long_keys, numbering, like)
        self._parts: list[WideFeatures | LongFeatures] = [*wide.values(), *long]
        # Columns are read table by table, which need not be the order they were chosen in.
        as_read = (place for table in wide for place in chosen if place.table is table)
        position = {place: n for n, place in enumerate(as_read)}
        self._order = [
            *map(position.__getitem__, chosen),
            *range(len(chosen), len(chosen) + len(long)),
        ]
        columns_read = [column for part in self._parts for column in part.columns]
        self.columns = [columns_read[n] for n in self._order]
        self.width = sum(column.width for column in self.columns)
        self.nodes_with_ids = [part.num_nodes for part in long]
        self.num_unseen = sum(part.num_unseen for part in self._parts)

    def chunks(self) -> Iterator[Any]:
        dense_width = sum(len(column.means) for column in self.columns)
        for rows in row_chunks(self._num_nodes, min(self.width, dense_width + 256)):
            blocks = [block for part in self._parts for block in part.blocks(rows)]
            blocks = [blocks[n] for n in self._order]
            if dense_width == self.width:
                yield np.concatenate(blocks, axis=1)
            else:
                yield sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
