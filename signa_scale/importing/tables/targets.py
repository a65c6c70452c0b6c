"""Each node's labels and part of the split, from the columns that `Roles` found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from signa_scale.disk.chunks import Array
from signa_scale.errors import SignaError, listing
from signa_scale.importing.classes import FLAG_VALUES, Classes, LabelSource, from_flags
from signa_scale.importing.leaks import signatures
from signa_scale.importing.options import question
from signa_scale.importing.source import LabelSets, split_roles
from signa_scale.importing.tables.keys import Key
from signa_scale.importing.tables.numbering import Numbering
from signa_scale.importing.tables.roles import PARTS, Place, Roles
from signa_scale.importing.values import MISSING, canonical

# An empty cell among flags, where -1 may mean no.
GAP = -2


@dataclass
class Targets:
    roles: Roles
    # The node of each row of each table.
    nodes_of: Mapping[Key, Array]
    numbering: Numbering
    notes: list[str] = field(default_factory=list)

    def labels(self) -> tuple[Array | LabelSets | None, list[str]]:
        places = self.roles.labels
        if len(places) > 1:
            flags = np.stack([self._flags(place, GAP) for place in places], axis=1)
            return from_flags(flags), [place.name for place in places]
        if not places:
            return None, []
        place, options = places[0], places[0].table.options
        counts, nodes, codes = self._read(place)
        column, are_classes = place.table.spelled(place.column), place in self.roles.categorical
        source = LabelSource(str(place), column, options, place.table.dialect.is_text, are_classes)
        classes = Classes.of(counts, source)
        if not options.multilabel:
            is_known, meanings = classes.sets.known[codes], signatures(classes.sets.members)[codes]
            self._spread(place, nodes[is_known], meanings[is_known], 0)
        shape = self.numbering.num_nodes, len(counts)
        has_value = sparse.csr_array((np.ones(len(nodes), bool), (nodes, codes)), shape)
        sets = LabelSets(has_value @ classes.sets.members, has_value @ classes.sets.known)
        if classes.names:
            self.notes.append(f"Classes: {listing(classes.names)}.")
        if words := listing(classes.unknown):
            self.notes.append(f"Read as no label (--unlabelled changes that): {words}.")
        return sets if options.multilabel else sets.simplified(), classes.names

    def splits(self) -> Array | None:
        if self.roles.split:
            return self._meanings(self.roles.split, PARTS, "train, val or test")[:, None]
        if self.roles.masks[0] is None:
            return None
        flags: list[Any] = [self._flags(p, 0) > 0 if p else [] for p in self.roles.masks]
        return split_roles(len(flags[0]), flags)[:, None]

    def _flags(self, place: Place, missing: int) -> Array:
        meaning = FLAG_VALUES | dict.fromkeys(map(str.lower, MISSING), missing)
        return self._meanings(place, meaning, "0 or 1")

    def _meanings(self, place: Place, meaning: Mapping[str, Any], allowed: str) -> Array:
        counts, nodes, codes = self._read(place)
        words = [canonical(value).lower() for value in counts]
        if wrong := [word for word in words if word not in meaning]:
            raise SignaError(
                f"The {place} has {wrong[0]!r}; it takes {allowed}. "
                f"Mend it, or pass {place.as_flag('exclude')}."
            )
        meanings = np.array([meaning[word] for word in words], np.int8)[codes]
        return self._spread(place, nodes, meanings, meaning[""])

    def _spread(self, place: Place, nodes: Array, values: Array, missing: int) -> Array:
        """A value for each node, from one for each row. The rows of a node must agree."""
        spread = np.full(self.numbering.num_nodes, missing, values.dtype)
        spread[nodes] = values
        disputed = nodes[spread[nodes] != values]
        if len(disputed) == 0:
            return spread
        rows = self.nodes_of[place.key]
        repeat = self.numbering.first_repeat(place.key, np.where(rows == disputed[0], rows, -1))
        problem = f"{repeat} Its rows differ in {place.name}, which may be a mistake to mend."
        if self.roles.labels == [place]:
            raise question(problem, {"--multilabel": "if a node has a row for each of its labels"})
        raise SignaError(problem)

    def _read(self, place: Place) -> tuple[dict[str, int], Array, Array]:
        """How often each value occurs; and for each row, its node and the number of its value."""
        batches = place.table.batches([f"trim({place.table.text(place.column)})"])
        pieces = [batch[0].dictionary_encode() for batch in batches]
        cells = pa.chunked_array(pieces, pa.dictionary(pa.int32(), pa.string())).combine_chunks()
        codes, nodes = cells.indices.to_numpy(), self.nodes_of[place.key]
        counts = dict(zip(cells.dictionary.to_pylist(), np.bincount(codes).tolist(), strict=True))
        return counts, nodes[nodes >= 0], codes[nodes >= 0]
