"""The Open Graph Benchmark's node-property layouts (Hu et al. 2020): gzipped CSV, or binary."""

import gzip
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from signa_scale.disk.chunks import CHUNK_VALUES, Array
from signa_scale.disk.npy import map_array
from signa_scale.errors import SignaError
from signa_scale.importing.readers.common import reading, unpack
from signa_scale.importing.source import Chunks, GraphSource, in_chunks, split_roles


def read(folder: Path, scratch: Path) -> GraphSource:
    raw = folder / "raw"
    if not (raw / "data.npz").exists():
        labels = _whole_csv(raw / "node-label.csv.gz", np.float32)
        edges = _csv_chunks(raw / "edge.csv.gz", np.int64)
        features = Chunks(lambda: _csv_chunks(raw / "node-feat.csv.gz", np.float64))
        return GraphSource(len(labels), edges, features, labels, _read_split(folder, len(labels)))
    # An .npz cannot be memory-mapped, but the .npy files in it can.
    data = unpack(raw / "data.npz", scratch / "data")
    labels = map_array(unpack(raw / "node-label.npz", scratch / "labels") / "node_label.npy")
    edge_index, x = map_array(data / "edge_index.npy"), map_array(data / "node_feat.npy")
    return GraphSource(
        len(x),
        in_chunks(edge_index.T),
        in_chunks(x),
        labels,
        _read_split(folder, len(x)),
        edge_count=edge_index.shape[-1],
        value_count=x.size,
    )


def _csv_chunks(path: Path, dtype: DTypeLike) -> Iterator[Array]:
    with reading(path), gzip.open(path, "rt", encoding="utf-8-sig") as file:
        while lines := file.readlines(CHUNK_VALUES):
            if rows := list(itertools.filterfalse(str.isspace, lines)):
                yield np.loadtxt(rows, dtype, delimiter=",", comments=None, ndmin=2)


def _whole_csv(path: Path, dtype: DTypeLike) -> Array:
    with reading(path):
        return np.concatenate(list(_csv_chunks(path, dtype)) or [np.empty((0, 1), dtype)])


def _read_split(folder: Path, num_nodes: int) -> Array:
    schemes = [file.parent for file in folder.glob("split/*/train.csv.gz")]
    if len(schemes) != 1:
        raise SignaError(
            f"{folder}/split must hold one folder with a train.csv.gz, not {len(schemes)}."
        )
    parts = [
        _whole_csv(schemes[0] / f"{part}.csv.gz", np.int64) for part in ("train", "valid", "test")
    ]
    return split_roles(num_nodes, parts)[:, None]
