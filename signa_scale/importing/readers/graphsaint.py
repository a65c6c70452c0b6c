"""The GraphSAINT layout of Zeng et al. (2020), which Flickr comes in."""

from pathlib import Path

import numpy as np

from signa_scale.disk.chunks import Array
from signa_scale.disk.npy import map_array
from signa_scale.importing.readers.common import open_npz, read_csr, read_json, reading
from signa_scale.importing.source import GraphSource, in_chunks, split_roles
from signa_scale.store.adjacency import csr_edges


def read(folder: Path) -> GraphSource:
    with reading(folder / "adj_full.npz") as path, open_npz(path) as archive:
        adjacency = read_csr(archive)
    num_nodes = adjacency.shape[0]
    with reading(folder / "role.json") as path:
        role = read_json(path)
        roles = split_roles(num_nodes, [role["tr"], role["va"], role["te"]])
    features = map_array(folder / "feats.npy") if (folder / "feats.npy").exists() else None
    return GraphSource(
        num_nodes,
        csr_edges(adjacency.indptr, adjacency.indices),
        None if features is None else in_chunks(features),
        _read_labels(folder / "class_map.json", num_nodes),
        roles[:, None],
        edge_count=adjacency.nnz,
        value_count=0 if features is None else features.size,
    )


def _read_labels(path: Path, num_nodes: int) -> Array:
    with reading(path):
        class_of = dict(read_json(path))
        known = np.array(list(class_of.values()), np.float32)
        labels = np.full((num_nodes, *known.shape[1:]), np.nan, np.float32)
        labels[np.array(list(class_of), np.uint32)] = known
    return labels
