"""The default recipe on graph stores with labels, against other ways to embed them without labels.

Each cell is the test micro-F1 of the same probe, and the seconds from a stored graph to embeddings.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import signa_scale as signa
from benchmarks.common import heading, timed
from benchmarks.dense import in_memory
from benchmarks.peers import infomax_embeddings
from signa_scale.evaluation.probe import Probe
from signa_scale.inference.channels import baseline_for
from signa_scale.runtime.process import Runtime
from signa_scale.store.adjacency import csr_edges

SPLITS = 10
DGI_EPOCHS = (10, 30, 100)
CPU = {"train.device": "cpu"}

Contender = tuple[str, float, Any]


def ours(graph: signa.Graph, folder: Path) -> Iterator[Contender]:
    for name, settings in (("default", CPU), ("GConv alone", CPU | {"model.encoder": "gconv"})):
        training, run = timed(lambda n=name, s=settings: signa.train(graph, folder / n, settings=s))
        embedding, embeddings = timed(lambda run=run: signa.embed(run))
        yield name, training + embedding, embeddings.array
    chosen = signa.Run.open(folder / "default").config.embed.channels
    baseline = [f"{channel.source}+{channel.hops}" for channel in baseline_for(graph).channels]
    # These times include computing the spectrum, unless the GConv run has saved one as its input.
    for name, changes in (
        (
            "without SIGNA",
            {"embed.channels": [c for c in chosen if "signa" not in c], "embed.width": 512},
        ),
        ("baseline", {"embed.channels": baseline}),
    ):
        out = folder / f"{name}.npy"
        seconds, embeddings = timed(lambda o=out, c=changes: signa.embed(run, out=o, settings=c))
        yield name, seconds, embeddings.array


def node2vec(graph: signa.Graph, folder: Path, pecanpy: str) -> Iterator[Contender]:
    """PecanPy's defaults (ten walks of 80 steps, 128 columns), in its fastest mode."""
    edges = np.concatenate(list(csr_edges(graph.structure.indptr, graph.structure.indices)))
    np.savetxt(folder / "edges.tsv", edges[edges[:, 0] < edges[:, 1]], "%d", "\t")
    command = [pecanpy, "--input", folder / "edges.tsv", "--output", folder / "walks.emb"]
    seconds, _ = timed(
        lambda: subprocess.run(
            [*command, "--mode=FirstOrderUnweighted"], check=True, capture_output=True
        )
    )
    rows, embeddings = (
        np.loadtxt(folder / "walks.emb", skiprows=1),
        np.zeros((graph.num_nodes, 128)),
    )
    embeddings[rows[:, 0].astype(int)] = rows[:, 1:]
    yield "node2vec", seconds, embeddings


def infomax(graph: signa.Graph) -> Iterator[Contender]:
    """One contender for each length, of which validation picks one. It needs features."""
    if not graph.schema.structural:
        for seconds, embeddings in infomax_embeddings(
            *in_memory(graph, signa.Config()), DGI_EPOCHS
        ):
            yield "DeepGraphInfomax", seconds, embeddings


def compare(graph: signa.Graph, folder: Path, pecanpy: str | None) -> None:
    contenders = [*ours(graph, folder), *infomax(graph)]
    contenders += node2vec(graph, folder, pecanpy) if pecanpy else []
    results: dict[str, list[tuple[float, float, float]]] = {}
    for name, seconds, embeddings in contenders:
        probe = Probe(embeddings, graph, Runtime.start("cpu"), folder)
        scores = probe.scores(min(SPLITS, graph.manifest.num_splits or SPLITS))
        results.setdefault(name, []).append(
            (scores["validation_micro_f1"], scores["micro_f1"], seconds)
        )
    cells = (
        f"{name} {100 * max(rows)[1]:.1f} ({max(rows)[2]:.1f} s)" for name, rows in results.items()
    )
    print(f"  {graph.path.name}: {', '.join(cells)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", nargs="+")
    parser.add_argument("--pecanpy", help="the path of PecanPy's command, for node2vec")
    arguments = parser.parse_args()
    heading("Test micro-F1, and seconds to embeddings")
    with tempfile.TemporaryDirectory() as folder:
        # The first training in a process also loads libraries.
        warm_up = signa.generate(Path(folder, "graph"), nodes=300, edges=900)
        signa.train(
            warm_up,
            Path(folder, "run"),
            settings=CPU | {"model.encoder": "gconv", "train.steps": 2},
        )
    for store in arguments.stores:
        with tempfile.TemporaryDirectory() as folder:
            compare(signa.Graph.open(store), Path(folder), arguments.pecanpy)


if __name__ == "__main__":
    main()
