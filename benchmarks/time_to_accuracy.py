"""A data set's preset, trained and probed, against the time of the dense Table 9 run."""

import argparse
import tempfile
import time

import signa_scale as signa
from benchmarks.common import heading, side_by_side
from benchmarks.dense import dense_step, in_memory
from signa_scale.config import load_config


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", choices=["wikics", "photo", "computers", "cs", "physics"])
    name = parser.parse_args().dataset
    graph, paper = signa.import_graph(dataset=name), load_config(f"paper/{name}")
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        run = signa.train(graph, folder, settings={"train.device": "cpu"})
        ours = time.perf_counter() - started
        scores = signa.evaluate(run)
    epoch = side_by_side({"dense": dense_step(*in_memory(graph, paper), paper)}, rounds=3)["dense"]
    dense = epoch * paper.train.steps
    heading(f"Time to accuracy, {name}")
    print(f"  dense  {epoch:.2f} s an epoch, so {dense:,.0f} s for {paper.train.steps:,}")
    print(f"  ours   {ours:.1f} s with set-up and checkpoints: 1/{dense / ours:.0f} of that")
    for key in ("probe", "untrained"):
        mean, spread = (100 * scores[key][field] for field in ("micro_f1", "micro_f1_std"))
        print(
            f"  {key:10} {mean:.2f} ± {spread:.2f} micro-F1 over {scores[key]['num_splits']} splits"
        )


if __name__ == "__main__":
    main()
