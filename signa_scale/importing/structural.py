"""Features for a graph that has none: which nodes a node is next to, and how many."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from signa_scale.files import row_chunks
from signa_scale.graph import Structure

MAX_BUCKETS = 8191
MAX_NEIGHBORS = 64
DEGREE_BINS = 32


def structural_features(structure: Structure) -> Iterator[Any]:
    """Sparse rows marking the node, an even sample of its neighbours, and its log2 degree.

    Nodes share a column when their numbers are equal modulo `MAX_BUCKETS`, a prime.
    """
    buckets = min(structure.num_nodes, MAX_BUCKETS)
    for rows in row_chunks(structure.num_nodes, MAX_NEIGHBORS):
        pointers = structure.indptr[rows.start : rows.stop + 1]
        degree = np.diff(pointers)
        count = np.minimum(degree, MAX_NEIGHBORS)
        ends = np.cumsum(count)
        places = np.arange(ends[-1]) - np.repeat(ends - count, count)
        # Exact for a node that keeps every neighbour, whose stride is 1.
        places = (places * np.repeat(degree / count.clip(1), count)).astype(np.int64)
        neighbors = structure.indices[np.repeat(pointers[:-1], count) + places] % buckets
        own = np.arange(rows.start, rows.stop) % buckets
        extra = np.stack([own, buckets + np.log2(degree + 1).astype(int)], axis=1)
        columns = np.insert(neighbors, np.repeat(ends, 2), extra.ravel())
        parts = np.ones(len(columns), np.float32), columns, np.append(0, np.cumsum(count + 2))
        yield sparse.csr_array(parts, shape=(len(degree), buckets + DEGREE_BINS))
