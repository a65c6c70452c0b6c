"""Each node's labels and part of the split, from the columns that `Roles` found."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from signa_scale.disk.chunks import Array
from signa_scale.errors import SignaError, listing
from signa_scale.importing.classes import FLAG_VALUES, Classes, LabelSource, from_flags
from signa_scale.importing.options import TableOptions, question
from signa_scale.importing.source import LabelSets, split_roles
from signa_scale.importing.tables.keys import Key
from signa_scale.importing.tables.leaks import signatures
from signa_scale.importing.tables.numbering import Numbering
from signa_scale.importing.tables.roles import PARTS, Place, Roles
from signa_scale.importing.values import MISSING, canonical

# An empty cell among flags, where -1 may mean no.
GAP = -2


class Targets:
    """`nodes_of` gives the node of each row of each table."""

    def __init__(
        self,
        roles: Roles,
        nodes_of: Mapping[Key, Array],
        numbering: Numbering,
        options: TableOptions,
    ) -> None:
        self._roles, self._numbering, self._options = roles, numbering, options
        self._rows = {key.table: (key, nodes) for key, nodes in nodes_of.items()}
        self.notes: list[str] = []

    def labels(self) -> tuple[Array | LabelSets | None, list[str]]:
        places = self._roles.labels
        if len(places) > 1:
            flags = np.stack([self._flags(place, GAP) for place in places], axis=1)
            return from_flags(flags), [place.name for place in places]
        if not places:
            return None, []
        (place,) = places
        counts, nodes, codes = self._read(place)
        is_text_file, are_classes = bool(place.table.dialect), place in self._roles.categorical
        column = place.table.spelled(place.column)
        source = LabelSource(str(place), column, self._options, is_text_file, are_classes)
        classes = Classes.of(counts, source)
        shape = self._numbering.num_nodes, len(counts)
        has_value = sparse.csr_array((np.ones(len(nodes), bool), (nodes, codes)), shape)
        sets = LabelSets(has_value @ classes.sets.members, has_value @ classes.sets.known)
        if not self._options.multilabel:
            is_known = classes.sets.known[codes]
            self._refuse_rival_rows(place, nodes[is_known], codes[is_known], classes)
        self.notes += [f"Classes: {listing(classes.names)}."] if classes.names else []
        if classes.unknown:
            words = listing(classes.unknown)
            self.notes.append(f"Read as no label (--unlabelled changes that): {words}.")
        return sets if self._options.multilabel else sets.simplified(), classes.names

    def _refuse_rival_rows(
        self, place: Place, nodes: Array, codes: Array, classes: Classes
    ) -> None:
        meanings = signatures(classes.sets.members)[codes]
        if (rival := self._rival(place, nodes, meanings)) is not None:
            raise question(
                f"{rival} That is a mistake to mend, or the node has several labels.",
                {"--multilabel": "if a node has a row for each of its labels"},
            )

    def _rival(self, place: Place, nodes: Array, meanings: Array) -> str | None:
        """Where a node's rows disagree."""
        last = np.zeros(self._numbering.num_nodes, meanings.dtype)
        last[nodes] = meanings
        if not (differing := nodes[last[nodes] != meanings]).size:
            return None
        key, rows = self._rows[place.table]
        return self._numbering.first_repeat(key, np.where(rows == differing[0], rows, -1))

    def splits(self) -> Array | None:
        if self._roles.split:
            return self._meanings(self._roles.split, PARTS, "train, val or test")[:, None]
        if self._roles.masks[0] is None:
            return None
        flags: list[Any] = [self._flags(p, 0) > 0 if p else [] for p in self._roles.masks]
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
        if rival := self._rival(place, nodes, meanings):
            raise SignaError(f"{rival} Its rows must agree in {place.name}.")
        spread = np.full(self._numbering.num_nodes, meaning[""], np.int8)
        spread[nodes] = meanings
        return spread

    def _read(self, place: Place) -> tuple[Counter[str], Array, Array]:
        """How often each value occurs; and for each row, its node and the number of its value."""
        table, (_, nodes) = place.table, self._rows[place.table]
        batches = table.batches(f"SELECT {table.text(place.column)} FROM {table.view}")
        pieces = [batch[0].dictionary_encode() for batch in batches]
        cells = pa.chunked_array(pieces, pa.dictionary(pa.int32(), pa.string())).combine_chunks()
        codes = cells.indices.to_numpy()
        sizes = np.bincount(codes, minlength=len(cells.dictionary)).tolist()
        counts = Counter(dict(zip(cells.dictionary.to_pylist(), sizes, strict=True)))
        return counts, nodes[nodes >= 0], codes[nodes >= 0]
