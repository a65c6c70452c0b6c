"""An MLP step of the Photo preset against the machine's matrix rate in the same precision."""

import statistics
import tempfile
from itertools import pairwise
from pathlib import Path

import torch
from torch.nn import functional

import signa_scale as signa
from benchmarks.common import heading, side_by_side, training_step
from signa_scale.config import ModelConfig, load_config
from signa_scale.runtime.devices import DTYPES
from signa_scale.runtime.process import Runtime
from signa_scale.tensors.batch import Batch
from signa_scale.tensors.elementwise import dropout, prelu
from signa_scale.tensors.products import affine

SIDE = 2048


def necessary_operations(batch: Batch, model: ModelConfig, num_features: int) -> int:
    """Matrix products only: one forward and two backward each, but no gradient for the input."""
    widths = [num_features, model.hidden, *model.projector_widths]
    weights = [before * after for before, after in pairwise(widths)]
    layers = len(batch.n_id) * (3 * sum(weights) - weights[0])
    pairs = len(batch.pairs.anchor_rows) * len(batch.pairs.member_weight)
    return 2 * (layers + 3 * pairs * widths[-1])


def step_against_matrix_rate() -> None:
    graph, config = signa.import_graph(dataset="photo"), load_config("photo")
    square, counts = torch.randn(SIDE, SIDE), []
    precision = Runtime.start("cpu", "auto").precision
    half = square.to(DTYPES[precision])
    with tempfile.TemporaryDirectory() as scratch:
        step = training_step(graph, config, Path(scratch))
        contenders = {
            "step": lambda: counts.append(
                necessary_operations(step(), config.model, graph.num_features)
            ),
            f"oneDNN, {precision}": lambda: affine(half, half),
        }
        seconds = side_by_side(contenders, rounds=9, warm_up=3, burst=10)
    step_seconds = seconds.pop("step")
    rate = statistics.fmean(counts) / step_seconds
    heading("MLP step, Photo preset")
    print(
        f"  whole step  {1e3 * step_seconds:.1f} ms, {rate / 1e9:.0f} GFLOP/s of necessary products"
    )
    for name, taken in seconds.items():
        peak = 2 * SIDE**3 / taken
        print(f"  {name:14} {peak / 1e9:.0f} GFLOP/s at side {SIDE}: the step is {rate / peak:.0%}")


def elementwise_kernels() -> None:
    x, slope = torch.randn(SIDE, SIDE, requires_grad=True), torch.ones(1, requires_grad=True)
    kernels = {
        "LayerNorm": lambda: functional.layer_norm(x, (SIDE,)),
        "stock dropout": lambda: functional.dropout(x, 0.4),
        "our dropout": lambda: dropout(x, 0.4, None),
        "stock PReLU": lambda: functional.prelu(x, slope),
        "our PReLU": lambda: prelu(x, slope),
    }
    both_ways = {
        name: lambda kernel=kernel: torch.autograd.grad(kernel(), [x, slope], x, allow_unused=True)
        for name, kernel in kernels.items()
    }
    heading("Forward and backward on 4M values")
    for name, taken in side_by_side(both_ways, rounds=9, burst=3).items():
        print(f"  {name:14} {1e3 * taken:.1f} ms")


if __name__ == "__main__":
    step_against_matrix_rate()
    elementwise_kernels()
