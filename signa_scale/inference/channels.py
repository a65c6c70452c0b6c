"""An embedding made of channels: SIGNA's output, the graph's spectrum, and the features.

Each can also be taken some hops away, by multiplying it with the normalised adjacency. The channels
have unit rows, and are either put side by side, perhaps reduced by PCA, or added up.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from signa_scale.config import Channel, EmbedConfig
from signa_scale.disk.chunks import Array
from signa_scale.disk.npy import FLOAT_TYPES, map_array
from signa_scale.inference.node_tables import Rows
from signa_scale.inference.streaming import NodeStream
from signa_scale.nn.feature_basis import FeatureBasis, basis_rank
from signa_scale.runtime.memory import read_at_random
from signa_scale.runtime.process import Runtime
from signa_scale.runtime.transfer import send, send_rows
from signa_scale.store.graph import Graph
from signa_scale.tensors.permutation import sample_nodes
from signa_scale.tensors.products import affine
from signa_scale.tensors.rows import Features, as_tensor, feature_tensors, select_rows

# The feature basis and the PCA are fitted on a sample of about this many nodes.
SAMPLE_NODES = 1 << 14
SAMPLE_VALUES = 1 << 24

# What fitting has found, so that a new graph is embedded in the same space.
Fitted = dict[str, Tensor]


class Mixture(NamedTuple):
    channels: Sequence[Channel]
    width: int | None = None  # the most columns; None keeps them all
    is_sum: bool = False

    @classmethod
    def of(cls, config: EmbedConfig) -> "Mixture":
        return cls([Channel.parse(text) for text in config.channels], config.width)

    @property
    def sources(self) -> set[str]:
        return {channel.source for channel in self.channels}

    def output_width(self, widths: dict[str, int]) -> int:
        """`widths` are those of the sources."""
        each = [widths[channel.source] for channel in self.channels]
        return each[0] if self.is_sum else min(sum(each), self.width or sum(each))

    def disk_needed(self, widths: dict[str, int], num_nodes: int, output_bytes: int) -> int:
        """Peak bytes: a table for each channel that has hops, and the messages or the output."""
        tables = [4 * num_nodes * widths[c.source] for c in self.channels if c.hops]
        return sum(tables) + max([*tables, output_bytes])


BLEND = Mixture([Channel("signa"), Channel("signa", hops=2)], is_sum=True)


def baseline_for(graph: Graph) -> Mixture:
    """What can be had without training: the features and their means over one and two hops."""
    source = "spectrum" if graph.schema.structural else "features"
    return Mixture([Channel(source, hops) for hops in range(3)])


def feature_width(graph: Graph, fitted: Fitted) -> int:
    directions = fitted.get("features.directions")
    return basis_rank(graph.num_features) if directions is None else directions.shape[1]


def sample_features(graph: Graph, nodes: Array | None = None) -> Features:
    """The stored features of `nodes`, or of a bounded sample."""
    if nodes is None:
        values_per_row = max(graph.feature_bytes // (4 * graph.num_nodes), 1)
        nodes = sample_nodes(
            graph.num_nodes, min(SAMPLE_NODES, max(SAMPLE_VALUES // values_per_row, 1024))
        )
    with read_at_random(*graph.feature_arrays):
        return select_rows(feature_tensors(graph.features, graph.num_features), as_tensor(nodes))


class Mixer:
    """`files` holds the rows of the sources `signa` and `spectrum`, if they are used.

    Whatever `fitted` lacks is fitted on this graph, and added to it.
    """

    def __init__(
        self,
        mixture: Mixture,
        graph: Graph,
        files: dict[str, Path],
        fitted: Fitted,
        runtime: Runtime,
    ) -> None:
        self._mixture, self._graph, self._files = mixture, graph, files
        self._fitted, self._runtime, self._device = fitted, runtime, runtime.device
        self._widths = {source: map_array(file).shape[1] for source, file in files.items()}
        self._widths["features"] = feature_width(graph, fitted)

    def write(self, out: Path, config: EmbedConfig, labelled_only: bool, is_scratch: bool) -> None:
        graph, width = self._graph, self._mixture.output_width(self._widths)
        stream = NodeStream(graph, config.batch_size, self._runtime, out, is_scratch)
        num_rows = graph.manifest.num_labelled if labelled_only else graph.num_nodes
        output_bytes = num_rows * width * FLOAT_TYPES[config.dtype].itemsize
        needed = self._mixture.disk_needed(self._widths, graph.num_nodes, output_bytes)
        stream.write(
            "Mixing", lambda: self._mixed(stream, width), width, config.dtype, needed, labelled_only
        )

    def _mixed(self, stream: NodeStream, width: int) -> Rows:
        channels = self._mixture.channels
        stages = {
            (source, hops): stage
            for source in sorted(self._mixture.sources)
            for hops, stage in self._hops_of(source, stream).items()
        }

        def parts(rows: slice, nodes: Tensor) -> list[Tensor]:
            return [stages[c.source, c.hops](rows, nodes).mul_(c.weight) for c in channels]

        def added(rows: slice, nodes: Tensor) -> Tensor:
            return normalize(torch.stack(parts(rows, nodes)).sum(0))

        def side_by_side(rows: slice, nodes: Tensor) -> Tensor:
            return torch.cat(parts(rows, nodes), dim=1)

        if self._mixture.is_sum:
            return added
        if width == sum(self._widths[channel.source] for channel in channels):
            return side_by_side
        fitted = self._fit_once("pca.", lambda: {"axes": self._axes(side_by_side, width)})
        axes = send(fitted["axes"], self._device)
        return lambda rows, nodes: affine(side_by_side(rows, nodes), axes)

    def _hops_of(self, source: str, stream: NodeStream) -> dict[int, Rows]:
        """The stage of each of a source's channels, by its number of hops."""
        wanted = {channel.hops for channel in self._mixture.channels if channel.source == source}
        stages = {0: self._feature_rows() if source == "features" else self._file_rows(source)}
        for hops in range(1, max(wanted) + 1):
            title, width = f"Spreading {source}, hop {hops}", self._widths[source]
            spread = stream.propagate(title, width, stages[hops - 1], is_kept=hops in wanted)
            stages[hops] = _unit_rows_of(spread)
        return stages

    def _file_rows(self, source: str) -> Rows:
        matrix = as_tensor(map_array(self._files[source]))
        return _unit_rows_of(
            lambda _, nodes: send_rows(matrix, nodes, self._device).to_dense().float()
        )

    def _feature_rows(self) -> Rows:
        graph = self._graph
        basis, stored = (
            FeatureBasis(graph.num_features, self._widths["features"]),
            feature_tensors(graph.features, graph.num_features),
        )

        def fit() -> Fitted:
            basis.fit(sample_features(graph), graph.schema.feature_groups())
            return dict(basis.state_dict())

        basis.load_state_dict(self._fit_once("features.", fit))
        basis.to(self._device)
        return lambda _, nodes: basis(send_rows(stored, nodes, self._device))

    def _fit_once(self, prefix: str, fit: Callable[[], Fitted]) -> Fitted:
        if not any(name.startswith(prefix) for name in self._fitted):
            self._fitted |= {
                prefix + name: value for name, value in self._runtime.lead(fit).items()
            }
        found = self._fitted.items()
        return {
            name.removeprefix(prefix): value for name, value in found if name.startswith(prefix)
        }

    def _axes(self, stage: Rows, width: int) -> Tensor:
        """The leading axes of the uncentred rows, which keep their inner products best."""
        sample = as_tensor(sample_nodes(self._graph.num_nodes, SAMPLE_NODES))
        gram = torch.zeros((), dtype=torch.float64)
        for nodes in sample.split(2048):
            x = stage(slice(0, self._graph.num_nodes), nodes)
            gram = gram + affine(x.T, x).cpu().double()
        axes: Tensor = torch.linalg.eigh(gram).eigenvectors.flip(1)[:, :width]
        # An axis's sign is arbitrary. Fixing it keeps another machine's result the same.
        signs = axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
        return (axes * signs).float().contiguous()


def _unit_rows_of(stage: Rows) -> Rows:
    return lambda rows, nodes: normalize(stage(rows, nodes))
