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
from signa_scale.sampling.neighbor_sums import Adjacency
from signa_scale.store.graph import Graph
from signa_scale.tensors.propagation import Stage, gcn_factor
from signa_scale.tensors.rows import as_tensor

MAX_TABLE_BYTES_IN_MEMORY = 1 << 25

# A stage whose rows are dense.
Rows = Callable[[slice, Tensor], Tensor]


class NodeStream:
    """Writes the file `out`.

    Ranks take turns at the same chunks as one process would, so they write the same file.
    """

    def __init__(self, graph: Graph, batch_size: int, runtime: Runtime, out: Path) -> None:
        self._graph, self._batch_size, self._runtime, self._out = graph, batch_size, runtime, out
        self._adjacency = Adjacency(graph.structure)
        self._folder = hidden_sibling(out, "layers")
        self._num_tables = 0
        # The file of each table that is on disk, by the table's address.
        self._files: dict[int, Path] = {}
        self._messages: Tensor | None = None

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
            try:
                self._fill(title, partial, shape, dtype, make_stage(), labelled_only)
            finally:
                self._messages = None

    def degree(self, nodes: Tensor) -> Tensor:
        return self._adjacency.degree(nodes)

    def factor(self, nodes: Tensor, added_degree: float = 0.0) -> Tensor:
        """Each node's factor in the normalised adjacency, as a column."""
        factor = gcn_factor(self.degree(nodes) + added_degree)
        if self._adjacency.mean_weights is not None:
            factor *= self._adjacency.mean_weights[nodes].rsqrt()
        return send(factor[:, None], self._runtime.device)

    def propagate(self, title: str, width: int, inputs: Stage) -> Rows:
        """The stage that multiplies `inputs` by equation 5's normalised adjacency.

        It first computes every node's "message", the row that its neighbours will sum. The stage
        that the last call returned cannot be used afterwards.
        """

        def messages(rows: slice, nodes: Tensor) -> Tensor:
            return inputs(rows, nodes).to_dense() * self.factor(nodes)

        table = self.table(title, width, messages)
        self.free(self._messages)
        self._messages = table
        return lambda rows, nodes: self.sums(table, rows, nodes).mul_(self.factor(nodes))

    def settled(self, title: str, width: int, stage: Rows) -> Rows:
        """The same rows, computed now, so that the messages behind them can be freed.

        Messages are read at random. Keeping only one such table lets it stay in the page cache.
        """
        table = self.table(title, width, stage)
        self.free(self._messages)
        self._messages = None
        return lambda _, nodes: send(table[send(nodes, table.device)], self._runtime.device)

    def sums(self, table: Tensor, rows: slice, nodes: Tensor) -> Tensor:
        """For each node, the sum of its own row of the table and its neighbours' rows."""
        total, own = self._adjacency.sums(table, rows), table[rows]
        if self._adjacency.mean_weights is not None:
            own = own * send(self._adjacency.mean_weights[rows, None], table.device)
        total += own
        total = total if len(nodes) == len(total) else total[nodes - rows.start]
        return send(total, self._runtime.device)

    def table(self, title: str, width: int, stage: Rows) -> Tensor:
        """A stage's rows for all nodes: on the GPU if they fit, else in a file unless few."""
        runtime, num_nodes = self._runtime, self._graph.num_nodes
        num_bytes = 4 * num_nodes * width
        fits_on_gpu = all(runtime.together(lambda: runtime.home_for(num_bytes).type == "cuda"))
        if fits_on_gpu or num_bytes <= MAX_TABLE_BYTES_IN_MEMORY:
            # Every rank computes all rows, which takes less time than sharing them would.
            table = torch.empty(num_nodes, width, device=runtime.device if fits_on_gpu else "cpu")
            for rows in track_rows(title, chunks(num_nodes, self._batch_size), num_nodes):
                table[rows] = stage(rows, torch.arange(rows.start, rows.stop))
            return table
        self._num_tables += 1
        path = self._folder / f"table-{self._num_tables}.npy"
        self._fill(title, path, (num_nodes, width), "fp32", stage)
        table = as_tensor(map_array(path))
        self._files[table.data_ptr()] = path
        return table

    def free(self, table: Tensor | None) -> None:
        """Give back the disk space of a table that will not be read again."""
        if table is not None and (path := self._files.pop(table.data_ptr(), None)):
            self._runtime.lead(lambda: path.write_bytes(b""))

    def total(self, title: str, shape: tuple[int, ...], term: Rows) -> Tensor:
        """The sum of `term` over all chunks, in fp64 on the host."""
        total = torch.zeros(shape, dtype=torch.float64, device=self._runtime.device)
        for _, rows, nodes in self._share(title, labelled_only=False):
            total += term(rows, torch.from_numpy(nodes))
        return self._runtime.sum(total.cpu())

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
