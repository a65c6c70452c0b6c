"""The dense Table 9 run from its start to its end, in this CPU's default precision, and its scores.

It takes hours, so it keeps a checkpoint in a folder, and resumes. Only the epochs are timed.
"""

import argparse
from pathlib import Path

import torch

import signa_scale as signa
from benchmarks.common import heading, keep_freed_memory, timed
from benchmarks.dense import DenseStep, each_graph
from signa_scale.config import load_config
from signa_scale.disk.atomic import atomic
from signa_scale.evaluation.probe import Probe
from signa_scale.evaluation.tasks.clustering import clustering_scores
from signa_scale.runtime.process import Runtime

EPOCHS_PER_CHECKPOINT = 10


def train(step: DenseStep, epochs: int, checkpoint: Path) -> list[float]:
    """The seconds of every epoch."""
    parts = {"model": step.learner.model, "optimizer": step.learner.optimizer}
    seconds: list[float] = []
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        seconds = saved["seconds"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    while len(seconds) < epochs:
        torch.manual_seed(len(seconds))
        seconds.append(timed(step)[0])
        if len(seconds) % EPOCHS_PER_CHECKPOINT == 0:
            states = {name: part.state_dict() for name, part in parts.items()}
            with atomic(checkpoint) as file:
                torch.save(states | {"seconds": seconds}, file)
            print(f"  epoch {len(seconds):,} of {epochs:,}: {sum(seconds):,.0f} s", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", choices=["wikics", "photo", "computers", "cs", "physics"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    name, folder, runtime = arguments.dataset, arguments.folder, Runtime.start("cpu", "auto")
    graph, paper = signa.import_graph(dataset=name), load_config(f"paper/{name}")
    heading(f"The dense loss on {name}, {runtime.precision}")
    keep_freed_memory()
    torch.manual_seed(0)
    step = DenseStep(each_graph(graph, paper, runtime.device), paper, runtime)
    seconds = train(step, paper.train.steps, folder / f"dense-{name}.pt")
    embeddings = step.embeddings().numpy()
    probe = Probe(embeddings, graph, runtime, folder).scores(20)
    clusters = clustering_scores(embeddings, graph, runtime.device)
    print(
        f"  {sum(seconds):,.0f} s, {min(seconds):.2f} s for the fastest epoch; "
        f"micro-F1 {100 * probe['micro_f1']:.2f} ± {100 * probe['micro_f1_std']:.2f}; "
        f"NMI {clusters['nmi']:.3f}, {clusters['nmi_mean']:.3f} ± {clusters['nmi_std']:.3f} "
        "over all starts"
    )


if __name__ == "__main__":
    main()
