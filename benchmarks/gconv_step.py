"""A GConv step on Flickr's whole graph against stock `NeighborLoader` and `GCNConv`.

The stock side needs pyg-lib. Features are random: they do not affect the time.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader

import signa_scale as signa
from benchmarks.common import cpu_runtimes, heading, side_by_side, training_step
from benchmarks.dense import StockLearner, in_memory
from signa_scale.config import load_config
from signa_scale.importing.builder import StoreOptions, build
from signa_scale.importing.source import GraphSource
from signa_scale.runtime.process import Runtime
from signa_scale.sampling.hops import CompactSampler
from signa_scale.sampling.topology import Topology
from signa_scale.store.adjacency import csr_edges
from signa_scale.tensors.batch import Batch

ANCHORS = 512
REPEATS = 100
SETTINGS = {
    "train.batch_size": ANCHORS,
    "train.inductive": False,
    "sampler.negatives": 2 * ANCHORS,
    "sampler.fanout": [10, 10],
}


def _seeds(ours: list[Batch]) -> list[Tensor]:
    return [batch.n_id[: batch.blocks[-1].num_rows].cpu().unique() for batch in ours]


def ready_batches(
    graph: signa.Graph, config: signa.Config, ours: list[Batch], device: torch.device
) -> Iterator[Data]:
    """Batches sampled beforehand and kept on the device. No loader can be faster than this."""
    topology, ready = Topology.of(graph.structure, torch.device("cpu")), []
    data, fanout = Data(*in_memory(graph, config)), config.sampler.fanout
    for seeds in _seeds(ours):
        sampler = CompactSampler(topology, fanout, seeds, torch.Generator())
        loader = NeighborLoader(
            data, fanout, seeds, batch_size=len(seeds), neighbor_sampler=sampler
        )
        ready.append(next(iter(loader)).to(device))
    return cycle(ready)


def loader_batches(
    graph: signa.Graph, config: signa.Config, ours: list[Batch], device: torch.device, workers: int
) -> Iterator[Data]:
    """Stock `NeighborLoader` batches on the very seeds that our sampler drew.

    As in PyG's examples, the features are on the device and only the edges stay on the host.
    """
    seeds = _seeds(ours)
    places = torch.arange(sum(map(len, seeds))).split([len(batch) for batch in seeds])
    x, edge_index = in_memory(graph, config)
    loader = NeighborLoader(
        Data(x.to(device), edge_index),
        list(config.sampler.fanout),
        input_nodes=torch.cat(seeds),
        batch_sampler=[batch.tolist() for batch in places] * REPEATS,
        num_workers=workers,
        filter_per_worker=False,
    )
    return iter(loader)


def stock_step(
    batches: Iterator[Data],
    num_features: int,
    config: signa.Config,
    runtime: Runtime,
    trim: bool = False,
) -> Callable[[], None]:
    """Steps with a plain contrastive loss."""
    learner, anchors = StockLearner(num_features, config, runtime), config.train.batch_size

    def step() -> None:
        batch = next(batches).to(runtime.device)
        hops = (batch.num_sampled_nodes, batch.num_sampled_edges) if trim else ()
        with learner.updating():
            unit = learner.unit_rows(batch.x, batch.edge_index, hops, num_rows=batch.batch_size)
            score = (unit[:anchors] @ unit.T + 1) / 2
            loss = -score.diagonal(anchors).log().mean() - (1.001 - score).log().mean()
            learner.scaler.scale(loss).backward()

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("adjacency", nargs="?", help="Flickr's adj_full.npz, to spare the download")
    path = parser.parse_args().adjacency
    edges = sparse.load_npz(path) if path else signa.import_graph(dataset="flickr").structure
    num_nodes, config = len(edges.indptr) - 1, load_config("paper/flickr").updated(SETTINGS)
    x = np.random.default_rng(0).standard_normal((num_nodes, 500), np.float32)
    source = GraphSource(num_nodes, csr_edges(edges.indptr, edges.indices), [x])
    with tempfile.TemporaryDirectory() as scratch:
        graph = build(source, Path(scratch, "graph"), StoreOptions())
        ours = training_step(graph, config, Path(scratch))
        batches = [ours() for _ in range(6)]
        num_seeds = batches[0].blocks[-1].num_rows
        heading(f"GConv step on Flickr's graph, about {num_seeds} seeds, fan-out 10,10")
        on_pyg_lib = config.updated({"sampler.backend": "pyg"})
        for runtime in cpu_runtimes():
            contenders = {
                "ours": training_step(graph, config, Path(scratch), runtime),
                "ours on pyg-lib": training_step(graph, on_pyg_lib, Path(scratch), runtime),
            }
            for name, trim in (("stock, trim_to_layer", True), ("stock", False)):
                loaded = loader_batches(graph, config, batches, runtime.device, workers=0)
                contenders[name] = stock_step(loaded, graph.num_features, config, runtime, trim)
            seconds = side_by_side(contenders, rounds=5)
            for name, taken in seconds.items():
                ratio = taken / seconds["ours"]
                print(f"  {runtime.precision} {name:21} {taken:6.3f} s  {ratio:5.1f}×")


if __name__ == "__main__":
    main()
