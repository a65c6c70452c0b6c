"""Neighbourhoods of a batch's seeds, sampled through PyG's `NeighborLoader`."""

import importlib
import threading
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch_geometric.typing
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.sampler import NeighborSampler

from signa_scale.errors import SignaError
from signa_scale.runtime.replay import Replayer
from signa_scale.sampling.hops import CompactSampler, PaddedSampler
from signa_scale.sampling.topology import Topology, random_lots
from signa_scale.tensors.batch import rounded_up
from signa_scale.tensors.propagation import gcn_rows
from signa_scale.tensors.rows import SparseRows

# Padding costs fan-out² entries a seed. Beyond this fan-out most of them would be unused.
MAX_PADDED_FANOUT = 32

_GLOBAL_GENERATOR = threading.Lock()


class Neighborhood(NamedTuple):
    n_id: Tensor  # the nodes whose features are needed, the seeds first
    blocks: tuple[SparseRows, ...]  # one for each layer, the input's first


def _compiled_sampler(topology: Topology, fanout: tuple[int, ...]) -> Any:
    """PyG's own sampler, which keeps a copy of the edges in RAM."""
    if not (torch_geometric.typing.WITH_PYG_LIB or torch_geometric.typing.WITH_TORCH_SPARSE):
        build = torch.__version__
        raise SignaError(
            "sampler.backend=pyg needs pyg-lib or torch-sparse, built for this torch "
            f"({_why_unusable('pyg_lib')}; {_why_unusable('torch_sparse')}). Install one with "
            f"`pip install --force-reinstall --no-deps --no-index pyg-lib -f "
            f"https://data.pyg.org/whl/torch-{build}.html`, or with `conda install -c conda-forge "
            "pyg-lib`. The default, sampler.backend=builtin, needs neither."
        )
    targets = torch.repeat_interleave(topology.indptr.diff().cpu())
    edge_index = torch.stack([topology.indices.cpu().long(), targets])
    data = Data(edge_index=edge_index, num_nodes=topology.num_nodes)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*without a 'pyg-lib' installation")
        # Without replacement, torch-sparse under-samples a node's last neighbours.
        replace = not torch_geometric.typing.WITH_PYG_LIB
        return NeighborSampler(data, list(fanout), replace=replace, is_sorted=True)


def _why_unusable(module: str) -> str:
    try:
        importlib.import_module(module)
    except Exception as error:  # A mismatched binary fails in many ways.
        missing = isinstance(error, ModuleNotFoundError) and error.name == module
        return f"{module} is not installed" if missing else f"{module} is broken: {error}"
    return f"{module} is installed, but PyG cannot use it"


def _first_hop(sample: Any, num_seeds: int) -> tuple[int, int]:
    """How many nodes lie within one hop of the seeds, and how many edges that hop has."""
    if "num_sampled_edges" in sample:
        return sum(sample.num_sampled_nodes[:2]), sample.num_sampled_edges[0]
    # torch-sparse does not count them.
    sources = sample.edge_index[0, sample.edge_index[1] < num_seeds]
    return max(num_seeds, int(sources.max()) + 1 if len(sources) else 0), len(sources)


class NeighborhoodSampler:
    def __init__(self, topology: Topology, fanout: tuple[int, ...], backend: str) -> None:
        self._topology, self._fanout = topology, fanout
        self._compiled = _compiled_sampler(topology, fanout) if backend == "pyg" else None
        self.can_pad = all(0 < count <= MAX_PADDED_FANOUT for count in fanout)
        # Without an edge_index to replace, the loader would drop the sampled edges.
        edge_index = topology.indptr.new_empty(2, 0)
        self._placeholder = Data(edge_index=edge_index, num_nodes=topology.num_nodes)

    def subgraph(self, seeds: Tensor, seed: int) -> Data:
        """`NeighborLoader`'s batch without features. PyG's own samplers need distinct seeds."""
        if self._compiled is None:
            generator = torch.Generator(seeds.device).manual_seed(seed)
            sampler = CompactSampler(self._topology, self._fanout, seeds, generator)
            return self._load(sampler, torch.arange(len(seeds)))
        # PyG's samplers can only draw from torch's global generator, so it is restored afterwards.
        with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return self._load(self._compiled, seeds)

    def sample(self, seeds: Tensor, seed: int) -> Neighborhood:
        """The two blocks of a two-hop subgraph, without padding."""
        sample = self.subgraph(seeds, seed)
        num_hidden, num_first_edges = _first_hop(sample, len(seeds))
        # oneDNN compiles and keeps a kernel for each shape, so a few empty rows round this one up.
        num_rows = num_hidden + -num_hidden % (1 << max(num_hidden.bit_length() - 6, 0))
        inner = self.gcn_block(sample, num_hidden, num_rows)
        # The seeds come first, so the last layer's block is the top of the first layer's.
        outer = inner.top_left(len(seeds), len(seeds) + num_first_edges, num_rows)
        return Neighborhood(sample.n_id, (inner, outer))

    def begin_padded(
        self, seeds: Tensor, generator: torch.Generator, replayer: Replayer
    ) -> Callable[[], Neighborhood]:
        """Start sampling without waiting for the GPU.

        The function returned waits once, for the number of nodes found, and cuts the padding down
        to a common size.
        """
        (first, second), num_seeds = self._fanout, len(seeds)
        hidden_room, room = PaddedSampler.room_for(self._topology, num_seeds, self._fanout)
        lots = random_lots(hidden_room, generator)
        n_id, block, counts = replayer.run(self._padded, seeds, lots)

        def cut() -> Neighborhood:
            _, in_first_hop, in_second_hop = counts.tolist()
            num_hidden = min(rounded_up(num_seeds + in_first_hop, digits=4), hidden_room)
            num_nodes = min(rounded_up(num_seeds + in_first_hop + in_second_hop, digits=3), room)
            seed_entries = num_seeds * (1 + first)
            entries = seed_entries + (num_hidden - num_seeds) * (1 + second)
            inner = block.top_left(num_hidden, entries, num_nodes)
            outer = block.top_left(num_seeds, seed_entries, num_hidden)
            return Neighborhood(n_id[:num_nodes], (inner, outer))

        return cut

    def _padded(self, seeds: Tensor, lots: Tensor) -> tuple[Tensor, SparseRows, Tensor]:
        sampler = PaddedSampler(self._topology, self._fanout, seeds, lots)
        sample = self._load(sampler, torch.arange(len(seeds)))
        block = self.gcn_block(sample, len(lots), len(lots))
        return sample.n_id, block, torch.stack(sample.num_sampled_nodes)

    def _load(self, sampler: Any, input_nodes: Tensor) -> Any:
        """One batch from `NeighborLoader`, whose input nodes and index must be on the host."""
        loader = NeighborLoader(
            self._placeholder,
            list(self._fanout),
            input_nodes=input_nodes,
            batch_size=len(input_nodes),
            neighbor_sampler=sampler,
            filter_per_worker=False,
        )
        return loader(torch.arange(len(input_nodes)))

    def gcn_block(self, sample: Data, num_targets: int, num_rows: int) -> SparseRows:
        """The rows of Â for a sample's first nodes, weighted by the whole graph's degrees."""
        degree = self._topology.degree(sample.n_id)
        weight = self._topology.gcn_weight(sample.n_id, sample.edge_index)
        return gcn_rows(sample.edge_index, degree, weight, num_targets, num_rows)
