"""Which node each row belongs to, for the parts that have no id column: arrays and pandas objects.

Their row labels may be ids, or may point at the rows of the node table that they came with.
"""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from signa_scale.errors import SignaError
from signa_scale.importing.classes import check_flags, from_flags
from signa_scale.importing.readers import arrays
from signa_scale.importing.tables import names
from signa_scale.importing.tables.keys import Key

MAX_DENSE_CLASSES = 64


class Anchor(NamedTuple):
    """A table with ids, whose rows another part may follow, and what it was opened from."""

    key: Key
    source: Any


def is_indexed(role: str, source: Any, id_names: Collection[str]) -> bool:
    """Whether the part's rows are known by their position or index, and not by a column."""
    if role == "edges" or (role == "nodes" and arrays.is_list_of_ids(source)):
        return False
    if arrays.is_array(source) or arrays.is_series(source):
        return True
    if not hasattr(source, "iloc") or source.index.nlevels > 1:
        return False
    columns = [str(name) for name in source.columns]
    plain = set(map(names.plain, columns))
    if plain & {*names.NODE_IDS, *names.FEATURE_IDS, *map(names.plain, id_names)}:
        return False
    has_named_ids = any(map(names.is_id_like, columns))
    if source.index.name is not None:
        return names.plain(str(source.index.name)) in names.NODE_IDS or not has_named_ids
    if not columns or (len(columns) == 1 and role != "nodes"):
        return True
    return not has_named_ids and not _may_begin_with_ids(source, role)


def _may_begin_with_ids(frame: Any, role: str) -> bool:
    """Whether the first column may hold the ids, in a frame whose index has no name."""
    column = frame.iloc[:, 0]
    has_fractions = column.dtype.kind == "f" and (column.dropna() % 1 != 0).any()
    if has_fractions or any(np.ndim(cell) > 0 for cell in column.iloc[:1]):
        return False
    if np.array_equal(frame.index, np.arange(len(frame))):
        return True
    if column.isin(frame.index).all() and column.is_unique and (column != frame.index).any():
        raise SignaError(
            f"Both the index of the {role} table and its column {column.name} could hold the ids. "
            f"Pass id={str(column.name)!r}, or name the index id."
        )
    return bool(2 * column.nunique() > len(column))


def plain_table(role: str, source: Any) -> Any:
    """Edges or a list of ids as a table, if they came as an array."""
    if not (arrays.is_array(source) or arrays.is_series(source)):
        return source
    try:
        if role == "edges":
            first, second = arrays.edge_pairs(source).T
            return pa.table({"source": first, "target": second})
        return pa.table({"id": arrays.as_array(source)})
    except pa.ArrowException as error:
        raise SignaError(f"Ids in the {role} must be all text or all integers: {error}") from error


def with_ids(role: str, source: Any, anchors: Sequence[Anchor]) -> list[tuple[str, Any]]:
    """The part as tables that begin with an id column, and their roles."""
    ids, name = _row_ids(role, source, anchors), "label" if role == "labels" else "features"
    if hasattr(source, "iloc"):
        frame = source.to_frame(source.name or name) if arrays.is_series(source) else source
        table = pa.Table.from_pandas(frame.rename(columns=str), preserve_index=False)
        return [(role, table.add_column(0, str(source.index.name or "id"), ids))]
    array = arrays.as_array(source)
    if sparse.issparse(array) and role != "labels":
        entries = array.tocoo()
        long = {"id": ids.take(entries.row), "feature": entries.col, "value": entries.data}
        return [("nodes", pa.table({"id": ids})), (role, pa.table(long))]
    return [(role, pa.table({"id": ids, name: _as_cells(array, role == "labels")}))]


def _as_cells(array: Any, is_labels: bool) -> Any:
    """An array as one column, with a cell for each of its rows."""
    if is_labels and array.ndim > 1 and array.shape[1] > 1:
        check_flags(array)
    if sparse.issparse(array) and array.shape[1] > MAX_DENSE_CLASSES:
        sets = from_flags(array)
        sets.members.eliminate_zeros()
        parts = sets.members.indptr, sets.members.indices
        return pa.ListArray.from_arrays(*parts, mask=pa.array(~sets.known))
    rows = (array.toarray() if sparse.issparse(array) else array).reshape(array.shape[0], -1)
    if is_labels and rows.shape[1] == 1:
        return rows[:, 0]
    return pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])


def _row_ids(role: str, source: Any, anchors: Sequence[Anchor]) -> Any:
    """The id of each row, by the first table of nodes, or a frame of labels with as many rows."""
    is_pandas, is_file = hasattr(source, "iloc"), isinstance(source, Path)
    own = pa.array(source.index if is_pandas else np.arange(arrays.as_array(source).shape[0]))
    usable = [anchor for anchor in anchors if anchor.key.table.role != "labels"]
    if not (usable or is_pandas or is_file):
        usable = [a for a in anchors if hasattr(a.source, "iloc") and len(a.source) == len(own)]
    if not usable:
        return own
    nodes, node_source = usable[0]
    pieces = [batch[0] for batch in nodes.table.batches([nodes.sql])]
    listed = pa.chunked_array(pieces, pa.string()).combine_chunks()
    as_text = own.cast(pa.string())
    is_listed = pc.is_in(as_text, listed)
    are_ids = pc.all(is_listed, min_count=0).as_py()
    rows = _rows_in(node_source, len(listed), source, len(own))
    if rows is None:
        if not (is_pandas or are_ids or pc.sum(is_listed).as_py() == len(listed)):
            raise SignaError(
                f"There are {len(own):,} rows of {role} for the {len(listed):,} nodes of "
                f"{nodes.table.name}. Give one for each node, or a table with an id column."
            )
        return own
    by_row = listed.take(rows)
    # The rows of an array file are documented to be in the order of the ids.
    if are_ids and (is_file or by_row.equals(as_text)):
        return own
    if are_ids and not _is_cut_from(node_source, source):
        raise SignaError(
            f"Row i of the {role} could belong to the id i, or to row i of {nodes.table.name}, "
            f"and the two differ. Make the {role} a column of that table, or give them their ids: "
            "a column or a pandas index named id."
        )
    return by_row


def _rows_in(table: Any, num_rows: int, source: Any, length: int) -> Any:
    """The table's row for each row of `source`, matched as pandas would; None if they differ."""
    if not hasattr(source, "iloc"):
        return np.arange(num_rows) if length == num_rows else None
    if not hasattr(table, "iloc"):
        # pandas would have numbered the rows of a file from 0.
        is_range = source.index.name is None and np.array_equal(source.index, np.arange(num_rows))
        return np.arange(num_rows) if is_range else None
    index = table.index
    # An index that is named like an id holds ids, wherever it came from.
    if index.name != source.index.name or names.plain(str(index.name)) in names.NODE_IDS:
        return None
    if index.equals(source.index):
        return np.arange(num_rows)
    rows = index.get_indexer(source.index) if index.is_unique else None
    return None if rows is None or (rows < 0).any() else rows


def _is_cut_from(table: Any, source: Any) -> bool:
    """Whether `source` is some of the frame's own columns, as `nodes["topic"]` is."""
    if not (hasattr(table, "iloc") and table.ndim == 2 and hasattr(source, "iloc")):
        return False
    part = source.to_frame() if arrays.is_series(source) else source
    if not set(part.columns) <= set(table.columns):
        return False
    rows = table if table.index.equals(part.index) else table.loc[part.index]
    return bool(rows[part.columns].equals(part))
