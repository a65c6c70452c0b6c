"""The user's node ids. A store whose ids are 0 to N - 1, in order, keeps none."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.disk.npy import ArrayWriter, map_array
from signa_scale.errors import SignaError
from signa_scale.store.graph import Graph


def write_ids(folder: Path, pieces: Iterable[Any]) -> None:
    """Store Arrow arrays of text as UTF-8 bytes and offsets."""
    with (
        ArrayWriter(folder / "id_offsets.npy", np.int64) as offsets,
        ArrayWriter(folder / "id_bytes.npy", np.uint8) as text,
    ):
        offsets.append(np.zeros(1))
        for piece in filter(len, pieces):
            _, offset_buffer, byte_buffer = piece.cast(pa.large_string()).buffers()
            ends = np.frombuffer(offset_buffer, np.int64)[piece.offset :][: len(piece) + 1]
            offsets.append(text.num_rows + ends[1:] - ends[0])
            text.append(np.frombuffer(byte_buffer, np.uint8)[ends[0] : ends[-1]])


def read_ids(folder: Path, num_nodes: int) -> Any:
    """The memory-mapped Arrow array that `write_ids` wrote, or None."""
    if not (folder / "id_offsets.npy").exists():
        return None
    buffers = (map_array(folder / f"id_{name}.npy") for name in ("offsets", "bytes"))
    return pa.LargeStringArray.from_buffers(num_nodes, *map(pa.py_buffer, buffers))


class NodeIds:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._schema = graph, graph.schema
        self.text = read_ids(graph.path, graph.num_nodes)

    def columns(self, nodes: Array) -> dict[str, Any]:
        """The `id` column for these nodes and, in a bipartite graph, `kind`."""
        ids = pa.array(nodes) if self.text is None else self.text.take(nodes)
        columns = {"id": ids.cast(pa.int64() if self._schema.integer_ids else pa.string())}
        if self._schema.kinds:
            sides = (nodes >= self._schema.num_first_kind).astype(np.int8)
            columns["kind"] = pa.array(self._schema.kinds).take(sides)
        return columns

    def pieces(self) -> Iterator[dict[str, Any]]:
        """The `columns` of all nodes, a chunk at a time."""
        for rows in row_chunks(self._graph.num_nodes, 8):
            yield self.columns(np.arange(rows.start, rows.stop))

    def find(self, wanted: Sequence[object], usual_kind: str | None = None) -> Array:
        return find_rows(self.pieces(), wanted, "The graph", usual_kind)


def id_text(node: Any) -> str:
    """An id as it is stored. A tuple is written the same whether NumPy or Python made its parts."""

    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(plain, value))
        return value.item() if isinstance(value, np.generic) else value

    return str(plain(node))


def as_id_list(ids: Any) -> list[Any]:
    """One id, or any collection of them, as a list."""
    if hasattr(ids, "tolist"):
        ids = ids.tolist()
    return list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]


def find_rows(
    pieces: Iterable[Any], wanted: Sequence[object], source: object, usual_kind: str | None = None
) -> Array:
    """The row of each wanted id, in one pass over consecutive tables of `id` and perhaps `kind`.

    In a bipartite graph an id may be written KIND:ID. If both sides have it, it is `usual_kind`'s.
    """
    names = [id_text(node_id) for node_id in wanted]
    # Ids are stored with their accents composed, except in older stores.
    spellings = {*names, *(unicodedata.normalize("NFC", name) for name in names)}
    sought = pa.array({*spellings, *(name.partition(":")[2] for name in spellings)}, pa.string())
    rows_by_name: dict[str, list[tuple[int, str]]] = defaultdict(list)
    row_with_kind: dict[str, int] = {}
    first_row = 0
    for piece in map(pa.table, pieces):
        ids = piece["id"].cast(pa.string())
        places = pc.indices_nonzero(pc.is_in(ids, sought))
        for place, record in zip(places.to_pylist(), piece.take(places).to_pylist(), strict=True):
            full_name = f"{record['kind']}:{record['id']}" if "kind" in record else ""
            rows_by_name[str(record["id"])].append((first_row + place, full_name))
            if full_name:
                row_with_kind[full_name] = first_row + place
        first_row += len(piece)

    def row_of(name: str) -> int:
        if name not in row_with_kind and not rows_by_name[name]:
            name = unicodedata.normalize("NFC", name)
        if name in row_with_kind:
            return row_with_kind[name]
        if not (found := rows_by_name[name]):
            raise SignaError(f"{source} has no node with the id {name!r}.")
        if len(found) > 1 and usual_kind is not None:
            return row_with_kind[f"{usual_kind}:{name}"]
        if len(found) > 1:
            choices = " or ".join(full_name for _, full_name in found)
            raise SignaError(f"Both sides of the graph have the id {name}. Write {choices}.")
        return found[0][0]

    return np.array([row_of(name) for name in names], np.int64)
