"""Streamed GConv embedding against PyG's layer-wise loop, which needs pyg-lib.

The stock side has the same weights and keeps everything in RAM. Ours reads and writes files.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GCNConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm

import signa_scale as signa
from benchmarks.common import heading, side_by_side
from benchmarks.dense import in_memory
from signa_scale.inference.embedder import Embedder
from signa_scale.nn.encoder import Encoder
from signa_scale.nn.model import Signa
from signa_scale.runtime.process import Runtime

# Nodes, edges, features and the model's width.
CASES = [(89_250, 450_000, 500, 1024), (500_000, 5_000_000, 128, 256)]


@torch.no_grad()
def layer_wise(encoder: Encoder, x: Tensor, loader: NeighborLoader) -> Tensor:
    """The loop of PyG's reddit.py example, with the whole graph's edge weights."""
    for linear, norm in zip(encoder.linears, encoder.norms, strict=True):
        conv = GCNConv(*linear.weight.shape, normalize=False)
        conv.load_state_dict({"lin.weight": linear.weight.T, "bias": linear.bias})
        outputs = []
        for batch in loader:
            h = conv(x[batch.n_id], batch.edge_index, batch.edge_weight)[: batch.batch_size]
            outputs.append(norm(torch.prelu(h, encoder.slope)))
        x = torch.cat(outputs)
    return x


def compare(nodes: int, edges: int, features: int, dim: int, folder: Path) -> None:
    graph = signa.generate(folder / "graph", nodes=nodes, edges=edges, features=features)
    config = signa.Config().updated(
        {"model.encoder": "gconv", "model.dim": dim, "features.scaling": "none"}
    )
    encoder, (x, edge_index) = Signa(features, config).encoder.eval(), in_memory(graph, config)
    edge_index, weight = gcn_norm(edge_index, num_nodes=nodes)
    data = Data(edge_index=edge_index, edge_weight=weight, num_nodes=nodes)
    loader, kept = NeighborLoader(data, [-1], batch_size=4096), {}
    embedder = Embedder(encoder, graph, config, Runtime.start("cpu"))
    contenders = {
        "ours": lambda: embedder.write(folder / "out.npy"),
        "stock": lambda: kept.update(h=layer_wise(encoder, x, loader)),
    }
    ours, stock = side_by_side(contenders, rounds=1, warm_up=0).values()
    gap = np.abs(np.load(folder / "out.npy") - kept["h"].numpy()).max()
    print(
        f"  {nodes:,} nodes, {edges:,} edges, {features} > {dim}: ours {ours:.1f} s, "
        f"stock {stock:.1f} s ({stock / ours:.1f}×); largest difference {gap:.0e}"
    )


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    heading("GConv embedding of a generated graph")
    for case in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            compare(*case, Path(scratch))
