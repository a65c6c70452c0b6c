"""A TU data set: several graphs, in files whose line i describes node i, counted from 1."""

from pathlib import Path
from typing import Any

import numpy as np

from signa_scale.errors import SignaError
from signa_scale.importing.folders import unread_note
from signa_scale.importing.readers.common import reading
from signa_scale.importing.source import GraphSource, in_chunks

LANDMARK = "*_graph_indicator.txt"


def read(folder: Path) -> GraphSource:
    import pyarrow as pa

    prefix = min(folder.glob(LANDMARK)).name.removesuffix(LANDMARK[1:])
    unread = set(folder.iterdir())

    def load(part: str, dtype: type, is_needed: bool = False) -> Any:
        path = folder / f"{prefix}_{part}.txt"
        unread.discard(path)
        if not (is_needed or path.exists()):
            return None
        with reading(path):
            return np.loadtxt(path, dtype, delimiter=",", ndmin=2, encoding="utf-8-sig")

    graphs, edges = load("graph_indicator", int)[:, 0], load("A", int, is_needed=True) - 1
    features, labels = load("node_attributes", float), load("node_labels", int)
    if (np.diff(graphs) < 0).any():
        raise SignaError(f"In {folder}, the nodes of one graph are not on consecutive lines.")
    if labels is not None and labels.shape[1] > 1:
        labels = None
        unread.add(folder / f"{prefix}_node_labels.txt")
    return GraphSource(
        len(graphs),
        in_chunks(edges),
        None if features is None else in_chunks(features),
        labels,
        graph_ptr=np.append(np.unique(graphs, return_index=True)[1], len(graphs)),
        ids=[pa.array(np.arange(1, len(graphs) + 1)).cast(pa.string())],
        notes=unread_note(folder, unread),
    )
