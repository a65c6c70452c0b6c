"""The types of argument that importing takes. Any other gets an error that lists them."""

import numbers
import os
import sys
from typing import Any

from signa_scale.errors import SignaError

GRAPHS = (
    "a path, a networkx graph, a PyG Data or a list of them, or the edges alone: a data frame, "
    "an array, a list of pairs or a SciPy matrix"
)
PARTS = "a path, a data frame, a Series, an array, a SciPy matrix or a list of values or rows"


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_instance(value: Any, module: str, *classes: str) -> bool:
    """Nothing is imported to find out: whoever holds an instance has imported its module."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, c) for c in classes))


def is_network(value: Any) -> bool:
    return _is_instance(value, "networkx", "Graph")


def is_pyg(value: Any) -> bool:
    """Whether it is a `Data`, or a list or data set of them."""
    if isinstance(value, list | tuple) and value:
        return all(_is_instance(item, "torch_geometric.data", "Data") for item in value)
    return _is_instance(value, "torch_geometric.data", "Data", "HeteroData", "Dataset")


def is_frame(value: Any) -> bool:
    """Whether it is a table of pandas, Arrow, Polars or the like, or a pandas Series."""
    is_arrow = hasattr(value, "__arrow_c_stream__") and hasattr(value, "columns")
    return not isinstance(value, type) and (is_arrow or hasattr(value, "iloc"))


def _is_array(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_cell, value))
    shape = getattr(value, "shape", None)
    if not isinstance(shape, tuple) or not shape:
        return False
    return getattr(value, "dtype", None) != "object" or all(map(_is_cell, value.tolist()))


def _is_cell(value: Any) -> bool:
    is_scalar = isinstance(value, str | int | float | numbers.Real) or value is None
    is_missing = _is_instance(value, "pandas.api.typing", "NAType")
    return is_scalar or is_missing or getattr(value, "shape", None) == () or _is_array(value)


def check_part(role: str, value: Any) -> None:
    if not (is_path(value) or is_frame(value) or _is_array(value)):
        raise wrong_type(role, PARTS, value)


def check_graph(value: Any) -> None:
    is_edges = is_frame(value) or _is_array(value)
    if not (is_path(value) or is_network(value) or is_pyg(value) or is_edges):
        raise wrong_type("graph", GRAPHS, value)


def check_path(name: str, value: Any) -> None:
    if not is_path(value):
        raise wrong_type(name, "a path", value)


def wrong_type(name: str, accepted: str, value: Any) -> SignaError:
    given = "None" if value is None else type(value).__name__
    if isinstance(value, list | tuple):
        given += f" of {' and '.join(sorted({type(item).__name__ for item in value}))}"
    return SignaError(f"`{name}` takes {accepted}; it was given {given}.")
