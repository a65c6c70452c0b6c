"""Computing a row for each node, a chunk of nodes at a time, into memory or into files."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from signa_scale.disk.chunks import chunks
from signa_scale.disk.npy import FLOAT_TYPES, map_array, narrow
from signa_scale.disk.row_file import RowFile
from signa_scale.progress import track_rows
from signa_scale.runtime.cores import on_shared_cores
from signa_scale.runtime.process import Runtime
from signa_scale.store.graph import Graph
from signa_scale.tensors.propagation import Stage
from signa_scale.tensors.rows import as_tensor

MAX_TABLE_BYTES_IN_MEMORY = 1 << 25
# With fewer chunks than this, sharing the cores would leave some idle at the end.
MIN_SHARED_CHUNKS = 8

# A stage whose rows are dense.
Rows = Callable[[slice, Tensor], Tensor]


class Table(NamedTuple):
    """fp32 rows for all nodes."""

    rows: Tensor
    file: Path | None = None


class _Chunk(NamedTuple):
    first_row: int  # in the file
    covered: slice
    nodes: Tensor  # those of the covered nodes that are wanted


class NodeTables:
    """Ranks take turns at the same chunks as one process would, so they write the same files."""

    def __init__(self, graph: Graph, batch_size: int, runtime: Runtime, folder: Path) -> None:
        self._graph, self._batch_size, self._runtime = graph, batch_size, runtime
        self._files = (folder / f"table-{number}.npy" for number in count(1))

    def home_for(self, width: int) -> torch.device | None:
        """Where a table is kept: on the GPU if it fits, in memory if it is small, or in a file."""
        runtime, num_bytes = self._runtime, 4 * self._graph.num_nodes * width
        if all(runtime.together(lambda: runtime.home_for(num_bytes).type == "cuda")):
            return runtime.device
        return torch.device("cpu") if num_bytes <= MAX_TABLE_BYTES_IN_MEMORY else None

    def on_device(self, title: str, width: int, stage: Rows, device: torch.device) -> Table:
        """Every rank computes all rows, which takes less time than sharing them would."""
        num_nodes = self._graph.num_nodes
        table = torch.empty(num_nodes, width, device=device)
        for rows in track_rows(title, chunks(num_nodes, self._batch_size), num_nodes):
            table[rows] = stage(rows, torch.arange(rows.start, rows.stop))
        return Table(table)

    def in_files(self, title: str, widths: Sequence[int], stage: Rows) -> list[Table]:
        """The stage's columns, in blocks of these widths."""
        files = {next(self._files): width for width in widths}
        self.write(title, files, "fp32", stage)
        return [Table(as_tensor(map_array(file)), file) for file in files]

    def free(self, table: Table) -> None:
        """Give back the disk space of a table that will not be read again."""
        if file := table.file:
            self._runtime.lead(lambda: file.write_bytes(b""))

    def write(
        self,
        title: str,
        widths: dict[Path, int],
        dtype: str,
        stage: Stage,
        labelled_only: bool = False,
    ) -> None:
        """Each file takes the next so many of the stage's columns."""
        manifest, is_shared = self._graph.manifest, self._runtime.world_size > 1
        num_rows = manifest.num_labelled if labelled_only else manifest.num_nodes
        files = self._runtime.lead(
            lambda: [
                RowFile.create(path, (num_rows, width), FLOAT_TYPES[dtype], is_shared)
                for path, width in widths.items()
            ]
        )

        def write_chunk(chunk: _Chunk) -> None:
            values = stage(chunk.covered, chunk.nodes)
            assert isinstance(values, Tensor)
            blocks = values.cpu().split_with_sizes(list(widths.values()), dim=1)
            for file, block in zip(files, blocks, strict=True):
                rows = narrow(block.numpy(), file.dtype, "embedding", chunk.nodes.numpy())
                file.write(chunk.first_row, rows)

        def write_share() -> None:
            for _ in self._for_share(title, write_chunk, labelled_only):
                pass

        self._runtime.together(write_share)

    def total(self, title: str, shape: tuple[int, ...], term: Rows) -> Tensor:
        """The sum of `term` over all chunks, in fp64 on the host."""
        total = torch.zeros(shape, dtype=torch.float64, device=self._runtime.device)
        for part in self._for_share(title, lambda chunk: term(chunk.covered, chunk.nodes)):
            total += part
        return self._runtime.sum(total.cpu())

    def _for_share[T](
        self, title: str, work: Callable[[_Chunk], T], labelled_only: bool = False
    ) -> Iterator[T]:
        share = self._share(title, labelled_only)
        is_long = self._graph.num_nodes >= MIN_SHARED_CHUNKS * self._batch_size
        if is_long and self._runtime.device.type == "cpu":
            return on_shared_cores(share, work)
        return map(work, share)

    def _share(self, title: str, labelled_only: bool) -> Iterator[_Chunk]:
        """This rank's chunks."""
        num_nodes, first_row = self._graph.num_nodes, 0
        every_chunk = track_rows(title, chunks(num_nodes, self._batch_size), num_nodes)
        for turn, rows in enumerate(every_chunk):
            nodes = np.arange(rows.start, rows.stop)
            nodes = nodes[self._graph.is_labelled(rows)] if labelled_only else nodes
            if len(nodes) and turn % self._runtime.world_size == self._runtime.rank:
                yield _Chunk(first_row, rows, torch.from_numpy(nodes))
            first_row += len(nodes)
