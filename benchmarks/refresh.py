"""`train --from` against a fresh run, on stores with labels.

The earlier graph lacks an eleventh of the nodes, and a twentieth of the other edges.
A classifier is fitted on a fifth of its nodes, and scored on the rest with each run's embeddings.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import signa_scale as signa
from benchmarks.common import heading, timed
from signa_scale.importing.builder import StoreOptions, build
from signa_scale.importing.features import read_features
from signa_scale.importing.source import GraphSource


def part_of(graph: signa.Graph, nodes: np.ndarray, edge_share: float, out: Path) -> signa.Graph:
    place = np.full(graph.num_nodes, -1)
    place[nodes] = np.arange(len(nodes))
    edges = place[np.concatenate([chunk.ends for chunk in graph.structure.edges()])]
    is_kept = (edges >= 0).all(1) & (np.random.default_rng(0).random(len(edges)) < edge_share)
    x = read_features(graph.features, graph.num_features, slice(0, graph.num_nodes))[nodes]
    features, ids = None if graph.schema.structural else [x], [pa.array(nodes.astype(str))]
    return build(GraphSource(len(nodes), [edges[is_kept]], features, ids=ids), out, StoreOptions())


def compare(graph: signa.Graph, folder: Path) -> None:
    nodes, labels = np.random.default_rng(0).permutation(graph.num_nodes), np.array(graph.labels)
    old, new = np.split(nodes, [10 * len(nodes) // 11])
    fitted, scored = np.split(np.arange(len(old)), [len(old) // 5])
    earlier = signa.train(part_of(graph, old, 0.95, folder / "old"), folder / "earlier")
    before, grown = normalize(signa.embed(earlier)), part_of(graph, nodes, 1, folder / "grown")
    classifier = LogisticRegression(C=10, max_iter=300).fit(before[fitted], labels[old[fitted]])
    cells = [f"before {classifier.score(before[scored], labels[old[scored]]):.1%}"]
    for name, start in (("fresh", None), ("refreshed", earlier)):
        seconds, run = timed(lambda n=name, s=start: signa.train(grown, folder / n, start_from=s))
        embedding, after = timed(lambda run=run: signa.embed(run))
        is_right = classifier.predict(normalize(after)) == labels[nodes]
        scores = f"{is_right[scored].mean():.1%}, new nodes {is_right[-len(new) :].mean():.1%}"
        cells.append(f"{name} {scores} ({seconds:.1f} s + {embedding:.1f} s to embed)")
    print(f"  {graph.path.name}: {'; '.join(cells)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", nargs="+")
    heading("The earlier run's classifier")
    for store in parser.parse_args().stores:
        with tempfile.TemporaryDirectory() as folder:
            compare(signa.Graph.open(store), Path(folder))


if __name__ == "__main__":
    main()
