"""Products with a store's adjacency matrix, a range of rows at a time."""

import torch
from torch import Tensor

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
        owner, place = ragged_range(counts_to_pointers(self.degree(nodes)))
        entries = self._indptr[nodes][owner] + place
        return self._indices[entries.to(self._indices.device)].long().cpu(), owner

    def sums(self, table: Tensor, rows: slice) -> Tensor:
        """For each of `rows`, the weighted sum of its neighbours' rows of the table."""
        # The sum reads straight from the table, so memory does not depend on a node's degree.
        pointers = self._indptr[rows.start : rows.stop + 1]
        entries = slice(int(pointers[0]), int(pointers[-1]))
        weights = None if self._weights is None else self._weights[entries]
        edges = (pointers - pointers[0]).int(), self._indices[entries], weights
        return sum_rows(table, *send(edges, table.device))
