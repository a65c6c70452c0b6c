"""A data set's preset over seeds, against the time and memory of the dense Table 9 run.

Both sides have the paper's embedding width and this CPU's default precision, and each runs in a
process of its own. Our time includes start-up and checkpoints. The dense time is extrapolated: its
fastest epoch times Table 9's count. It gets the allocator setting that suits each figure: freed
memory is kept for its time, and given back for its peak.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import signa_scale as signa
from benchmarks.common import at_width, heading, keep_freed_memory, timed
from benchmarks.dense import DenseStep, each_graph
from benchmarks.watch import watch
from signa_scale.config import load_config
from signa_scale.runtime.process import Runtime
from signa_scale.training.recipe import with_channels

DENSE_EPOCHS = 2
COLUMNS = {
    "validation": ("probe", "validation_micro_f1"),
    "micro-F1": ("probe", "micro_f1"),
    "untrained": ("untrained", "micro_f1"),
    "blended": ("blended", "micro_f1"),
    "with channels": ("channels", "micro_f1"),
    "NMI": ("clustering", "nmi"),
    "over k-means starts": ("clustering", "nmi_mean"),
    "±": ("clustering", "nmi_std"),
}


def scores_of(run: Path) -> list[float]:
    """`COLUMNS`, in percent. The default recipe's channels are reduced to the encoder's width."""
    scores = signa.evaluate(run, tasks=["probe", "blended", "clustering"])
    trained = signa.Run(run)
    channels = with_channels(trained.graph(), "features").embed.channels
    mixed = {"embed.channels": channels, "embed.width": trained.config.model.dim}
    scores["channels"] = signa.evaluate(run, settings=mixed, tasks=["probe"])["probe"]
    return [100 * scores[task][key] for task, key in COLUMNS.values()]


def dense_epoch(name: str, for_time: bool) -> float:
    if for_time:
        keep_freed_memory()
    paper = load_config(f"paper/{name}")
    graph, runtime = signa.import_graph(dataset=name), Runtime.start("cpu", "auto")
    step = DenseStep(each_graph(graph, paper, runtime.device), paper, runtime)
    return min(timed(step)[0] for _ in range(DENSE_EPOCHS))


def compare(name: str, seeds: list[int], folder: Path, with_dense: bool) -> None:
    heading(f"Time to accuracy, {name}")
    signa.import_graph(dataset=name)
    trainings, rows = [], []
    settings = at_width(load_config(name), load_config(f"paper/{name}").model.dim)
    for seed in seeds:
        run, chosen = folder / str(seed), settings | {"train.seed": seed, "train.device": "cpu"}
        flags = [f"--set={key}={value}" for key, value in chosen.items()]
        trainings.append(watch("-m", "signa_scale", "train", name, "-o", run, *flags))
        rows.append(scores_of(run))
        print(f"  seed {seed} {trainings[-1]}  {_labelled(rows[-1])}", flush=True)
    seconds = statistics.fmean(training.seconds for training in trainings)
    means = [statistics.fmean(column) for column in zip(*rows, strict=True)]
    print(f"  mean   {seconds:7.1f} s {'':9}  {_labelled(means)}")
    if not with_dense:
        return
    fast, lean = (watch("-m", __spec__.name, name, "--dense", aim) for aim in ("time", "memory"))
    epoch = min(float(fast.stdout), float(lean.stdout))
    epochs = load_config(f"paper/{name}").train.steps
    print(
        f"  dense  {epoch:.1f} s an epoch, extrapolated to {epoch * epochs:,.0f} s for {epochs:,}: "
        f"{epoch * epochs / seconds:.0f}× our time; {lean.peak / 1e9:.2f} GB: "
        f"{lean.peak / max(training.peak for training in trainings):.1f}× our memory"
    )


def _labelled(row: list[float]) -> str:
    return "  ".join(f"{title} {value:.2f}" for title, value in zip(COLUMNS, row, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", choices=["wikics", "photo", "computers", "cs", "physics"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--dense", choices=["time", "memory"], help="print an epoch's seconds")
    parser.add_argument("--no-dense", action="store_true", help="run our side only")
    arguments = parser.parse_args()
    if arguments.dense:
        print(dense_epoch(arguments.dataset, arguments.dense == "time"))
        return
    with tempfile.TemporaryDirectory() as folder:
        compare(arguments.dataset, arguments.seeds, Path(folder), not arguments.no_dense)


if __name__ == "__main__":
    main()
