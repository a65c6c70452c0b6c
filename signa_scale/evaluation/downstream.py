"""Using embeddings: a label for every node, and a node's nearest neighbours."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from signa_scale import ops
from signa_scale.batch import as_tensor, counts_to_pointers
from signa_scale.evaluation.probe import probe_rows, unit_rows
from signa_scale.evaluation.tally import decide
from signa_scale.files import Array, row_chunks
from signa_scale.graph import Graph
from signa_scale.ids import NodeIds
from signa_scale.progress import track_rows


def predictions(embeddings: Array, graph: Graph, weights: Tensor) -> Iterator[dict[str, Any]]:
    """Table pieces with each node's id, predicted label and confidence.

    The confidence is the label's share of the one-vs-rest probabilities. With several labels a
    node, they are joined by `|`, and it is the mean probability of the yes and no answers.
    """
    ids, multilabel, num_nodes = NodeIds(graph), graph.manifest.multilabel, graph.num_nodes
    names = pa.array(graph.schema.class_names or range(graph.manifest.num_classes))
    chunks = row_chunks(num_nodes, embeddings.shape[1] + len(weights))
    for rows in track_rows("Predicting", chunks, num_nodes):
        logits = ops.affine(probe_rows(embeddings[rows]).to(weights.device), weights.T).cpu()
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


def nearest(embeddings: Array, nodes: Array, count: int) -> tuple[Array, Array]:
    """For each of `nodes`, the `count` other nodes of highest cosine, and those cosines."""
    queries, own = unit_rows(embeddings[nodes]), torch.from_numpy(nodes)[:, None]
    best, found = torch.empty(len(nodes), 0), torch.empty(len(nodes), 0, dtype=torch.long)
    for rows in row_chunks(len(embeddings), embeddings.shape[1] + len(nodes)):
        candidates, x = torch.arange(rows.start, rows.stop), as_tensor(embeddings[rows]).float()
        # Scaling the products rather than the rows leaves the mapped file uncopied.
        cosines = ops.affine(x, queries.T).T / x.norm(dim=1).clamp(min=1e-12)
        merged = torch.cat([best, cosines.masked_fill_(candidates == own, -torch.inf)], 1)
        best, places = merged.topk(min(count, len(embeddings) - 1, merged.shape[1]))
        found = torch.cat([found, candidates.expand(len(nodes), -1)], 1).gather(1, places)
    return found.numpy(), best.clamp(-1, 1).numpy()
