"""Every verb with default settings, through the CLI and the API, on a small and a large table."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import signa_scale as signa
from benchmarks.common import heading, timed
from benchmarks.watch import watch

# Nodes, edges and features.
SIZES = {"small": (3_000, 20_000, 32), "large": (1_000_000, 8_000_000, 32)}


def write_tables(folder: Path, nodes: int, edges: int, features: int) -> None:
    graph = signa.generate(folder / "made", nodes=nodes, edges=edges, features=features, seed=11)
    sources = np.repeat(np.arange(nodes), np.diff(graph.structure.indptr))
    links = pd.DataFrame({"source": sources, "target": graph.structure.indices})
    links[links.source < links.target].to_parquet(folder / "edges.parquet", index=False)
    table = pd.DataFrame(np.array(graph.features)).add_prefix("x")
    table.insert(0, "id", np.arange(nodes))
    table["kind_of"] = pd.Series(graph.labels, dtype="Int32").mask(graph.labels < 0)
    table.to_parquet(folder / "nodes.parquet", index=False)


def verbs(tables: Path, out: Path) -> dict[str, tuple[list[object], Callable[[], object]]]:
    """Each verb's arguments on the command line, and the same as a call."""
    edges, nodes = tables / "edges.parquet", tables / "nodes.parquet"
    graph, run, labels = out / "graph", out / "run", out / "labels.parquet"
    return {
        "import": (
            ["--edges", edges, "--nodes", nodes, "--label", "kind_of", "-o", graph],
            lambda: signa.import_graph(edges=edges, nodes=nodes, label="kind_of", out=graph),
        ),
        "info": ([graph], lambda: signa.info(graph)),
        "train": ([graph, "-o", run], lambda: signa.train(graph, run)),
        "embed": ([run], lambda: signa.embed(run)),
        "evaluate": ([run], lambda: signa.evaluate(run)),
        "predict": ([run, "-o", labels], lambda: signa.predict(run, labels)),
        "similar": ([run, 7], lambda: signa.similar(run, 7)),
        "report": ([run], lambda: signa.report(run)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=list(SIZES))
    for size in parser.parse_args().sizes:
        heading("{:,} nodes, {:,} edges, {} features: CLI, then API".format(*SIZES[size]))
        print(f"  {'--help':9}{watch('-m', 'signa_scale', '--help')}")
        with tempfile.TemporaryDirectory() as name:
            write_tables(folder := Path(name), *SIZES[size])
            calls = verbs(folder, folder / "api")
            for verb, (arguments, _) in verbs(folder, folder / "cli").items():
                command = watch("-m", "signa_scale", verb, *arguments)
                print(f"  {verb:9}{command} {timed(calls[verb][1])[0]:7.2f} s", flush=True)


if __name__ == "__main__":
    main()
