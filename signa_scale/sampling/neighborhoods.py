"""Two-hop neighbourhoods for GConv, through PyG's `NeighborLoader`."""

import importlib
import warnings
from typing import Any

import torch
import torch_geometric.typing
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.sampler import BaseSampler, NeighborSampler, SamplerOutput

from signa_scale.batch import SparseRows
from signa_scale.config import SamplerConfig
from signa_scale.errors import SignaError
from signa_scale.sampling.topology import Topology


class TensorSampler(BaseSampler):  # type: ignore[misc]
    """PyG's neighbour sampling in plain tensor operations: no extension, either device."""

    def __init__(self, topology: Topology, fanout: tuple[int, ...]) -> None:
        self._topology, self._fanout = topology, fanout
        self.generator = torch.Generator(topology.indptr.device)

    def sample_from_nodes(self, index: Any, **_: Any) -> Any:
        nodes, expanded = index.node.to(self.generator.device), 0
        sources, targets, num_nodes = [], [], [len(nodes)]
        for fanout in self._fanout:
            owner, found = self._topology.sample_neighbors(nodes[expanded:], fanout, self.generator)
            targets.append(owner + expanded)
            expanded = len(nodes)
            nodes, places = _append_new(nodes, found)
            sources.append(places)
            num_nodes.append(len(nodes) - expanded)
        return SamplerOutput(
            nodes,
            torch.cat(sources),
            torch.cat(targets),
            edge=None,
            num_sampled_nodes=num_nodes,
            num_sampled_edges=[len(hop) for hop in sources],
            metadata=(index.input_id, index.time),
        )

    def sample_from_edges(self, index: Any, neg_sampling: Any = None) -> Any:
        raise TypeError("Batches are anchored on nodes, not on edges.")


def _append_new(nodes: Tensor, found: Tensor) -> tuple[Tensor, Tensor]:
    """`nodes` followed by the new ones in `found`, and the place there of each in `found`."""
    # The sort is stable, so a known node's first place heads its run of copies.
    ordered, origin = torch.cat([nodes, found]).sort(stable=True)
    head = torch.searchsorted(ordered, ordered)
    is_new = (origin[head] == origin) & (origin >= len(nodes))
    place = torch.where(is_new, len(nodes) - 1 + is_new.cumsum(0), origin)
    place_of = torch.empty_like(place).scatter_(0, origin, place[head])
    return torch.cat([nodes, ordered[is_new]]), place_of[len(nodes) :]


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
    data = Data(edge_index=edge_index, num_nodes=len(topology.reach))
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
    def __init__(self, topology: Topology, config: SamplerConfig) -> None:
        self._topology, self._fanout = topology, config.fanout
        build = TensorSampler if config.backend == "builtin" else _compiled_sampler
        self._sampler = build(topology, config.fanout)
        # Without an edge_index to replace, the loader would drop the sampled edges.
        edge_index = topology.indptr.new_empty(2, 0)
        self._placeholder = Data(edge_index=edge_index, num_nodes=len(topology.reach))

    def sample(self, seeds: Tensor, seed: int) -> tuple[Tensor, tuple[SparseRows, ...]]:
        """The nodes whose features `seeds` need, seeds first, and each layer's block.

        PyG's compiled samplers need distinct seeds.
        """
        loader = NeighborLoader(
            self._placeholder,
            list(self._fanout),
            input_nodes=seeds,
            batch_size=len(seeds),
            neighbor_sampler=self._sampler,
            filter_per_worker=False,
        )
        # The compiled samplers can only draw from torch's global generator.
        generator = getattr(self._sampler, "generator", torch.default_generator)
        state = generator.get_state()
        generator.manual_seed(seed)
        try:
            sample = loader(torch.arange(len(seeds), device=seeds.device))
        finally:
            generator.set_state(state)
        n_id = sample.n_id.to(seeds.device)
        return n_id, self._blocks(
            n_id, sample.edge_index, len(seeds), *_first_hop(sample, len(seeds))
        )

    def _blocks(
        self,
        n_id: Tensor,
        edge_index: Tensor,
        num_seeds: int,
        num_hidden: int,
        num_first_edges: int,
    ) -> tuple[SparseRows, ...]:
        """GCN weights from the whole graph's degrees, scaled up for the neighbours left out."""
        source, target = edge_index
        degree = self._topology.degree(n_id).float()
        norm = (degree + 1).rsqrt()
        sampled = torch.zeros_like(degree).index_add_(0, target, degree.new_ones(len(target)))
        weight = norm[source] * (norm * degree / sampled)[target]
        own = torch.arange(num_hidden, device=n_id.device)
        # oneDNN compiles and keeps a kernel for each shape, so a few empty rows round this one up.
        num_hidden += -num_hidden % (1 << max(num_hidden.bit_length() - 6, 0))
        inner = SparseRows.from_entries(
            torch.cat([own, target]),
            torch.cat([own, source]),
            torch.cat([norm[own].square(), weight]),
            (num_hidden, len(n_id)),
        )
        # The seeds come first, so the last layer's block is the top of the first layer's.
        end = num_seeds + num_first_edges
        outer = SparseRows(
            inner.indptr[: num_seeds + 1], inner.indices[:end], inner.values[:end], num_hidden
        )
        return inner, outer
