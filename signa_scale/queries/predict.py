"""A label for every node, from a classifier fitted on the labelled ones."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.evaluation.tasks import require_labels
from signa_scale.inference.results import RunResults
from signa_scale.progress import say, track_rows
from signa_scale.queries.classifiers import Classifier, choose_classifier, predicted_classes
from signa_scale.store.exporting import write_table
from signa_scale.store.graph import Graph
from signa_scale.store.ids import NodeIds
from signa_scale.tensors.rows import counts_to_pointers


def write_predictions(results: RunResults, path: Path, with_probabilities: bool) -> None:
    """For the nodes of a new graph if there is one. The labels are always the run's graph's."""
    require_labels(results.graph, "learn from")
    embeddings, new = results.query_embeddings(), results.new_nodes()
    nodes = (embeddings, results.graph) if new is None else (new.embeddings, new.graph)

    def write() -> None:
        classifier = choose_classifier(results, embeddings)
        say(f"Predicting with {classifier.name}, which did best on a fifth of the labels.")
        write_table(path, predictions(*nodes, results.graph, classifier, with_probabilities))

    results.runtime.lead(write)


def predictions(
    embeddings: Array,
    graph: Graph,
    labelled: Graph,
    classifier: Classifier,
    with_probabilities: bool,
) -> Iterator[dict[str, Any]]:
    """Table pieces with each node's id, predicted label and confidence.

    The confidence is the label's probability. With several labels a node, they are joined by `|`,
    and it is the mean probability of the yes and no answers.
    """
    ids, multilabel, num_nodes = NodeIds(graph), labelled.manifest.multilabel, graph.num_nodes
    names = pa.array(labelled.schema.class_names or range(labelled.manifest.num_classes))
    chunks = row_chunks(num_nodes, embeddings.shape[1] + len(names))
    for rows in track_rows("Predicting", chunks, num_nodes):
        probabilities = classifier.probabilities(embeddings[rows])
        chosen = predicted_classes(probabilities, classifier.handicaps, multilabel)
        labels = names.take(chosen.nonzero()[:, 1].numpy())
        if multilabel:
            offsets = counts_to_pointers(chosen.sum(1)).numpy()
            labels = pc.binary_join(
                pa.ListArray.from_arrays(offsets, labels.cast(pa.string())), "|"
            )
            confidence = torch.where(chosen, probabilities, 1 - probabilities).mean(1)
        else:
            confidence = probabilities[chosen]
        answers = {"label": labels, "confidence": confidence.numpy()}
        if with_probabilities:
            columns = probabilities.T.contiguous().numpy()
            answers |= {f"p_{name}": p for name, p in zip(names.to_pylist(), columns, strict=True)}
        yield ids.columns(np.arange(rows.start, rows.stop)) | answers
