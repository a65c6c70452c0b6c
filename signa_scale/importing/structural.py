"""Features for a graph that has none: which nodes a node is next to, and how many."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from signa_scale.disk.chunks import row_chunks
from signa_scale.importing.features import StoredFeatures, write_sparse_rows
from signa_scale.store.graph import SparseFeatures, Structure

MAX_BUCKETS = 8191
MAX_NEIGHBORS = 64
DEGREE_BINS = 32


def write_structural_features(folder: Path, structure: Structure, dtype: str) -> StoredFeatures:
    """Sparse rows marking the node, an even sample of its neighbours, and its log2 degree.

    Nodes share a column when their numbers are equal modulo `MAX_BUCKETS`, a prime.
    """
    buckets = min(structure.num_nodes, MAX_BUCKETS)
    write_sparse_rows(folder, _rows(structure, buckets), dtype)
    return StoredFeatures(buckets + DEGREE_BINS, "sparse")


def _rows(structure: Structure, buckets: int) -> Iterator[SparseFeatures]:
    for rows in row_chunks(structure.num_nodes, MAX_NEIGHBORS):
        pointers = structure.indptr[rows.start : rows.stop + 1]
        degree = np.diff(pointers)
        count = np.minimum(degree, MAX_NEIGHBORS)
        ends = np.cumsum(count)
        neighbors = structure.indices[pointers[0] : pointers[-1]]
        if len(neighbors) > ends[-1]:
            ranks = np.arange(ends[-1]) - np.repeat(ends - count, count)
            places = (ranks * np.repeat(degree / count.clip(1), count)).astype(np.int64)
            neighbors = structure.indices[np.repeat(pointers[:-1], count) + places]
        own = np.arange(rows.start, rows.stop) % buckets
        extra = np.stack([own, buckets + np.log2(degree + 1).astype(int)], axis=1)
        columns = np.insert(
            neighbors - neighbors // buckets * buckets, np.repeat(ends, 2), extra.ravel()
        )
        yield SparseFeatures(
            np.append(0, np.cumsum(count + 2)), columns, np.ones(len(columns), np.float32)
        )
