"""The Amazon and Coauthor graphs of Shchur et al. (2018): one `.npz` of CSR matrices."""

from pathlib import Path

from signa_scale.importing.readers.common import open_npz, read_csr, reading
from signa_scale.importing.source import GraphSource, in_chunks
from signa_scale.store.adjacency import csr_edges


def read(path: Path) -> GraphSource:
    with reading(path), open_npz(path) as archive:
        adjacency, features = read_csr(archive, "adj_"), read_csr(archive, "attr_")
        labels = archive["labels"]
    return GraphSource(
        adjacency.shape[0],
        csr_edges(adjacency.indptr, adjacency.indices),
        in_chunks(features),
        labels,
        edge_count=adjacency.nnz,
        value_count=features.nnz,
    )
