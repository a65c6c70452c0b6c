"""The one feature that is stored for a graph without any. Training uses the graph's spectrum."""

from collections.abc import Iterator

import numpy as np

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.store.adjacency import Structure


def log_degrees(structure: Structure) -> Iterator[Array]:
    for rows in row_chunks(structure.num_nodes):
        yield np.log2(1 + np.diff(structure.indptr[rows.start : rows.stop + 1]))[:, None]
