"""A run's report: one self-contained HTML page, and its figures as files."""

import base64
import shutil
from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from signa_scale.disk.atomic import atomic
from signa_scale.disk.chunks import Array
from signa_scale.disk.paths import hidden_sibling
from signa_scale.disk.scratch import scratch_folder
from signa_scale.evaluation import samples
from signa_scale.evaluation.probe import unit_rows
from signa_scale.evaluation.splits import Rows
from signa_scale.progress import say
from signa_scale.reporting import figures
from signa_scale.reporting.published import PUBLISHED
from signa_scale.reporting.tables import TextTable, score_tables
from signa_scale.store.graph import Graph
from signa_scale.store.homophily import homophily
from signa_scale.store.ownership import PAGE, PAGE_MARK, check_report_folder, report_files
from signa_scale.store.run import Run

MAP_NODES = 2000
CURVE_POINTS = 400
# Wider raw features would take minutes to compare as dense rows.
MAX_RAW_WIDTH = 20_000
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 62rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ddd }
img { max-width: 100% }
table { border-collapse: collapse; margin: 1.2rem 0; font-variant-numeric: tabular-nums }
caption { text-align: left; font-weight: 600 }
th, td { padding: .2rem .8rem; text-align: right; border-bottom: 1px solid #eee }
th:first-child, td:first-child { text-align: left; padding-left: 0; min-width: 9rem }
pre { background: #f6f6f6; padding: 1rem; columns: 14rem }
.key { margin-right: 1.2rem; display: inline-block }
"""


def write_report(
    run: Run, graph: Graph, embeddings: Array, raw: Rows, scores: Mapping[str, Any]
) -> Path:
    say("Drawing the report")
    with scratch_folder(hidden_sibling(run.report_folder, "drawing")) as folder:
        body = "\n".join(_Page(folder, graph, embeddings).sections(run, raw, scores))
        (folder / PAGE).write_text(
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f"<title>{escape(run.path.resolve().name)}: {PAGE_MARK}</title>\n"
            f"<style>{STYLE}</style>\n{body}\n</html>\n",
            encoding="utf-8",
        )
        _publish(folder, run.report_folder)
    return run.report_folder / PAGE


def _publish(drawn: Path, folder: Path) -> None:
    """Replace the earlier report file by file, since the user may keep others in its folder."""
    check_report_folder(folder)
    for file in report_files(folder):
        if not (drawn / file.name).exists():
            file.unlink()
    for file in report_files(drawn):
        with atomic(folder / file.name) as partial:
            shutil.copyfile(file, partial)


class _Page:
    def __init__(self, folder: Path, graph: Graph, embeddings: Array) -> None:
        self._folder, self._graph, self._embeddings = folder, graph, embeddings
        self._has_classes = graph.labels is not None and not graph.manifest.multilabel

    def sections(self, run: Run, raw: Rows, scores: Mapping[str, Any]) -> Iterator[str]:
        graph, state = self._graph, run.state()
        yield f"<h1>{escape(run.path.resolve().name)}</h1>"
        yield (
            f"<p>{escape(graph.manifest.dataset or graph.path.resolve().name)}: "
            f"{graph.num_nodes:,} nodes, "
            f"{graph.num_edges:,} edges, {graph.num_features:,} features. "
            f"{state.step:,} updates in {state.seconds:,.1f} s.</p>"
        )
        yield "<h2>Scores</h2>"
        yield from map(_table, score_tables(scores, PUBLISHED.get(graph.manifest.dataset or "")))
        yield "<h2>Training</h2>"
        yield self._image(
            "training",
            "Loss and throughput by step",
            figures.training_figure(*_curves(run, state.step)),
        )
        yield from self._map()
        yield "<h2>Similarity of pairs</h2>"
        matrices: dict[str, Rows] = (
            {"raw features": raw} if graph.num_features <= MAX_RAW_WIDTH else {}
        )
        matrices["embeddings"] = self._embeddings
        kinds = {"neighbours": samples.structure_pairs} | (
            {"labels": samples.label_pairs} if self._has_classes else {}
        )
        for name, draw in kinds.items():
            pairs = draw(graph)
            cosines = {
                title: {kind: samples.cosines(matrix, nodes) for kind, nodes in pairs.items()}
                for title, matrix in matrices.items()
            }
            yield self._image(
                f"similarity-{name}", f"Cosines by {name}", figures.similarity_figure(cosines)
            )
        if measured := homophily(graph):
            yield "<h2>Homophily</h2>"
            yield self._image(
                "homophily", "Local homophily counts and ratios", figures.homophily_figure(measured)
            )
        yield f"<h2>Settings</h2>\n<pre>{escape(run.config.to_yaml())}</pre>"

    def _image(self, name: str, description: str, figure: Figure) -> str:
        figures.save(figure, path := self._folder / f"{name}.png")
        encoded = base64.b64encode(path.read_bytes()).decode()
        return f'<img alt="{description}" src="data:image/png;base64,{encoded}">'

    def _map(self) -> Iterator[str]:
        graph = self._graph
        nodes = samples.sample_nodes(graph.num_nodes, MAP_NODES)
        if self._has_classes:
            nodes = samples.sample_labelled(graph, MAP_NODES)
        x = unit_rows(self._embeddings[nodes])
        if len(nodes) < 5 or not (x.std(0) > 1e-6).any():
            return
        groups, colours = self._groups(nodes)
        yield f"<h2>t-SNE of {len(nodes):,} nodes</h2>"
        yield self._image(
            "tsne", "t-SNE of the embeddings", figures.map_figure(_t_sne(x), groups, colours)
        )
        if self._has_classes:
            keys = (
                f'<span class="key"><span style="color:{colour}">●</span> '
                f"{escape(name)} ({mask.sum():,})</span>"
                for (name, mask), colour in zip(groups.items(), colours, strict=True)
            )
            yield f"<p>{' '.join(keys)}</p>"

    def _groups(self, nodes: Array) -> tuple[dict[str, Array], list[str]]:
        """The commonest classes among `nodes`, each with a colour; the rest are grey."""
        if self._graph.labels is None or not self._has_classes:
            return {"nodes": np.ones(len(nodes), bool)}, figures.COLOURS[:1]
        labels, names = self._graph.labels[nodes], self._graph.schema.class_names
        classes, counts = np.unique(labels, return_counts=True)
        shown = np.sort(classes[np.argsort(-counts, kind="stable")[: len(figures.COLOURS)]])
        groups = {names[n] if names else f"class {n}": labels == n for n in shown}
        if len(shown) < len(classes):
            groups[f"{len(classes) - len(shown):,} other classes"] = ~np.isin(labels, shown)
        return groups, [*figures.COLOURS, figures.GREY][: len(groups)]


def _t_sne(x: torch.Tensor) -> Array:
    model = TSNE(
        perplexity=min(30, (len(x) - 1) / 3),
        max_iter=500,
        random_state=0,
        init="pca" if x.shape[1] > 1 else "random",
    )
    points: Array = model.fit_transform(x.numpy())
    return points


def _curves(run: Run, last_step: int) -> tuple[dict[str, Array], Array]:
    """Means of the log over a bounded number of stretches, and the validation scores."""
    keys, size, validations = (
        ("step", "loss", "anchors_per_second"),
        -(-last_step // CURVE_POINTS),
        [],
    )
    sums = np.zeros((CURVE_POINTS, len(keys) + 1))
    for record in run.logged():
        # Records past the checkpoint belong to steps that were lost.
        if record["step"] > last_step:
            break
        stretch = min(int(record["step"] - 1) // size, CURVE_POINTS - 1)
        sums[stretch] += [*(record[key] for key in keys), 1]
        if "validation_micro_f1" in record:
            validations.append((record["step"], record["validation_micro_f1"]))
    sums = sums[sums[:, -1] > 0]
    return dict(zip(keys, (sums[:, :-1] / sums[:, -1:]).T, strict=True)), np.array(validations)


def _table(table: TextTable) -> str:
    def row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    rows = [row(table.rows[0], "th"), *(row(cells, "td") for cells in table.rows[1:])]
    return f"<table><caption>{escape(table.title)}</caption>\n" + "\n".join(rows) + "</table>"
