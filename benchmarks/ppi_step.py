"""An epoch of `paper/ppi`, one update on each training graph, against dense `GCNConv`."""

import argparse
import tempfile
from pathlib import Path

import signa_scale as signa
from benchmarks.common import cpu_runtimes, heading, side_by_side, training_step
from benchmarks.dense import DenseStep, each_graph
from signa_scale.config import load_config


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    graph, config = signa.import_graph(dataset="ppi"), load_config("paper/ppi")
    heading("Mean step of paper/ppi")
    for runtime in cpu_runtimes():
        graphs = each_graph(graph, config, runtime.device)
        with tempfile.TemporaryDirectory() as scratch:
            contenders = {
                "ours": training_step(graph, config, Path(scratch), runtime),
                "dense": DenseStep(graphs, config, runtime),
            }
            # The graphs differ in size, so only whole epochs compare.
            ours, dense = side_by_side(contenders, rounds=1, warm_up=0, burst=len(graphs)).values()
        print(
            f"  {runtime.precision}: ours {ours:.2f} s, dense {dense:.2f} s ({dense / ours:.1f}×)"
        )


if __name__ == "__main__":
    main()
