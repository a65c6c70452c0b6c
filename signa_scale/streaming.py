"""Computing a row for every node, a chunk at a time, straight to disk."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from signa_scale import ops
from signa_scale.batch import Features, as_tensor
from signa_scale.embeddings import RowFile
from signa_scale.files import (
    FLOAT_TYPES,
    Array,
    atomic,
    chunks,
    hidden_sibling,
    map_array,
    narrow,
    require_space,
    scratch_folder,
)
from signa_scale.graph import Graph
from signa_scale.progress import track_rows
from signa_scale.runtime import Runtime, memory_advice

# Computes something for a chunk of consecutive nodes, or only for the given nodes within it.
Stage = Callable[[slice, Tensor], Features]


class NodeStream:
    """Ranks take turns at the same chunks as one process would, so they write the same file."""

    def __init__(self, graph: Graph, batch_size: int, runtime: Runtime) -> None:
        self._graph, self._batch_size, self._runtime = graph, batch_size, runtime
        self._indptr = as_tensor(graph.structure.indptr)
        self._indices = as_tensor(graph.structure.indices)
        self._last_messages: Path | None = None

    @contextmanager
    def writing(self, out: Path, num_bytes: int) -> Iterator[tuple[Path, Path]]:
        """A file that becomes `out` on success, and a folder for messages."""
        runtime, self._last_messages = self._runtime, None
        with (
            runtime.leading(atomic(out)) as partial,
            runtime.leading(scratch_folder(hidden_sibling(out, "layers"))) as folder,
            memory_advice("Lower embed.batch_size."),
            torch.no_grad(),
        ):
            runtime.lead(lambda: require_space(out, num_bytes, "Embedding"))
            yield partial, folder

    def _norm(self, nodes: Tensor) -> Tensor:
        degree = self._indptr[nodes + 1] - self._indptr[nodes]
        return (degree + 1).float().rsqrt()[:, None].to(self._runtime.device)

    def propagate(
        self, title: str, path: Path, width: int, inputs: Stage
    ) -> Callable[[slice, Tensor], Tensor]:
        """The stage that multiplies `inputs` by equation 5's normalised adjacency.

        Every node's message is written to `path` first, which frees the messages before it.
        """

        def messages(rows: slice, nodes: Tensor) -> Tensor:
            h = inputs(rows, nodes)
            return (h if isinstance(h, Tensor) else h.to_dense()) * self._norm(nodes)

        self.fill(title, path, (self._graph.num_nodes, width), "fp32", messages)
        if (spent := self._last_messages) is not None:
            self._runtime.lead(lambda: spent.write_bytes(b""))
        table, self._last_messages = as_tensor(map_array(path)), path

        def sums(rows: slice, nodes: Tensor) -> Tensor:
            # The sum reads the mapped files in place, so a hub needs no memory of its own.
            pointers = self._indptr[rows.start : rows.stop + 1]
            neighbors = self._indices[pointers[0] : pointers[-1]]
            total = ops.sum_rows(table, (pointers - pointers[0]).int(), neighbors, None)
            total += table[rows]
            total = total if len(nodes) == len(total) else total[nodes - rows.start]
            return total.to(self._runtime.device).mul_(self._norm(nodes))

        return sums

    def fill(
        self,
        title: str,
        path: Path,
        shape: tuple[int, int],
        dtype: str,
        stage: Stage,
        labelled_only: bool = False,
    ) -> None:
        file = self._runtime.lead(lambda: RowFile.create(path, shape, FLOAT_TYPES[dtype]))

        def write_share() -> None:
            for first_row, rows, nodes in self._share(title, labelled_only):
                values = stage(rows, torch.from_numpy(nodes))
                assert isinstance(values, Tensor)
                file.write(first_row, narrow(values.cpu().numpy(), file.dtype, "embedding", nodes))

        self._runtime.together(write_share)

    def _share(self, title: str, labelled_only: bool) -> Iterator[tuple[int, slice, Array]]:
        """This rank's chunks: the first row in the file, the nodes covered, and those wanted."""
        num_nodes, first_row = self._graph.num_nodes, 0
        every_chunk = track_rows(title, chunks(num_nodes, self._batch_size), num_nodes)
        for turn, rows in enumerate(every_chunk):
            nodes = np.arange(rows.start, rows.stop)
            nodes = nodes[self._graph.is_labelled(rows)] if labelled_only else nodes
            if len(nodes) and turn % self._runtime.world_size == self._runtime.rank:
                yield first_row, rows, nodes
            first_row += len(nodes)
