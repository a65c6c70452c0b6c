"""What `make gpu-check` measures.

Times are in seconds, with the warm-up apart. Both sides of a race use the card's default precision.
"""

import statistics
from dataclasses import asdict
from typing import Any

import torch
import torch_geometric.typing

import signa_scale as signa
from benchmarks.common import timed
from benchmarks.dense import DenseStep, each_graph
from benchmarks.gconv_step import loader_batches, ready_batches, stock_step
from benchmarks.gpu.bench import Bench
from benchmarks.mlp_step import necessary_operations
from signa_scale.runtime.devices import DTYPES, supports_triton
from signa_scale.runtime.process import Runtime

SEEDS = (0, 1, 2)
WORKER_COUNTS = (0, 4, 8, 12)


def _source(graph: signa.Graph) -> str:
    return graph.manifest.dataset or "generated stand-in"


def photo(bench: Bench) -> dict[str, Any]:
    """The preset against the dense Table 9 run, each from its start to its end."""
    graph, paper, runtime = bench.graph("photo"), bench.config("paper/photo"), bench.runtime
    graphs = each_graph(graph, paper, runtime.device)
    dense = {"warm_up": timed(DenseStep(graphs, paper, runtime))[0]}
    step = DenseStep(graphs, paper, runtime)
    dense["training"] = timed(lambda: [step() for _ in range(paper.train.steps)])[0]
    dense["micro_f1"] = bench.micro_f1(graph, step.embeddings())

    first = bench.train(graph, bench.config("photo"))
    runs = [bench.train(graph, bench.config("photo", {"train.seed": seed})) for seed in SEEDS]
    seconds = statistics.median(run.state().seconds for run in runs)
    eager = bench.train(graph, bench.config("photo", {"train.accelerate": "none"}))
    ours = {
        "warm_up": first.state().seconds - seconds,
        "training": seconds,
        "training without CUDA graphs": eager.state().seconds,
        "micro_f1": [bench.micro_f1(graph, signa.embed(run)) for run in runs],
    }
    speed_up = dense["training"] / seconds
    return {"graph": _source(graph), "dense": dense, "ours": ours, "speed_up": speed_up}


def precision(bench: Bench) -> dict[str, Any]:
    """Photo's score in each precision that the card has, over the same five splits."""
    graph, scores = bench.graph("photo"), {}
    for encoder in ("mlp", "gconv"):
        for name in dict.fromkeys(["fp32", "fp16", bench.runtime.precision]):
            config = bench.config("photo", {"model.encoder": encoder, "train.precision": name})
            embeddings = signa.embed(bench.train(graph, config))
            scores[f"{encoder}, {name}"] = bench.micro_f1(graph, embeddings, splits=5)
    return {"graph": _source(graph), "micro_f1": scores}


def flickr(bench: Bench) -> dict[str, Any]:
    """A GConv step against `GCNConv` on the same seeds. An epoch has as many steps on each side."""
    graph = bench.graph("flickr")
    results: dict[str, Any] = {"graph": _source(graph)}
    for anchors in (512, 2048):
        changes = {"train.batch_size": anchors, "sampler.negatives": 2 * anchors}
        config = bench.config("flickr", changes | {"train.inductive": False})
        results[f"{anchors} anchors"] = _against_stock_gconv(bench, graph, config)
    return results


def _against_stock_gconv(bench: Bench, graph: signa.Graph, config: signa.Config) -> dict[str, Any]:
    runtime, typing = bench.runtime, torch_geometric.typing
    batches = [step() for step in [bench.our_step(graph, config)] * 8]
    steps = {
        "ours": bench.our_step(graph, config),
        "ours without CUDA graphs": bench.our_step(
            graph, config.updated({"train.accelerate": "none"})
        ),
    }
    for name, trim in (("stock, free batches", False), ("stock, free batches, trimmed", True)):
        ready = ready_batches(graph, config, batches, runtime.device)
        steps[name] = stock_step(ready, graph.num_features, config, runtime, trim)
    for workers in WORKER_COUNTS if typing.WITH_PYG_LIB or typing.WITH_TORCH_SPARSE else ():
        loaded = loader_batches(graph, config, batches, runtime.device, workers)
        steps[f"stock, {workers} workers"] = stock_step(loaded, graph.num_features, config, runtime)
    # A burst is longer than the queue that a loader's workers fill while the others run.
    times = bench.race(steps, burst=64)
    for taken in times.values():
        taken["times_ours"] = taken["step"] / times["ours"]["step"]
    return times


def ppi(bench: Bench) -> dict[str, Any]:
    """`paper/ppi` from its start to its end. The dense time is that of a few epochs, scaled up."""
    graph = bench.graph("ppi")
    config = bench.config("paper/ppi", {"train.inductive": graph.manifest.inductive})
    graphs = each_graph(graph, config, bench.runtime.device)
    dense = bench.race({"dense": DenseStep(graphs, config, bench.runtime)}, 2 * len(graphs))[
        "dense"
    ]
    run = bench.train(graph, config)
    ours = {"steps": run.state().step, "training": run.state().seconds}
    dense["training, extrapolated"] = dense["step"] * ours["steps"]
    if graph.manifest.dataset:
        scores = signa.evaluate(run, tasks=["probe"])
        ours |= {name: scores[name]["micro_f1"] for name in ("probe", "untrained")}
    speed_up = dense["training, extrapolated"] / ours["training"]
    return {"graph": _source(graph), "dense": dense, "ours": ours, "speed_up": speed_up}


def large(bench: Bench) -> dict[str, Any]:
    """The MLP at the paper's widths, as a share of the card's matrix rate."""
    graph, runtime = bench.graph("large"), bench.runtime
    changes = {"features.binary": False, "features.scaling": "none", "sampler.negatives": 1024}
    config = bench.config("paper/photo", changes | {"train.batch_size": 16_384})

    class HostFeatures(Runtime):
        def home_for(self, num_bytes: int) -> torch.device:
            is_features = num_bytes == graph.features.nbytes
            return torch.device("cpu") if is_features else super().home_for(num_bytes)

    side = 64 if bench.is_tiny else 8192
    square = torch.randn(side, side, device=runtime.device, dtype=DTYPES[runtime.precision])
    steps = {"matrix": lambda: square @ square}
    for how in ["none", "cuda_graphs", *["compile"] * supports_triton(runtime.device)]:
        accelerated = config.updated({"train.accelerate": how})
        steps[how] = bench.our_step(graph, accelerated)
        if how != "none":
            on_host = HostFeatures(**asdict(runtime))
            steps[f"{how}, host features"] = bench.our_step(graph, accelerated, on_host)
    times = bench.race(steps, burst=50)
    rate = 2 * side**3 / times.pop("matrix")["step"]
    operations = necessary_operations(steps["none"](), config.model, graph.num_features)
    for taken in times.values():
        taken["share_of_matrix_rate"] = operations / taken["step"] / rate
    return {"nodes": graph.num_nodes, "matrix_tflops": rate / 1e12, **times}


MEASUREMENTS = {measure.__name__: measure for measure in (photo, precision, ppi, flickr, large)}
