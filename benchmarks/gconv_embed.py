"""Streamed GConv embedding against `GCNConv` on the whole graph, both in fp32.

The stock side has the same weights and keeps everything in RAM. Ours reads and writes files.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch_geometric.nn import GCNConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor

import signa_scale as signa
from benchmarks.common import heading, side_by_side
from benchmarks.dense import in_memory
from signa_scale.inference.embedder import Embedder
from signa_scale.nn.encoder import Encoder
from signa_scale.nn.model import Signa
from signa_scale.runtime.process import Runtime

# Nodes, edges, features and the model's width.
CASES = [(89_250, 450_000, 500, 1024), (500_000, 5_000_000, 128, 256)]


# Given an `edge_index`, GCNConv holds a row for each edge. Past this many values that cannot fit.
MAX_GATHERED_VALUES = 2_500_000_000


@torch.no_grad()
def whole_graph(encoder: Encoder, x: Tensor, edges: Tensor, weight: Tensor | None) -> Tensor:
    """The edges are normalised beforehand, which is not timed."""
    for linear, norm in zip(encoder.linears, encoder.norms, strict=True):
        conv = GCNConv(*linear.weight.shape, normalize=False)
        conv.load_state_dict({"lin.weight": linear.weight.T, "bias": linear.bias})
        x = norm(torch.prelu(conv(x, edges, weight), encoder.slope))
    return x


def compare(nodes: int, edges: int, features: int, dim: int, folder: Path) -> None:
    graph = signa.generate(folder / "graph", nodes=nodes, edges=edges, features=features)
    config = signa.Config().updated(
        {"model.encoder": "gconv", "model.dim": dim, "features.scaling": "none"}
    )
    encoder, (x, edge_index) = Signa(features, config).encoder.eval(), in_memory(graph, config)
    edge_index, weight = gcn_norm(edge_index, num_nodes=nodes)
    adjacency = to_torch_csr_tensor(edge_index, weight, nodes)
    embedder = Embedder(encoder, graph, config, Runtime.start("cpu"))
    contenders = {
        "ours": lambda: embedder.write(folder / "out.npy"),
        "GCNConv, CSR matrix": lambda: whole_graph(encoder, x, adjacency, None),
    }
    if len(weight) * dim <= MAX_GATHERED_VALUES:
        contenders["GCNConv, edge_index"] = lambda: whole_graph(encoder, x, edge_index, weight)
    seconds = side_by_side(contenders, rounds=3, warm_up=0)
    gap = np.abs(np.load(folder / "out.npy") - whole_graph(encoder, x, adjacency, None).numpy())
    print(f"  {nodes:,} nodes, {edges:,} edges, {features} > {dim}; largest gap {gap.max():.0e}")
    for name, taken in seconds.items():
        print(f"    {name:20} {taken:5.1f} s  {taken / seconds['ours']:4.1f}×")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    heading("GConv embedding of a generated graph")
    for case in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            compare(*case, Path(scratch))
