"""Keeping edges out of a store: a share of them, or those of a second list."""

import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.disk.npy import ArrayWriter, map_array
from signa_scale.errors import SignaError
from signa_scale.importing.source import ListedEdges
from signa_scale.store.adjacency import EdgeChunk, Structure
from signa_scale.store.held_out import HELD_OUT_FILES, is_in_share, pair_keys
from signa_scale.store.structure import write_structure


class Holdout:
    """`folder` is the store, whose ids are written already. It works in the empty `scratch`."""

    def __init__(
        self, choice: float | Iterable[Array], graph_ptr: Array, folder: Path, scratch: Path
    ) -> None:
        self._graph_ptr, self._folder, self._scratch = graph_ptr, folder, scratch
        self._structure: Structure | None = None
        self.num_removed = 0
        if isinstance(choice, float):
            codes = _id_codes(folder, int(graph_ptr[-1]), scratch)
            self._is_held = partial(_is_picked, codes=codes, share=choice)
        else:
            self._structure = write_structure(scratch, map(EdgeChunk, choice), graph_ptr)
            self._is_held = partial(_is_among, keys=_sorted_keys(self._structure, scratch))

    def remaining(self, edges: Iterable[ListedEdges]) -> Iterator[ListedEdges]:
        with ArrayWriter(self._scratch / "removed.npy", np.int64, (2,)) as removed:
            for chunk in edges:
                is_held = self._is_held(chunk.ends) & (chunk.ends[:, 0] != chunk.ends[:, 1])
                removed.append(chunk.ends[is_held])
                self.num_removed += int(is_held.sum())
                yield chunk.take(~is_held)

    def write(self) -> int:
        """Store the held-out edges, once `remaining` has ended. Returns their number."""
        if self._structure is None:
            removed = map_array(self._scratch / "removed.npy")
            pieces = (EdgeChunk(removed[rows]) for rows in row_chunks(len(removed), 2))
            self._structure = write_structure(self._scratch, pieces, self._graph_ptr)
        if len(self._structure.indices) == 0:
            raise SignaError("--holdout holds out no edge. Give a larger share, or other edges.")
        for name, stored in zip(("indptr.npy", "indices.npy"), HELD_OUT_FILES, strict=True):
            (self._scratch / name).rename(self._folder / stored)
        return len(self._structure.indices) // 2


def _id_codes(folder: Path, num_nodes: int, scratch: Path) -> Array:
    """A number for each id. Unlike a node's number, it does not depend on the other nodes."""
    from signa_scale.store.ids import read_ids

    ids = read_ids(folder, num_nodes)
    with ArrayWriter(scratch / "codes.npy", np.int32) as writer:
        for rows in row_chunks(num_nodes, 16):
            texts = map(str, range(rows.start, rows.stop)) if ids is None else ids[rows].to_pylist()
            writer.append(np.array([zlib.crc32(text.encode()) >> 1 for text in texts]))
    return map_array(scratch / "codes.npy")


def _is_picked(ends: Array, codes: Array, share: float) -> Array:
    return is_in_share(codes[ends], share, "held out")


def _sorted_keys(structure: Structure, scratch: Path) -> Array:
    with ArrayWriter(scratch / "keys.npy", np.int64) as writer:
        for chunk in structure.edges():
            writer.append(pair_keys(chunk.ends))
        # No pair has this key, and it gives every search a place to end.
        writer.append(np.array([np.iinfo(np.int64).max]))
    return map_array(scratch / "keys.npy")


def _is_among(ends: Array, keys: Array) -> Array:
    wanted = pair_keys(ends)
    is_there: Array = keys[keys.searchsorted(wanted)] == wanted
    return is_there
