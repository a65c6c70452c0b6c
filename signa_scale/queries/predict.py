"""A label for every node, from a classifier fitted on the labelled ones."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.evaluation.probe import Probe, probe_rows
from signa_scale.evaluation.tally import decide
from signa_scale.evaluation.tasks import Results, require_labels
from signa_scale.progress import track_rows
from signa_scale.store.exporting import write_table
from signa_scale.store.graph import Graph
from signa_scale.store.ids import NodeIds
from signa_scale.tensors.products import affine
from signa_scale.tensors.rows import counts_to_pointers


def write_predictions(results: Results, path: Path) -> None:
    require_labels(results.graph, "learn from")
    embeddings = results.query_embeddings()
    weights = Probe(embeddings, results.graph, results.runtime, results.scratch).classifier()
    write_table(path, predictions(embeddings, results.graph, weights))


def predictions(embeddings: Array, graph: Graph, weights: Tensor) -> Iterator[dict[str, Any]]:
    """Table pieces with each node's id, predicted label and confidence.

    The confidence is the label's share of the one-vs-rest probabilities. With several labels a
    node, they are joined by `|`, and it is the mean probability of the yes and no answers.
    """
    ids, multilabel, num_nodes = NodeIds(graph), graph.manifest.multilabel, graph.num_nodes
    names = pa.array(graph.schema.class_names or range(graph.manifest.num_classes))
    chunks = row_chunks(num_nodes, embeddings.shape[1] + len(weights))
    for rows in track_rows("Predicting", chunks, num_nodes):
        logits = affine(probe_rows(embeddings[rows]).to(weights.device), weights.T).cpu()
        chosen = decide(logits, multilabel)
        labels = names.take(chosen.nonzero()[:, 1].numpy())
        if multilabel:
            offsets = counts_to_pointers(chosen.sum(1)).numpy()
            labels = pc.binary_join(
                pa.ListArray.from_arrays(offsets, labels.cast(pa.string())), "|"
            )
            confidence = logits.abs().sigmoid().mean(1)
        else:
            confidence = torch.nn.functional.logsigmoid(logits).softmax(1).amax(1)
        answers = {"label": labels, "confidence": confidence.numpy()}
        yield ids.columns(np.arange(rows.start, rows.stop)) | answers
