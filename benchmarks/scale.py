"""The whole pipeline on a generated graph under `ulimit -d` of 3 GB. Needs 70 GB of disk."""

import argparse
import json
import os
import statistics
import tempfile
from pathlib import Path

import signa_scale as signa
from benchmarks.common import heading, side_by_side, training_step
from benchmarks.watch import Watched, watch
from signa_scale.training.settings import choose_config

SMALL = 100_000
MODEL = {"model.dim": 128, "model.projector_out": 128}
# The generated features are standard already; fitting a scale would warm the page cache.
ENCODER_ALONE = MODEL | {"features.scaling": "none"}
# At 10M nodes, 20,000 steps are a little over an epoch.
RECIPES = {
    "default": {},
    "mlp": ENCODER_ALONE | {"model.encoder": "mlp", "train.steps": 20_000},
    "gconv": ENCODER_ALONE | {"model.encoder": "gconv", "train.steps": 3_000},
}


def verb(*arguments: object) -> Watched:
    return watch("-m", "signa_scale", *arguments, data_limit=3 * 10**9)


def drop_page_cache(folder: Path) -> None:
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def pipeline(graph: Path, run: Path, recipe: str) -> None:
    drop_page_cache(graph)
    training = verb(
        "train", graph, "-o", run, *(f"--set={k}={v}" for k, v in RECIPES[recipe].items())
    )
    print(f"  {recipe} train {signa.info(run)['step']:6,} steps {training}")
    seconds = [json.loads(line)["seconds"] for line in (run / "metrics.jsonl").open()]
    cold = ", ".join(f"{1e3 * seconds[n - 1] / n:.0f} ms over {n}" for n in (1, 10, 100, 1000))
    print(f"    mean step from a cold page cache: {cold}")
    fifth = len(training.samples) // 5
    for start in range(0, 5 * fifth, fifth):
        memory, files = map(statistics.median, zip(*training.samples[start:][:fifth], strict=True))
        print(
            f"    fifth {start // fifth + 1} of the run: {memory / 1e6:.0f} MB, {files:.0f} files"
        )
    print(f"  {recipe} embed              {verb('embed', run)}")
    evaluation = verb("evaluate", run, "--json")
    scores = [
        100 * json.loads(evaluation.stdout)[key]["micro_f1"] for key in ("probe", "untrained")
    ]
    print(f"  {recipe} evaluate           {evaluation}  {scores[0]:.1f}, untrained {scores[1]:.1f}")
    (run / "embeddings.npy").unlink()


def step_times(graphs: list[Path], settings: dict[str, object], scratch: Path) -> None:
    """On the small graph a batch's neighbourhoods overlap, so GConv has fewer rows to read."""
    steps, rows = {}, []
    for graph in map(signa.Graph.open, graphs):
        steps[graph.path.name] = training_step(
            graph, choose_config(graph, None, settings, None), scratch
        )
        rows.append(len(steps[graph.path.name]().n_id))
    small, large = side_by_side(steps, rounds=15, warm_up=4, burst=10).values()
    times = f"{1e3 * small:.1f} ms and {1e3 * large:.1f} ms ({large / small:.2f}×)"
    print(f"  warm step, {settings}: {times}, on {rows[0]:,} and {rows[1]:,} rows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100 * SMALL)
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    arguments = parser.parse_args()
    nodes = arguments.nodes
    heading(f"{nodes:,} nodes, ten edges a node, 128 features; peak RssAnon + RssShmem")
    with tempfile.TemporaryDirectory(dir=".") as name:
        folder, sizes = Path(name), sorted({SMALL, nodes // 10, nodes})
        for size in sizes:
            made = verb("generate", "-o", folder / str(size), "--nodes", size, "--edges", 10 * size)
            stored = signa.info(folder / str(size))["bytes"] / 1e9
            print(f"  generate {size:10,} nodes {made}  store {stored:.2f} GB")
        for recipe in arguments.recipes:
            pipeline(folder / str(nodes), folder / recipe, recipe)
        for settings in (
            {"model.encoder": "mlp"},
            {"model.encoder": "gconv"},
            {"sampler.fanout": 10},
        ):
            step_times([folder / str(SMALL), folder / str(nodes)], settings, folder)


if __name__ == "__main__":
    main()
