"""A GConv step on Flickr's whole graph against stock `NeighborLoader` and `GCNConv`.

The stock side needs pyg-lib. Features are random: they do not affect the time.
"""

import argparse
import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from torch.nn import functional
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader

import signa_scale as signa
from benchmarks.common import heading, side_by_side, training_step
from benchmarks.dense import StockSigna, in_memory
from signa_scale.config import load_config
from signa_scale.graph import csr_edges
from signa_scale.importing.builder import StoreOptions, build
from signa_scale.importing.source import GraphSource

ANCHORS = 512
SETTINGS = {
    "train.batch_size": ANCHORS,
    "train.inductive": False,
    "sampler.negatives": 2 * ANCHORS,
    "sampler.fanout": [10, 10],
}


def stock_step(
    data: Data, config: signa.Config, seeds: list[torch.Tensor], trim: bool
) -> Callable[[], None]:
    """Steps on the very seeds that our sampler drew, with a plain contrastive loss."""
    model = StockSigna(data.num_features, config.model)
    optimizer = torch.optim.Adam(model.parameters(), config.train.lr)
    places = torch.arange(sum(map(len, seeds))).split([len(batch) for batch in seeds])
    loader = NeighborLoader(
        data, list(config.sampler.fanout), input_nodes=torch.cat(seeds), batch_sampler=places
    )
    batches = itertools.chain.from_iterable(itertools.repeat(loader))

    def step() -> None:
        batch = next(batches)
        hops = (batch.num_sampled_nodes, batch.num_sampled_edges) if trim else ()
        h = model.encode(batch.x, batch.edge_index, hops)[: batch.batch_size]
        unit = functional.normalize(model.projector(h))
        score = (unit[:ANCHORS] @ unit.T + 1) / 2
        loss = -score.diagonal(ANCHORS).log().mean() - (1.001 - score).log().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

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
        seeds = [b.n_id[: b.blocks[-1].num_rows] for b in (ours() for _ in range(6))]
        data = Data(*in_memory(graph, config))
        on_pyg_lib = config.updated({"sampler.backend": "pyg"})
        contenders = {
            "ours": training_step(graph, config, Path(scratch)),
            "ours on pyg-lib": training_step(graph, on_pyg_lib, Path(scratch)),
            "stock": stock_step(data, config, seeds, trim=False),
            "stock, trim_to_layer": stock_step(data, config, seeds, trim=True),
        }
        seconds = side_by_side(contenders, rounds=5)
    heading(f"GConv step on Flickr's graph, about {len(seeds[0])} seeds, fan-out 10,10")
    for name, taken in seconds.items():
        print(f"  {name:21} {taken:6.3f} s  {taken / seconds['ours']:5.1f}×")


if __name__ == "__main__":
    main()
