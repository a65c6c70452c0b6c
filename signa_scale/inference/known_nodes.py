"""Which nodes of a new graph are nodes of the graph that a run was trained on."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.disk.npy import ArrayWriter, map_array, write_array
from signa_scale.errors import SignaError
from signa_scale.progress import say
from signa_scale.store.graph import Graph
from signa_scale.store.ids import NodeIds
from signa_scale.store.run import Run

CHECKED_EDGES = 2000
# Below this many edges between known nodes, all of them may well be new.
MIN_EVIDENCE = 50
MIN_SHARE_OF_OLD_EDGES = 0.25


def write_known_rows(run: Run, new: Graph, out: Path) -> None:
    """For each node of `new`, the row of the same id in the run's graph, or -1."""
    old = run.graph()
    with ArrayWriter(out, np.int32) as writer:
        for rows in row_chunks(new.num_nodes):
            writer.append(_rows_in(old, _keys(new, rows)))
    known = int(sum((piece >= 0).sum() for piece in np.array_split(map_array(out), 64)))
    if known and _is_another_graph(old, new, map_array(out)):
        say(
            f"The new graph has ids of {old.path} but not its edges, so all its nodes count as new."
        )
        write_array(out, np.broadcast_to(-1, new.num_nodes), np.int32)
        known = 0
    if known == 0 and run.schema.structural:
        raise SignaError(
            f"{run.path} was trained on a graph without features, so it places a new node by its "
            f"edges to the nodes of {old.path}. The new graph shares no node with that one."
        )
    say(f"{known:,} of the {new.num_nodes:,} nodes were in the graph that was trained on.")


def _keys(graph: Graph, rows: slice) -> pa.Array:
    """The ids as text. In a bipartite graph they begin with the node's side."""
    nodes = np.arange(rows.start, rows.stop)
    ids = NodeIds(graph).columns(nodes)["id"].cast(pa.string())
    if not graph.schema.kinds:
        return ids
    sides = pa.array(nodes >= graph.schema.num_first_kind).cast(pa.string())
    return pc.binary_join_element_wise(sides, ids, ":")


def _rows_in(old: Graph, wanted: pa.Array) -> Array:
    found = np.full(len(wanted), -1, np.int32)
    for rows in row_chunks(old.num_nodes):
        places = pc.index_in(_keys(old, rows), wanted).fill_null(-1).to_numpy()
        (matched,) = (places >= 0).nonzero()
        found[places[matched]] = rows.start + matched
    return found


def _is_another_graph(old: Graph, new: Graph, old_row: Array) -> bool:
    """Unrelated graphs often share ids, such as 0 to N - 1. Then few of their edges agree."""
    indptr, indices = new.structure.indptr, new.structure.indices
    entries = np.unique(
        np.linspace(0, len(indices) - 1, min(CHECKED_EDGES, len(indices)), dtype=np.int64)
    )
    ends = old_row[np.stack([indptr.searchsorted(entries, "right") - 1, indices[entries]])]
    ends = ends[:, (ends >= 0).all(0)]
    are_old = list(map(old.structure.has_edge, *ends))
    return len(are_old) >= MIN_EVIDENCE and sum(are_old) < MIN_SHARE_OF_OLD_EDGES * len(are_old)
