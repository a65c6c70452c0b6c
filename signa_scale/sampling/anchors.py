"""The stream of anchors: every node once an epoch, in batches that stay within one graph."""

from typing import NamedTuple

import numpy as np

from signa_scale.disk.chunks import Array
from signa_scale.tensors.permutation import derive_seed, permute

# Shuffling takes hundreds of NumPy calls however few the nodes, so this many are done at once.
SHUFFLED_AHEAD = 1 << 14


class Span(NamedTuple):
    """One batch's stretch of the stream."""

    position: int  # anchors before it, since training began
    size: int
    offset: int  # anchors of its graph before it, in this epoch
    first_node: int  # the first node of the graph that the batch lies in
    num_nodes: int  # the size of that graph

    @property
    def end(self) -> int:
        return self.position + self.size

    @property
    def nodes(self) -> range:
        """The nodes of its graph."""
        return range(self.first_node, self.first_node + self.num_nodes)

    def seed_for(self, purpose: str, seed: int) -> int:
        """What makes a batch random depends only on the run's seed and its place in the stream."""
        return derive_seed(seed, purpose, self.position)

    def share(self, rank: int, num_ranks: int) -> "Span":
        """One rank's part. With fewer anchors than ranks, some ranks repeat another's anchor."""
        start, stop = (self.size * turn // num_ranks for turn in (rank, rank + 1))
        size = max(stop - start, 1)
        return self._replace(position=self.position + start, size=size, offset=self.offset + start)


class AnchorStream:
    """The order of anchors depends on the seed only, not on the batch size or the rank count."""

    def __init__(self, graph_ptr: Array, batch_size: int, seed: int) -> None:
        self._graph_ptr, self._batch_size, self._seed = graph_ptr, batch_size, seed
        self._sizes = np.diff(graph_ptr)
        self._epoch = -1
        self._shuffled = 0, np.empty(0, np.int64)  # a position, and the anchors from there on
        self.epoch_size = int(graph_ptr[-1])
        self.batches_per_epoch = self._num_batches(self._sizes)

    def _num_batches(self, sizes: Array | int) -> int:
        return int(np.sum(-(-sizes // self._batch_size)))

    def _locate(self, position: int) -> tuple[int, int]:
        """Which of the epoch's shuffled graphs `position` is in, and the anchors left in it."""
        epoch, within = divmod(position, self.epoch_size)
        if epoch != self._epoch:
            count = len(self._sizes)
            order = permute(np.arange(count), count, derive_seed(self._seed, "graphs", epoch))
            self._epoch, self._order, self._ends = epoch, order, self._sizes[order].cumsum()
        place = int(self._ends.searchsorted(within, side="right"))
        return place, int(self._ends[place]) - within

    def span_at(self, position: int) -> Span:
        """The batch that starts at `position`. Batches are evened out, so the last is not tiny."""
        place, left = self._locate(position)
        graph = self._order[place]
        num_nodes = int(self._sizes[graph])
        size = -(-left // self._num_batches(left))
        return Span(position, size, num_nodes - left, int(self._graph_ptr[graph]), num_nodes)

    def batches_left(self, position: int, epochs: int) -> int:
        """How many batches lie between `position` and the end of `epochs` epochs."""
        later_epochs = epochs - position // self.epoch_size - 1
        if later_epochs < 0:
            return 0
        place, left = self._locate(position)
        later_graphs = self._sizes[self._order[place + 1 :]]
        in_this_epoch = self._num_batches(left) + self._num_batches(later_graphs)
        return in_this_epoch + later_epochs * self.batches_per_epoch

    def scale_to_mean(self, span: Span) -> float:
        """Turns a batch's sum into an estimate of the mean over all nodes.

        With one graph this is 1 / size. With several, a graph counts by its number of nodes.
        """
        graphs_share_of_nodes = span.num_nodes / self.epoch_size
        graphs_share_of_batches = self._num_batches(span.num_nodes) / self.batches_per_epoch
        return graphs_share_of_nodes / graphs_share_of_batches / span.size

    def anchors(self, span: Span) -> Array:
        start, shuffled = self._shuffled
        if span.position < start or span.end > start + len(shuffled):
            seed = derive_seed(self._seed, "anchors", span.position - span.offset)
            stop = min(span.offset + max(span.size, SHUFFLED_AHEAD), span.num_nodes)
            shuffled = span.first_node + permute(np.arange(span.offset, stop), span.num_nodes, seed)
            start, self._shuffled = span.position, (span.position, shuffled)
        return shuffled[span.position - start : span.end - start]
