"""The leading eigenvectors of a graph's normalised adjacency, which say where each node lies in it.

They are found by Chebyshev-filtered subspace iteration. That needs only products with the adjacency
and small Gram matrices, so it streams as embedding does.
"""

import dataclasses
import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from signa_scale.disk.atomic import atomic
from signa_scale.disk.chunks import Array
from signa_scale.disk.npy import map_array, write_array
from signa_scale.inference.node_tables import Rows
from signa_scale.inference.streaming import Messages, NodeStream
from signa_scale.runtime.process import Runtime
from signa_scale.runtime.transfer import send
from signa_scale.store.adjacency import Structure
from signa_scale.store.graph import Graph
from signa_scale.store.spectrum import Spectrum
from signa_scale.store.structure import write_training_subgraph
from signa_scale.tensors.permutation import derive_seed
from signa_scale.tensors.products import affine
from signa_scale.tensors.rows import as_tensor

MAX_WIDTH = 128
NODES_PER_VECTOR = 16
# The degree of each round's filter. The first is low, because it knows nothing of the spectrum yet.
FILTER_DEGREES = (5, 10, 10)
# A refresh starts near the answer, and more passes would only move stored vectors further.
REFRESHING_DEGREE = 1
# This share of the mean degree is added to each node's. It lowers the eigenvalues of small
# components, which would otherwise take the place of the large one's (Zhang and Rohe, 2018).
REGULARISATION = 0.1
# A vector's weight grows from this floor with its eigenvalue, so the coarse structure counts most.
WEIGHT_FLOOR = 0.02
# How many hops from a known node a new one may be, and still get a position.
EXTENSION_HOPS = 3
# Fixed, so that the result does not depend on embed.batch_size.
CHUNK_NODES = 4096


def spectrum_width(num_nodes: int) -> int:
    """As many vectors as nodes would only say which node is which."""
    return min(max(num_nodes // NODES_PER_VECTOR, 4), MAX_WIDTH, num_nodes)


def _added_degree(graph: Graph) -> float:
    return REGULARISATION * 2 * graph.num_edges / graph.num_nodes


def _disk_needed(graph: Graph, width: int) -> int:
    """Three fp32 tables: the vectors, the next ones, and sums if the memory is short."""
    return 3 * 4 * graph.num_nodes * width


def write_spectrum(graph: Graph, runtime: Runtime, out: Spectrum) -> None:
    stream, width = (
        NodeStream(graph, CHUNK_NODES, runtime, out.file),
        spectrum_width(graph.num_nodes),
    )

    def vectors() -> Rows:
        rows, values = _Iteration(stream, graph, runtime, width).from_nothing()
        runtime.lead(lambda: _write_values(out.values_file, values.numpy()))
        return rows

    stream.write("Spectrum", vectors, width, "fp32", _disk_needed(graph, width))


def write_inductive_spectrum(graph: Graph, runtime: Runtime, out: Spectrum, folder: Path) -> None:
    """The spectrum of the training nodes' subgraph. The other nodes are placed as new ones are."""
    runtime.lead(lambda: write_training_subgraph(graph, folder))
    structure = Structure.open(folder, graph.manifest.weighted)
    within = Spectrum.within(folder)
    sizes = {"num_nodes": structure.num_nodes, "num_edges": len(structure.indices) // 2}
    manifest = graph.manifest.model_copy(update=sizes)
    write_spectrum(
        dataclasses.replace(graph, structure=structure, manifest=manifest), runtime, within
    )
    carry_spectrum(within, map_array(folder / "places.npy"), graph, runtime, out)


def carry_spectrum(
    known: Spectrum,
    known_rows: Array,
    graph: Graph,
    runtime: Runtime,
    out: Spectrum,
    scratch: Path | None = None,
) -> None:
    """A spectrum for a changed graph in the space of `known`, as `extend_spectrum` gives it.

    With a `scratch` folder to work in, the known nodes also move to where their edges now put them.
    """
    values = map_array(known.values_file)
    runtime.lead(lambda: _write_values(out.values_file, values))
    placed = out.file if scratch is None else scratch / "placed.npy"
    extend_spectrum(known, known_rows, graph, runtime, placed)
    if scratch is not None:
        stream, width = NodeStream(graph, CHUNK_NODES, runtime, out.file), len(values)

        def updated() -> Rows:
            iteration = _Iteration(stream, graph, runtime, width)
            return iteration.from_near(as_tensor(map_array(placed)), float(values[-1]))

        stream.write("Spectrum", updated, width, "fp32", _disk_needed(graph, width))


def _write_values(path: Path, values: Array) -> None:
    with atomic(path) as partial:
        write_array(partial, values, np.float32)


class _Iteration:
    """The block of vectors X is kept as a table of messages: each row times its node's factor."""

    def __init__(self, stream: NodeStream, graph: Graph, runtime: Runtime, width: int) -> None:
        self._stream, self._runtime, self._width = stream, runtime, width
        self._num_nodes, self._added_degree = graph.num_nodes, _added_degree(graph)
        self._messages: Messages | None = None
        self._passes = self._all_passes = 0

    def from_nothing(self) -> tuple[Rows, Tensor]:
        """The weighted eigenvectors, and their eigenvalues."""
        self._all_passes = sum(FILTER_DEGREES) + 1
        self._keep(self._random_start)
        lowest, rotation = 0.0, None
        for degree in FILTER_DEGREES:
            self._filter(degree, lowest, rotation)
            values, rotation = self._rayleigh_ritz()
            lowest = float(values[-1])
        assert rotation is not None
        weights = (values - lowest + WEIGHT_FLOOR).sqrt() * math.sqrt(self._num_nodes)
        weighted = rotation * send(weights, self._runtime.device)
        return lambda rows, nodes: affine(self._vectors(rows, nodes), weighted), values

    def from_near(self, start: Tensor, lowest: float) -> Rows:
        """The closest vectors to `start` in the span that filtering it gives."""

        def start_rows(rows: slice, _: Tensor) -> Tensor:
            return send(start[rows], self._runtime.device)

        def gram_matrices(rows: slice, nodes: Tensor) -> Tensor:
            x = self._vectors(rows, nodes)
            return torch.stack([affine(x.T, x), affine(x.T, start_rows(rows, nodes))])

        self._all_passes = REFRESHING_DEGREE + 1
        self._keep(start_rows)
        self._filter(REFRESHING_DEGREE, lowest, None)
        gram, products = self._stream.tables.total(
            "Spectrum", (2, self._width, self._width), gram_matrices
        )
        solution = self._runtime.lead(lambda: torch.linalg.pinv(gram, 1e-7, True) @ products)
        nearest = send(solution.float().contiguous(), self._runtime.device)
        return lambda rows, nodes: affine(self._vectors(rows, nodes), nearest)

    def _filter(self, degree: int, lowest: float, rotation: Tensor | None) -> None:
        """Its polynomial is small from -1 to the lowest wanted eigenvalue, and steep above."""
        for turn in range(degree):
            root = (lowest - 1) / 2 + (lowest + 1) / 2 * math.cos(math.pi * (turn + 0.5) / degree)
            self._keep(self._shifted_product(root, rotation if turn == 0 else None))

    def _factor(self, nodes: Tensor) -> Tensor:
        return self._stream.factor(nodes, self._added_degree)

    def _keep(self, vectors: Rows) -> None:
        self._passes += 1
        title = f"Spectrum, pass {self._passes} of {self._all_passes}"

        def weighted(rows: slice, nodes: Tensor) -> Tensor:
            return vectors(rows, nodes) * self._factor(nodes)

        self._messages = self._stream.messages(title, self._width, weighted, self._messages)

    def _random_start(self, rows: slice, nodes: Tensor) -> Tensor:
        """A node without edges has no position, so its row is zero and stays so."""
        generator = torch.Generator().manual_seed(derive_seed("spectrum", rows.start))
        start = torch.randn(len(nodes), self._width, generator=generator)
        return send(start * (self._stream.degree(nodes) > 0)[:, None], self._runtime.device)

    def _vectors(self, _: slice, nodes: Tensor) -> Tensor:
        assert self._messages is not None
        return self._stream.own(self._messages, nodes).div_(self._factor(nodes))

    def _product(self, _: slice, nodes: Tensor) -> Tensor:
        assert self._messages is not None
        return self._stream.sums(self._messages, nodes).mul_(self._factor(nodes))

    def _shifted_product(self, root: float, rotation: Tensor | None) -> Rows:
        def product(rows: slice, nodes: Tensor) -> Tensor:
            shifted = self._product(rows, nodes).sub_(self._vectors(rows, nodes), alpha=root)
            return shifted if rotation is None else affine(shifted, rotation)

        return product

    def _rayleigh_ritz(self) -> tuple[Tensor, Tensor]:
        """The eigenvalues in X's span, largest first, and the map from X to their vectors."""

        def gram_matrices(rows: slice, nodes: Tensor) -> Tensor:
            x = self._vectors(rows, nodes)
            return torch.stack([affine(x.T, x), affine(x.T, self._product(rows, nodes))])

        gram, action = self._stream.tables.total(
            "Spectrum", (2, self._width, self._width), gram_matrices
        )

        def solve() -> tuple[Tensor, Tensor]:
            sizes, axes = torch.linalg.eigh(gram)
            # A direction that is lost in rounding, as on a graph with few edges, is set to zero.
            is_real = sizes > 1e-7 * sizes[-1]
            whitening = axes * torch.where(is_real, sizes.rsqrt(), 0)
            values, turn = torch.linalg.eigh(whitening.T @ action @ whitening)
            return values.flip(0).float(), (whitening @ turn).flip(1).float().contiguous()

        values, rotation = self._runtime.lead(solve)
        return values, send(rotation, self._runtime.device)


def extend_spectrum(
    known: Spectrum, known_rows: Array, graph: Graph, runtime: Runtime, out: Path
) -> None:
    """The rows for a new graph, in the space of the `known` ones.

    `known_rows` has each node's row there, or -1 for a new node. A new node's row follows from its
    neighbours' by the eigenvalue equation (Nyström's method), and is zero if it has none.
    """
    vectors, device = as_tensor(map_array(known.file)), runtime.device
    # Dividing by an eigenvalue near zero would only magnify noise.
    values = send(as_tensor(map_array(known.values_file)).clamp(min=0.5), device)
    stream, width = NodeStream(graph, CHUNK_NODES, runtime, out), vectors.shape[1]

    def stored(rows: slice, _: Tensor) -> Tensor:
        places = as_tensor(known_rows[rows]).long()
        return send(vectors[places.clamp(min=0)] * (places >= 0)[:, None], device)

    def one_hop_further(rows_so_far: Rows) -> Rows:
        sums = stream.propagate("Placing new nodes", width, rows_so_far)

        def extended(rows: slice, nodes: Tensor) -> Tensor:
            is_known = send(as_tensor(known_rows[rows] >= 0)[:, None], device)
            return torch.where(is_known, stored(rows, nodes), sums(rows, nodes) / values)

        return extended

    def every_hop() -> Rows:
        rows: Rows = stored
        for _ in range(EXTENSION_HOPS):
            rows = one_hop_further(rows)
        return rows

    stream.write("Placing new nodes", every_hop, width, "fp32", _disk_needed(graph, width))
