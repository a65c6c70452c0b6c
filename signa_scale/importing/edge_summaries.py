"""Node features that say what an undirected edge cannot: its direction, and its other numbers."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.disk.npy import write_array
from signa_scale.importing.source import ListedEdges
from signa_scale.store.schema import Column, Schema

DIRECTIONS = ("out", "in")
STATISTICS = ("mean", "min", "max")


class EdgeSummaries:
    """For each node and direction: the log of the number of edges, and each column's statistics.

    The running totals are in files in `scratch`, so that memory does not grow with the graph.
    """

    def __init__(self, names: list[str], num_nodes: int, scratch: Path) -> None:
        def table(name: str, width: int, start: float) -> Array:
            shape, path = (num_nodes * len(DIRECTIONS) * width,), scratch / f"{name}.npy"
            # Written in full first: a full disk would end a write to a map with SIGBUS.
            write_array(path, np.broadcast_to(start, shape), np.float64)
            return np.asarray(np.load(path, "r+")).reshape(len(DIRECTIONS), width, num_nodes)

        self._names, self._num_nodes = names, num_nodes
        self._edge_counts = table("edges", 1, 0)
        self._counts, self._sums = table("counts", len(names), 0), table("sums", len(names), 0)
        self._lows = table("lows", len(names), np.inf)
        self._highs = table("highs", len(names), -np.inf)

    def counted(self, edges: Iterable[ListedEdges]) -> Iterator[ListedEdges]:
        for chunk in edges:
            for side, nodes in enumerate(chunk.ends.T):
                np.add.at(self._edge_counts[side, 0], nodes, 1.0)
                for column, values in enumerate([] if chunk.values is None else chunk.values.T):
                    is_known = np.isfinite(values)
                    owners, known = nodes[is_known], values[is_known]
                    np.add.at(self._counts[side, column], owners, 1.0)
                    np.add.at(self._sums[side, column], owners, known)
                    np.minimum.at(self._lows[side, column], owners, known)
                    np.maximum.at(self._highs[side, column], owners, known)
            yield chunk

    def columns(self, like: Schema | None) -> list[Column]:
        """Once `counted` has ended. The mean of all edges stands in for a node without any."""
        if like is not None:
            return [column for column in like.columns if column.kind == "summary"]
        means = self._sums[0].sum(1) / self._counts[0].sum(1).clip(1)
        columns = []
        for direction in DIRECTIONS:
            columns.append(Column(name=f"log edges {direction}", kind="summary", means=[0]))
            columns += [
                Column(name=f"{statistic} {name} {direction}", kind="summary", means=[mean])
                for statistic in STATISTICS
                for name, mean in zip(self._names, means.tolist(), strict=True)
            ]
        return columns

    def beside(self, features: Iterable[Any] | None, columns: list[Column]) -> Iterator[Any]:
        """The pieces of `features`, with the summaries as their last columns."""
        gaps = np.array([column.means[0] for column in columns])
        if features is None:
            yield from (self._rows(rows, gaps) for rows in row_chunks(self._num_nodes, len(gaps)))
            return
        start = 0
        for piece in features:
            own, start = (
                self._rows(slice(start, start + piece.shape[0]), gaps),
                start + piece.shape[0],
            )
            if len(own) != piece.shape[0]:
                yield piece  # It is refused where the number of rows is checked.
            elif sparse.issparse(piece):
                yield sparse.hstack([piece, sparse.csr_array(own)], format="csr")
            else:
                yield np.hstack([piece, own])

    def _rows(self, rows: slice, gaps: Array) -> Array:
        with np.errstate(invalid="ignore"):
            means = self._sums[..., rows] / self._counts[..., rows]
        parts = np.log1p(self._edge_counts[..., rows]), means
        table = np.concatenate([*parts, self._lows[..., rows], self._highs[..., rows]], axis=1)
        table = table.reshape(len(gaps), -1).T
        return np.where(np.isfinite(table), table, gaps)
