"""Graphs whose nodes are numbered from 0: arrays, SciPy matrices, PyG `Data`, and their files."""

import dataclasses
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from signa_scale.disk.chunks import Array
from signa_scale.disk.npy import map_array
from signa_scale.errors import SignaError, listing
from signa_scale.importing.files import format_of, open_bytes
from signa_scale.importing.readers import gnn_benchmark
from signa_scale.importing.readers.common import open_npz, reading
from signa_scale.importing.source import GraphSource, in_chunks, split_roles
from signa_scale.store.adjacency import csr_edges

# What the arrays in an .npz or a .mat file are called, in any letter case.
NAMES = {
    "edges": ("edge_index", "edges", "network", "adjacency", "adj", "a", "w"),
    "features": ("x", "features", "node_features", "node_feat", "feats", "attributes", "attrb"),
    "labels": ("y", "labels", "node_labels", "label", "group", "gnd"),
}
MASKS = ("train_mask", "val_mask", "test_mask")


def is_array(value: Any) -> bool:
    if isinstance(value, Path):
        return value.suffix.lower() in (".npy", ".npz") or format_of(value) == ".mtx"
    is_labelled = hasattr(value, "columns") or is_series(value)
    return not is_labelled and (hasattr(value, "shape") or isinstance(value, list | tuple))


def is_series(value: Any) -> bool:
    return hasattr(value, "iloc") and value.ndim == 1


def is_list_of_ids(value: Any) -> bool:
    return is_series(value) or (is_array(value) and as_array(value).ndim == 1)


def in_id_order(series: Any, num_nodes: int) -> Array | None:
    """A pandas Series as an array, if its index holds each node number once."""
    if series.index.dtype.kind not in "iu":
        return None
    ordered = series.sort_index()
    return np.asarray(ordered) if np.array_equal(ordered.index, np.arange(num_nodes)) else None


def as_array(value: Any) -> Any:
    """A NumPy array or a SciPy CSR matrix, from those, a tensor, a list or a file."""
    if isinstance(value, Path):
        if value.suffix.lower() == ".npy":
            return map_array(value)
        if format_of(value) == ".mtx":
            from scipy.io import mmread

            with reading(value), open_bytes(value) as file:
                return sparse.csr_array(mmread(io.BytesIO(file.read()), spmatrix=False))
        with reading(value):
            return sparse.csr_array(sparse.load_npz(value))
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        if "sparse" in str(value.layout):
            entries = value.to_sparse_coo().coalesce()
            parts = entries.values().numpy(), tuple(entries.indices().numpy())
            return sparse.csr_array(parts, shape=tuple(value.shape))
        # NumPy has no bfloat16.
        is_narrow = value.is_floating_point() and value.element_size() < 4
        return (value.float() if is_narrow else value).numpy()
    if np.ma.is_masked(value):
        # np.asarray would bring back the values under the mask.
        is_numeric = value.dtype.kind in "biuf"
        return value.astype(float).filled(np.nan) if is_numeric else value.filled("")
    try:
        return sparse.csr_array(value) if sparse.issparse(value) else np.asarray(value)
    except ValueError as error:
        raise SignaError(f"Rows must all have one length: {error}") from error


def edge_pairs(value: Any) -> Array:
    """[E, 2] from pairs, an `edge_index` or a sparse adjacency matrix."""
    edges = as_array(value)
    if sparse.issparse(edges):
        return np.stack(edges.nonzero(), axis=1)
    if edges.size == 0:
        return np.empty((0, 2), np.int64)
    if edges.ndim != 2 or 2 not in edges.shape:
        raise SignaError(
            f"Edges must have the shape [2, E] or [E, 2], or be a SciPy matrix, not {edges.shape}."
        )
    # A 2 × 2 tensor is an edge_index and a list holds pairs, but an array could be either.
    is_tensor, is_list = hasattr(value, "detach"), isinstance(value, list | tuple)
    if edges.shape == (2, 2) and not (is_tensor or is_list) and edges[0, 1] != edges[1, 0]:
        raise SignaError("A 2 × 2 array can list edges by row or by column. Pass a list of pairs.")
    by_column = edges.shape[1] != 2 or (len(edges) == 2 and is_tensor)
    pairs: Array = edges.T if by_column else edges
    is_whole = pairs.dtype.kind == "f" and ((pairs % 1 == 0) & (abs(pairs) < 2**24)).all()
    return pairs.astype(np.int64) if is_whole else pairs


def read_arrays(
    edges: Any = None,
    features: Any = None,
    labels: Any = None,
    masks: Sequence[Any] = (),
    num_nodes: int | None = None,
) -> GraphSource:
    x, y = (None if value is None else as_array(value) for value in (features, labels))
    x = x[:, None] if x is not None and x.ndim == 1 else x
    sizes = [num_nodes, *(array.shape[0] for array in (x, y) if array is not None)]
    if isinstance(edges, Path) or sparse.issparse(edges):
        edges = as_array(edges)
    pieces: Iterable[Array]
    if sparse.issparse(edges):
        if edges.shape[0] != edges.shape[1]:
            raise SignaError(
                f"An adjacency matrix is square, and this one is {edges.shape}. Pass --bipartite "
                "if its rows and its columns are different kinds of node."
            )
        edges = edges != 0
        pieces, count = csr_edges(edges.indptr, edges.indices), edges.nnz
        sizes.insert(0, edges.shape[0])
    else:
        pairs = edge_pairs([] if edges is None else edges)
        pieces, count = in_chunks(pairs), len(pairs)
        if not any(sizes) and pairs.dtype.kind in "iu":
            sizes.append(int(pairs.max(initial=0)) + 1)
    size = next(filter(None, sizes), 1)
    return GraphSource(
        size,
        pieces,
        None if x is None else in_chunks(x),
        y,
        _read_masks(size, masks),
        edge_count=count,
    )


def _read_masks(num_nodes: int, masks: Sequence[Any]) -> Array | None:
    if not masks or masks[0] is None:
        return None
    tables = [np.zeros(num_nodes, bool) if mask is None else as_array(mask) for mask in masks]
    # PyG keeps several splits as columns, and the archives of Platonov et al. as rows.
    tables = [np.atleast_2d(t.T if len(t) == num_nodes else t).astype(bool) for t in tables]
    if any(table.shape[1:] != (num_nodes,) for table in tables):
        raise SignaError(f"A mask must have an entry for each of the {num_nodes:,} nodes.")
    splits = zip(*np.broadcast_arrays(*tables), strict=True)
    return np.stack([split_roles(num_nodes, parts) for parts in splits], axis=1)


def read_data(data: Any) -> GraphSource:
    """A PyG `Data`, or a list or data set of them, which become the graphs of one store."""
    if not hasattr(data, "num_nodes"):
        from torch_geometric.data import Batch

        data = Batch.from_data_list(list(data))
    if hasattr(data, "node_types"):
        raise SignaError("A HeteroData has several kinds of node. Pass data.to_homogeneous().")
    y = getattr(data, "y", None)
    # A label for each graph is of no use to a probe of nodes.
    labels = y if y is not None and y.shape[:1] == (data.num_nodes,) else None
    edges = data.edge_index if "edge_index" in data else getattr(data, "adj_t", None)
    masks = [getattr(data, name, None) for name in MASKS]
    source = read_arrays(edges, data.x, labels, masks, data.num_nodes)
    boundaries = np.unique(as_array(data.ptr)) if "ptr" in data else None
    return dataclasses.replace(source, graph_ptr=boundaries)


def read_npz(path: Path) -> GraphSource:
    with reading(path), open_npz(path) as archive:
        if "adj_indptr" in archive:
            return gnn_benchmark.read(path)
        if "format" in archive:
            return read_arrays(path)
        return _read_named(path, archive)


def read_mat(path: Path) -> GraphSource:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        with reading(path):
            variables = loadmat(path, spmatrix=False)
    except (MatReadError, NotImplementedError) as error:
        raise SignaError(f"Cannot read {path}: {error}. In MATLAB, save it with -v7.") from error
    found = {name: value for name, value in variables.items() if name[0] != "_"}
    for name, value in list(found.items()):
        # SuiteSparse keeps its matrix in a struct, and MATLAB has no arrays of one dimension.
        if value.dtype.names and value.size == 1:
            found |= {field: value[field].item() for field in value.dtype.names}
        elif not sparse.issparse(value) and value.shape[0] == 1:
            found[name] = value[0]
    pairs = [found[name] for name in found.keys() & {"edges", "edge_index"}]
    if any(not sparse.issparse(edges) and edges.min(initial=1) > 0 for edges in pairs):
        raise SignaError(f"{path} lists edges by numbers from 1. Save an adjacency matrix.")
    return _read_named(path, found)


def _read_named(path: Path, archive: Mapping[str, Any]) -> GraphSource:
    spelled = {name.lower(): name for name in archive}
    found = {
        part: spelled[present[0]]
        for part, names in NAMES.items()
        if (present := [name for name in names if name in spelled])
    }
    if "edges" not in found:
        raise SignaError(
            f"{path} holds {listing(list(archive))}, and no array named edge_index or edges, or "
            "an adjacency matrix named network, adj or A."
        )
    parts = {part: archive[name] for part, name in found.items()}
    if found["edges"].lower() not in ("edge_index", "edges") and parts["edges"].ndim == 2:
        parts["edges"] = sparse.csr_array(parts["edges"])
    masks = [spelled.get(name) or spelled.get(f"{name}s") for name in MASKS]
    source = read_arrays(**parts, masks=[name and archive[name] for name in masks])
    if unread := [name for name in archive if name not in (*found.values(), *masks)]:
        source.notes.append(f"Not read from {path}: {listing(unread)}.")
    return source
