"""An epoch of `paper/ppi`, one update on each training graph, against dense `GCNConv` in fp32."""

import argparse
import tempfile
from pathlib import Path

import signa_scale as signa
from benchmarks.common import heading, side_by_side, training_step
from benchmarks.dense import DenseStep, each_graph
from signa_scale.config import load_config
from signa_scale.runtime.process import Runtime


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    graph, config = signa.import_graph(dataset="ppi"), load_config("paper/ppi")
    runtimes = {
        runtime.precision: runtime
        for runtime in (Runtime.start("cpu", p) for p in ("fp32", "auto"))
    }
    graphs = each_graph(graph, config, runtimes["fp32"].device)
    with tempfile.TemporaryDirectory() as scratch:
        contenders = {"dense": DenseStep(graphs, config, runtimes["fp32"])}
        for name, runtime in runtimes.items():
            Path(scratch, name).mkdir()
            contenders[f"ours, {name}"] = training_step(graph, config, Path(scratch, name), runtime)
        # The graphs differ in size, so only whole epochs compare.
        seconds = side_by_side(contenders, rounds=1, warm_up=0, burst=len(graphs))
    heading("Mean step of paper/ppi")
    for name, taken in seconds.items():
        print(f"  {name:11} {taken:5.2f} s  {seconds['dense'] / taken:4.1f}×")


if __name__ == "__main__":
    main()
