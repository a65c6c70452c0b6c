"""PPI, of Hamilton et al. (2017), in DGL's layout: four files for each part of the split."""

from pathlib import Path

import numpy as np

from signa_scale.disk.chunks import Array
from signa_scale.disk.npy import map_array
from signa_scale.errors import SignaError
from signa_scale.importing.readers.common import read_json, reading
from signa_scale.importing.source import GraphSource
from signa_scale.store.graph import Role

PARTS = {"train": Role.TRAIN, "valid": Role.VALIDATION, "test": Role.TEST}


def read(folder: Path) -> GraphSource:
    edges, features, labels, roles, starts, num_nodes = [], [], [], [], [], 0
    for part, role in PARTS.items():
        x, y, graph_of = (
            map_array(folder / f"{part}_{name}.npy") for name in ("feats", "labels", "graph_id")
        )
        if x.ndim != 2 or not len(x) == len(y) == len(graph_of) or (np.diff(graph_of) < 0).any():
            raise SignaError(
                f"The {part}_*.npy files in {folder} must have a row for each node, graph by graph."
            )
        edges.append(num_nodes + _read_links(folder / f"{part}_graph.json", len(x)))
        starts.append(num_nodes + np.unique(graph_of, return_index=True)[1])
        features.append(x)
        labels.append(y)
        roles.append(np.full((len(x), 1), role))
        num_nodes += len(x)
    with reading(folder):
        all_labels = np.concatenate(labels)
    graph_ptr = np.append(np.concatenate(starts), num_nodes)
    return GraphSource(num_nodes, edges, features, all_labels, np.concatenate(roles), graph_ptr)


def _read_links(path: Path, num_nodes: int) -> Array:
    with reading(path):
        links = [(link["source"], link["target"]) for link in read_json(path)["links"]]
        edges = np.array(links, np.int64).reshape(-1, 2)
        if ((edges < 0) | (edges >= num_nodes)).any():
            raise ValueError(f"a link names a node outside 0 to {num_nodes - 1}")
    return edges
