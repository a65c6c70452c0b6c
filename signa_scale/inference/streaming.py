"""Writes a matrix with one row for each node, through products with the graph's adjacency."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from signa_scale.disk.atomic import atomic
from signa_scale.disk.chunks import chunks
from signa_scale.disk.paths import hidden_sibling
from signa_scale.disk.scratch import scratch_folder
from signa_scale.disk.space import require_space
from signa_scale.inference.node_tables import NodeTables, Rows, Table
from signa_scale.runtime.memory import page_cache_room
from signa_scale.runtime.process import Runtime, memory_advice
from signa_scale.runtime.transfer import send
from signa_scale.sampling.neighbor_sums import Adjacency
from signa_scale.store.graph import Graph
from signa_scale.tensors.propagation import Stage, gcn_factor

# The share of the page cache for files that are read at random. The others stream through the rest.
RANDOM_SHARE = 0.5


class Messages(NamedTuple):
    """For each node, the row that its neighbours sum. Each list holds blocks of columns."""

    blocks: list[Table]
    sums: list[Table]  # empty if they are computed when they are asked for


class NodeStream:
    """Writes the file `out`."""

    def __init__(
        self, graph: Graph, batch_size: int, runtime: Runtime, out: Path, is_scratch: bool = False
    ) -> None:
        self._graph, self._runtime, self._out = graph, runtime, out
        self._is_scratch = is_scratch
        self._adjacency = Adjacency(graph.structure)
        self._folder = hidden_sibling(out, "layers")
        self.tables = NodeTables(graph, batch_size, runtime, self._folder)
        self._room = int(RANDOM_SHARE * min(runtime.together(page_cache_room)))
        # The size of each file that may still be read at random.
        self._random_bytes: dict[Path | None, int] = {}
        self._replaceable: Messages | None = None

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
        runtime = self._runtime
        with (
            runtime.leading(atomic(self._out, is_scratch=self._is_scratch)) as unfinished,
            runtime.leading(scratch_folder(self._folder)),
            memory_advice("Lower embed.batch_size."),
            torch.no_grad(),
        ):
            runtime.lead(lambda: require_space(self._out, disk_needed, "Embedding"))
            # The stage maps files in the folder. It is given no name, so that it is freed before
            # the folder is removed: NFS cannot remove a file that is mapped.
            try:
                self.tables.write(title, {unfinished: width}, dtype, make_stage(), labelled_only)
            finally:
                self._replaceable = None

    def degree(self, nodes: Tensor) -> Tensor:
        return self._adjacency.degree(nodes)

    def factor(self, nodes: Tensor, added_degree: float = 0.0) -> Tensor:
        """Each node's factor in the normalised adjacency, as a column."""
        factor = gcn_factor(self.degree(nodes) + added_degree)
        if self._adjacency.mean_weights is not None:
            factor *= self._adjacency.mean_weights[nodes].rsqrt()
        return send(factor[:, None], self._runtime.device)

    def propagate(self, title: str, width: int, inputs: Stage, is_kept: bool = False) -> Rows:
        """The stage that multiplies `inputs` by equation 5's normalised adjacency.

        Unless `is_kept`, it can be used only until the next call has returned.
        """

        def weighted(rows: slice, nodes: Tensor) -> Tensor:
            return inputs(rows, nodes).to_dense() * self.factor(nodes)

        messages = self.messages(title, width, weighted, self._replaceable, only_sums=True)
        self._replaceable = None if is_kept else messages
        return lambda _, nodes: self.sums(messages, nodes).mul_(self.factor(nodes))

    def messages(
        self,
        title: str,
        width: int,
        stage: Rows,
        replaced: Messages | None,
        only_sums: bool = False,
    ) -> Messages:
        """Compute every node's message, then free the `replaced` ones, which `stage` may read.

        Sums read messages at random, which a disk does very slowly. So if the page cache cannot
        hold them, all sums are computed now, for as many columns at a time as it can hold.
        """
        column_bytes = 4 * self._graph.num_nodes
        if home := self.tables.home_for(width):
            blocks = [self.tables.on_device(title, width, stage, home)]
        else:
            parts = chunks(width, max(self._room // column_bytes, 1))
            blocks = self.tables.in_files(title, [part.stop - part.start for part in parts], stage)
        if replaced:
            self._free([*replaced.blocks, *replaced.sums])
        if home:
            return Messages(blocks, [])
        if sum(self._random_bytes.values()) + width * column_bytes <= self._room:
            self._random_bytes[blocks[0].file] = width * column_bytes
            return Messages(blocks, [])
        sums = []
        for number, block in enumerate(blocks, 1):
            part_title = f"{title}, sums {number} of {len(blocks)}"
            summed = partial(self._summed, block.rows)
            sums += self.tables.in_files(part_title, [block.rows.shape[1]], summed)
            if only_sums:
                self._free([block])
        return Messages([] if only_sums else blocks, sums)

    def own(self, messages: Messages, nodes: Tensor) -> Tensor:
        return self._rows_of(messages.blocks, nodes)

    def sums(self, messages: Messages, nodes: Tensor) -> Tensor:
        """For each node, the sum of its own message and its neighbours'."""
        if messages.sums:
            return self._rows_of(messages.sums, nodes)
        return send(
            self._adjacency.closed_sums(messages.blocks[0].rows, nodes), self._runtime.device
        )

    def _summed(self, table: Tensor, _: slice, nodes: Tensor) -> Tensor:
        return self._adjacency.closed_sums(table, nodes)

    def _rows_of(self, blocks: Sequence[Table], nodes: Tensor) -> Tensor:
        parts = [block.rows.index_select(0, send(nodes, block.rows.device)) for block in blocks]
        return send(parts[0] if len(parts) == 1 else torch.cat(parts, 1), self._runtime.device)

    def _free(self, tables: Sequence[Table]) -> None:
        for table in tables:
            self._random_bytes.pop(table.file, None)
            self.tables.free(table)
