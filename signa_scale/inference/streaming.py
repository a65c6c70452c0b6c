"""Writes a matrix with one row for each node, computing a chunk of nodes at a time."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from signa_scale.disk.atomic import atomic
from signa_scale.disk.chunks import Array, chunks
from signa_scale.disk.npy import FLOAT_TYPES, map_array, narrow
from signa_scale.disk.paths import hidden_sibling
from signa_scale.disk.row_file import RowFile
from signa_scale.disk.scratch import scratch_folder
from signa_scale.disk.space import require_space
from signa_scale.progress import track_rows
from signa_scale.runtime.process import Runtime, memory_advice
from signa_scale.runtime.transfer import send
from signa_scale.store.graph import Graph
from signa_scale.tensors.products import sum_rows
from signa_scale.tensors.propagation import Stage, gcn_factor
from signa_scale.tensors.rows import as_tensor


class NodeStream:
    """Writes the file `out`.

    Ranks take turns at the same chunks as one process would, so they write the same file.
    """

    def __init__(self, graph: Graph, batch_size: int, runtime: Runtime, out: Path) -> None:
        self._graph, self._batch_size, self._runtime, self._out = graph, batch_size, runtime, out
        self._indptr = as_tensor(graph.structure.indptr)
        self._indices = as_tensor(graph.structure.indices)
        self._folder = hidden_sibling(out, "layers")
        self._message_files: list[Path] = []

    def write(
        self,
        title: str,
        make_stage: Callable[[], Stage],
        width: int,
        dtype: str,
        disk_needed: int,
        labelled_only: bool = False,
    ) -> None:
        """Write the rows of the stage that `make_stage` builds, which may call `propagate`."""
        runtime, manifest = self._runtime, self._graph.manifest
        shape = manifest.num_labelled if labelled_only else manifest.num_nodes, width
        with (
            runtime.leading(atomic(self._out)) as partial,
            runtime.leading(scratch_folder(self._folder)),
            memory_advice("Lower embed.batch_size."),
            torch.no_grad(),
        ):
            runtime.lead(lambda: require_space(self._out, disk_needed, "Embedding"))
            # The stage maps files in the folder. It is given no name, so that it is freed before
            # the folder is removed: NFS cannot remove a file that is mapped.
            self._fill(title, partial, shape, dtype, make_stage(), labelled_only)

    def _norm(self, nodes: Tensor) -> Tensor:
        degree = self._indptr[nodes + 1] - self._indptr[nodes]
        return send(gcn_factor(degree)[:, None], self._runtime.device)

    def propagate(self, title: str, width: int, inputs: Stage) -> Callable[[slice, Tensor], Tensor]:
        """The stage that multiplies `inputs` by equation 5's normalised adjacency.

        It first computes every node's "message", the row that its neighbours will sum.
        """

        def messages(rows: slice, nodes: Tensor) -> Tensor:
            h = inputs(rows, nodes)
            return (h if isinstance(h, Tensor) else h.to_dense()) * self._norm(nodes)

        runtime, num_bytes = self._runtime, 4 * self._graph.num_nodes * width
        fits_on_gpu = all(runtime.together(lambda: runtime.home_for(num_bytes).type == "cuda"))
        table = (self._table_on_gpu if fits_on_gpu else self._table_on_disk)(title, width, messages)

        def sums(rows: slice, nodes: Tensor) -> Tensor:
            # The sum reads straight from the table, so memory does not depend on a node's degree.
            pointers = self._indptr[rows.start : rows.stop + 1]
            edges = (pointers - pointers[0]).int(), self._indices[pointers[0] : pointers[-1]]
            total = sum_rows(table, *send(edges, table.device), None)
            total += table[rows]
            total = total if len(nodes) == len(total) else total[nodes - rows.start]
            return send(total, runtime.device).mul_(self._norm(nodes))

        return sums

    def _table_on_gpu(
        self, title: str, width: int, messages: Callable[[slice, Tensor], Tensor]
    ) -> Tensor:
        """Every rank computes all messages, which takes a GPU less time than sharing them would."""
        table = torch.empty(self._graph.num_nodes, width, device=self._runtime.device)
        for rows in track_rows(title, chunks(len(table), self._batch_size), len(table)):
            table[rows] = messages(rows, torch.arange(rows.start, rows.stop))
        return table

    def _table_on_disk(self, title: str, width: int, messages: Stage) -> Tensor:
        path = self._folder / f"messages-{len(self._message_files)}.npy"
        self._fill(title, path, (self._graph.num_nodes, width), "fp32", messages)
        if self._message_files:
            # The previous layer's messages have been used, so their disk space is given back.
            self._runtime.lead(lambda: self._message_files[-1].write_bytes(b""))
        self._message_files.append(path)
        return as_tensor(map_array(path))

    def _fill(
        self,
        title: str,
        path: Path,
        shape: tuple[int, int],
        dtype: str,
        stage: Stage,
        labelled_only: bool = False,
    ) -> None:
        is_shared = self._runtime.world_size > 1
        file = self._runtime.lead(
            lambda: RowFile.create(path, shape, FLOAT_TYPES[dtype], is_shared)
        )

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
