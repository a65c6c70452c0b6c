"""What `similar` and `recommend` share: searching in batches, and the table of matches."""

import time
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from typing import Any

import numpy as np

from signa_scale.disk.chunks import Array, chunks
from signa_scale.errors import SignaError
from signa_scale.progress import say, track_rows
from signa_scale.ranking.top_k import Matches
from signa_scale.store.graph import Graph
from signa_scale.store.ids import NodeIds

LONG_SECONDS = 300
MAX_BATCH_MATCHES = 1 << 20

# Consecutive batches of nodes, each with its matches.
Found = Iterable[tuple[Array, Matches]]


def side_of_kind(graph: Graph, kind: str) -> int:
    kinds = graph.schema.kinds
    if not kinds:
        raise SignaError("--kind is for a bipartite graph, and this one has one kind of node.")
    spelled = kinds if kind in kinds else [name.lower() for name in kinds]
    if (wanted := kind if kind in kinds else kind.lower()) not in spelled:
        raise SignaError(f"--kind is {' or '.join(kinds)}, not {kind}.")
    return spelled.index(wanted)


def in_batches(
    nodes: range | Array,
    batch_size: int,
    count: int,
    search: Callable[[Array], Matches],
    advice: str,
) -> Found:
    """The pace of the first batch tells a user at once if the search will be long."""
    started, size = time.perf_counter(), min(batch_size, max(MAX_BATCH_MATCHES // count, 1))
    for rows in track_rows("Searching", chunks(len(nodes), size), len(nodes)):
        batch = np.array(nodes[rows], np.int64)
        matches = search(batch)
        seconds = (time.perf_counter() - started) * len(nodes) / rows.stop
        if rows.start == 0 and seconds > LONG_SECONDS:
            duration = timedelta(minutes=round(seconds / 60))
            say(f"An exact search for {len(nodes):,} nodes will take about {duration}. {advice}")
        yield batch, matches


def match_tables(graph: Graph, found: Found) -> Iterator[dict[str, Any]]:
    """Table pieces with the user's ids. There is at least one, so that a file has its header."""
    ids, is_empty = NodeIds(graph), True

    def piece(nodes: Array, ranks: Array, matches: Array, scores: Array) -> dict[str, Any]:
        own, other = ids.columns(nodes), ids.columns(matches)
        kinds = {"kind": own["kind"], "match_kind": other["kind"]} if "kind" in own else {}
        return {"id": own["id"], "rank": ranks, "match": other["id"], "score": scores} | kinds

    for nodes, matches in found:
        scores, is_empty = matches.scores.numpy(), False
        queries, places = np.nonzero(scores > -np.inf)
        best = matches.nodes.numpy()[queries, places], scores[queries, places]
        yield piece(nodes[queries], places + 1, *best)
    if is_empty:
        none = np.empty(0, np.int64)
        yield piece(none, none, none, none.astype(np.float32))
