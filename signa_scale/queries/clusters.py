"""Each node's k-means cluster, as a table."""

from pathlib import Path
from typing import Any

import numpy as np

from signa_scale.disk.chunks import row_chunks
from signa_scale.errors import SignaError
from signa_scale.evaluation.k_means import assign, k_means
from signa_scale.evaluation.probe import unit_rows
from signa_scale.evaluation.tasks import Results
from signa_scale.store.exporting import TABLE_SUFFIXES, write_table
from signa_scale.store.graph import Graph
from signa_scale.store.ids import NodeIds
from signa_scale.store.ownership import new_output


def _cluster_count(graph: Graph, asked: int | None) -> int:
    count = graph.manifest.num_classes if asked is None else asked
    if asked is None and count == 0:
        raise SignaError(
            f"{graph.path} has no classes to count. Give a number with --num-clusters."
        )
    if not 1 <= count <= graph.num_nodes:
        raise SignaError(f"{graph.num_nodes:,} nodes cannot form {count:,} clusters.")
    return count


def write_clusters(results: Results, path: Path, asked: int | None, overwrite: bool) -> None:
    """With as many clusters as classes, they are the ones that the clustering task scores."""
    count = _cluster_count(results.graph, asked)
    embeddings, device, ids = results.embeddings(), results.runtime.device, NodeIds(results.graph)

    def write() -> None:
        centres = k_means(embeddings, count, device)[:1]

        def piece(rows: slice) -> dict[str, Any]:
            clusters = assign(unit_rows(embeddings[rows]).to(device), centres)[1][:, 0]
            return ids.columns(np.arange(rows.start, rows.stop)) | {
                "cluster": clusters.cpu().numpy()
            }

        write_table(path, map(piece, row_chunks(len(embeddings), embeddings.shape[1] + count)))

    with results.runtime.leading(new_output(path, TABLE_SUFFIXES, overwrite)):
        results.runtime.lead(write)
