"""The user's node ids. A store whose ids are 0 to N - 1, in order, keeps none."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from signa_scale.disk.chunks import Array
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


class NodeIds:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._schema, self.text = graph, graph.schema, None
        if (graph.path / "id_offsets.npy").exists():
            buffers = (map_array(graph.path / f"id_{name}.npy") for name in ("offsets", "bytes"))
            self.text = pa.LargeStringArray.from_buffers(
                graph.num_nodes, *map(pa.py_buffer, buffers)
            )

    def columns(self, nodes: Array) -> dict[str, Any]:
        """The `id` column for these nodes and, in a bipartite graph, `kind`."""
        ids = pa.array(nodes) if self.text is None else self.text.take(nodes)
        columns = {"id": ids.cast(pa.int64() if self._schema.integer_ids else pa.string())}
        if self._schema.kinds:
            sides = (nodes >= self._schema.num_first_kind).astype(np.int8)
            columns["kind"] = pa.array(self._schema.kinds).take(sides)
        return columns

    def find(self, wanted: Sequence[object]) -> Array:
        """Node numbers. In a bipartite graph an id may be written KIND:ID."""
        return np.array([self._find_one(str(node_id)) for node_id in wanted], np.int64)

    def _find_one(self, node_id: str) -> int:
        kinds, num_nodes = self._schema.kinds, self._graph.num_nodes
        cut = self._schema.num_first_kind
        sides = dict(zip(kinds, [range(cut), range(cut, num_nodes)], strict=False))
        kind, _, rest = node_id.partition(":")
        searches = [(node_id, nodes) for nodes in sides.values() or [range(num_nodes)]]
        if kind in sides:
            searches = [(rest, sides[kind])]
        found = [node for search in searches if (node := self._search(*search)) is not None]
        if len(found) > 1:
            choices = " or ".join(f"{kind}:{node_id}" for kind in kinds)
            raise SignaError(f"Both sides of the graph have the id {node_id}. Write {choices}.")
        if not found:
            raise SignaError(f"{self._graph.path} has no node with the id {node_id!r}.")
        return found[0]

    def _search(self, node_id: str, nodes: range) -> int | None:
        if self.text is None:
            is_number = node_id.isdecimal() and str(int(node_id)) == node_id
            return int(node_id) if is_number and int(node_id) in nodes else None
        place: int = pc.index(self.text[nodes.start : nodes.stop], node_id).as_py()
        return nodes.start + place if place >= 0 else None
