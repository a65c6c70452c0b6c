"""Products with a store's adjacency matrix, a range of rows at a time."""

import torch
from torch import Tensor

from signa_scale.disk.chunks import CHUNK_VALUES
from signa_scale.runtime.transfer import send
from signa_scale.store.adjacency import Structure
from signa_scale.tensors.products import sum_rows
from signa_scale.tensors.rows import as_tensor, counts_to_pointers, ragged_range


class Adjacency:
    """The edges are kept on `home`. Those of the rows in hand go to the other factor's device."""

    def __init__(self, structure: Structure, home: torch.device | str = "cpu") -> None:
        self._indptr, self._indices = (
            as_tensor(structure.indptr),
            as_tensor(structure.indices).to(home),
        )
        weights = structure.weights
        self._weights = None if weights is None else as_tensor(weights.values).to(home)
        self.mean_weights = None if weights is None else as_tensor(weights.means)

    def degree(self, nodes: Tensor) -> Tensor:
        return self._indptr[nodes + 1] - self._indptr[nodes]

    def neighbors(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """Every edge of `nodes`, on the host: the other end, and the place in `nodes`."""
        entries, owner = self._entries(nodes)
        return self._indices[entries].long().cpu(), owner

    def _entries(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """Where every edge of `nodes` is kept, and the place in `nodes` of its owner."""
        owner, place = ragged_range(counts_to_pointers(self.degree(nodes)))
        return (self._indptr[nodes][owner] + place).to(self._indices.device), owner

    def sums(self, table: Tensor, rows: slice) -> Tensor:
        """For each of `rows`, the weighted sum of its neighbours' rows of the table."""
        # The sum reads straight from the table, so memory does not depend on a node's degree.
        pointers = self._indptr[rows.start : rows.stop + 1]
        entries = slice(int(pointers[0]), int(pointers[-1]))
        return self._sum_entries(table, pointers - pointers[0], entries)

    def closed_sums(self, table: Tensor, nodes: Tensor) -> Tensor:
        """The same for the ascending `nodes`, with each one's self-loop."""
        first, last = int(nodes[0]), int(nodes[-1])
        if last - first + 1 == len(nodes):
            total, own = self.sums(table, slice(first, last + 1)), table[first : last + 1]
        elif (pointers := counts_to_pointers(self.degree(nodes)))[-1] > CHUNK_VALUES:
            # Scattered nodes need a copy of their edges. A hub ends up alone, and needs none.
            return torch.cat([self.closed_sums(table, half) for half in nodes.chunk(2)])
        else:
            total = self._sum_entries(table, pointers, self._entries(nodes)[0])
            own = table.index_select(0, send(nodes, table.device))
        if self.mean_weights is not None:
            own = own * send(self.mean_weights[nodes, None], table.device)
        return total.add_(own)

    def _sum_entries(self, table: Tensor, pointers: Tensor, entries: slice | Tensor) -> Tensor:
        weights = None if self._weights is None else self._weights[entries]
        edges = pointers.int(), self._indices[entries], weights
        return sum_rows(table, *send(edges, table.device))
