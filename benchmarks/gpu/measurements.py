"""What `make gpu-check` measures. Each time is in seconds, with its warm-up apart."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
import torch_geometric.typing

import signa_scale as signa
from benchmarks.common import side_by_side, training_step
from benchmarks.dense import dense_step, each_graph
from benchmarks.gconv_step import loader_batches, replayed_batches, stock_step
from benchmarks.mlp_step import necessary_operations
from signa_scale.config import load_config
from signa_scale.devices import DTYPES
from signa_scale.runtime import Runtime

# Nodes, edges and features. PPI's are those of one of its graphs.
STAND_INS = {
    "photo": (7_650, 119_000, 745),
    "flickr": (89_250, 450_000, 500),
    "ppi": (2_245, 31_000, 50),
    "large": (10_000_000, 50_000_000, 128),
}
TINY_GRAPH = (300, 1500, 12)
TINY_SETTINGS = {
    "model.dim": 16,
    "model.projector_hidden": 8,
    "train.batch_size": 64,
    "sampler.negatives": 128,
}


@dataclass(frozen=True)
class Bench:
    runtime: Runtime
    folder: Path
    is_tiny: bool

    def graph(self, name: str) -> signa.Graph:
        raw = os.environ.get("SIGNA_RAW")
        if raw and Path(raw, name).is_dir() and not self.is_tiny:
            return signa.import_graph(dataset=name)
        nodes, edges, features = TINY_GRAPH if self.is_tiny else STAND_INS[name]
        return signa.generate(self.folder / name, nodes=nodes, edges=edges, features=features)

    def config(self, preset: str, changes: dict[str, Any] | None = None) -> signa.Config:
        config = load_config(preset).updated({"train.device": str(self.runtime.device)})
        config = config.updated(changes or {})
        return config.updated(TINY_SETTINGS | {"train.steps": 4}) if self.is_tiny else config

    def our_step(
        self, graph: signa.Graph, config: signa.Config, runtime: Runtime | None = None
    ) -> Callable[[], Any]:
        scratch = Path(tempfile.mkdtemp(dir=self.folder))
        return training_step(graph, config, scratch, runtime or self.runtime)

    def race(self, steps: dict[str, Callable[[], Any]], burst: int) -> dict[str, dict[str, float]]:
        burst = 2 if self.is_tiny else burst
        warm_up = side_by_side(steps, rounds=1, warm_up=0, burst=burst)
        seconds = side_by_side(steps, rounds=3, warm_up=0, burst=burst)
        return {name: {"warm_up": warm_up[name] * burst, "step": seconds[name]} for name in steps}


def _source(graph: signa.Graph) -> str:
    return graph.manifest.dataset or "generated stand-in"


def photo(bench: Bench) -> dict[str, Any]:
    """The preset from start to end in each precision, against the dense Table 9 run."""
    graph, paper, device = bench.graph("photo"), bench.config("paper/photo"), bench.runtime.device
    dense = bench.race({"dense": dense_step(each_graph(graph, paper, device), paper)}, 10)["dense"]
    dense_seconds, runs = dense["step"] * paper.train.steps, {}
    variants = {
        name: {"train.precision": name} for name in ("fp32", "fp16", bench.runtime.precision)
    }
    variants["cuda_graphs"] = {"train.accelerate": "cuda_graphs"}
    for name, changes in variants.items():
        run = signa.train(graph, bench.folder / f"run-{name}", bench.config("photo", changes))
        runs[name] = {
            "training": run.state().seconds,
            "speed_up": dense_seconds / run.state().seconds,
        }
        if graph.manifest.dataset:
            runs[name]["micro_f1"] = signa.evaluate(run, tasks=["probe"])["probe"]["micro_f1"]
    return {"graph": _source(graph), "dense": dense | {"training": dense_seconds}, "ours": runs}


def flickr(bench: Bench) -> dict[str, Any]:
    """A GConv step against `GCNConv` on the same seeds. An epoch has as many steps on each side."""
    graph, device = bench.graph("flickr"), bench.runtime.device
    changes = {"train.inductive": False, "train.batch_size": 2048, "sampler.negatives": 4096}
    config = bench.config("paper/flickr", changes | {"sampler.fanout": 10})
    steps = {"ours": bench.our_step(graph, config)}
    batches = [steps["ours"]() for _ in range(8)]
    sources = {"stock, on our sampler's batches": replayed_batches(batches)}
    if torch_geometric.typing.WITH_PYG_LIB:
        sources = {
            f"stock, {workers} workers": loader_batches(graph, config, batches, workers)
            for workers in (0, 4, 8)
        }
    for name, source in sources.items():
        steps[name] = stock_step(source, graph.num_features, config, device)
    times = bench.race(steps, 16)
    speed_up = min(times[name]["step"] for name in sources) / times["ours"]["step"]
    return {"graph": _source(graph), **times, "speed_up": speed_up}


def ppi(bench: Bench) -> dict[str, Any]:
    """Epochs of `paper/ppi`. Its score needs the whole run."""
    graph = bench.graph("ppi")
    config = bench.config("paper/ppi", {"train.inductive": graph.manifest.inductive})
    dense = dense_step(each_graph(graph, config, bench.runtime.device), config)
    times = bench.race({"ours": bench.our_step(graph, config), "dense": dense}, 20)
    return {
        "graph": _source(graph),
        **times,
        "speed_up": times["dense"]["step"] / times["ours"]["step"],
    }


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
    for how in ("none", "cuda_graphs", "compile"):
        steps[how] = bench.our_step(graph, config.updated({"train.accelerate": how}))
    steps["host features"] = bench.our_step(graph, config, HostFeatures(**asdict(runtime)))
    times = bench.race(steps, 50)
    rate = 2 * side**3 / times.pop("matrix")["step"]
    operations = necessary_operations(steps["none"](), config.model, graph.num_features)
    for taken in times.values():
        taken["share_of_matrix_rate"] = operations / taken["step"] / rate
    return {"nodes": graph.num_nodes, "matrix_tflops": rate / 1e12, **times}


MEASUREMENTS = {measure.__name__: measure for measure in (photo, ppi, flickr, large)}
