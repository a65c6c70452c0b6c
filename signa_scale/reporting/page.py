"""A run's report: one self-contained HTML page, and its figures as files."""

import base64
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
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
from signa_scale.evaluation.tasks import Results
from signa_scale.progress import say
from signa_scale.reporting import figures
from signa_scale.reporting.published import PUBLISHED
from signa_scale.reporting.tables import score_tables
from signa_scale.store.graph import Graph
from signa_scale.store.homophily import homophily
from signa_scale.store.ownership import PAGE, PAGE_MARK, check_report_folder, report_files
from signa_scale.store.run import Run
from signa_scale.tensors.permutation import sample_nodes

MAP_NODES = 2000
CURVE_POINTS = 400
# Wider raw features would take minutes to compare as dense rows.
MAX_RAW_WIDTH = 20_000


class NodeMap(NamedTuple):
    """The t-SNE of a sample of nodes. The legend has each class's name, colour and count."""

    figure: Figure
    num_nodes: int
    legend: list[tuple[str, str, int]]


def write_report(results: Results, scores: Mapping[str, Any]) -> Path:
    say("Drawing the report")
    run, graph, embeddings = results.run, results.graph, results.embeddings()
    state, node_map = run.state(), _node_map(graph, embeddings)
    drawn = {"training": figures.training_figure(*_curves(run, state.step))}
    drawn |= _similarity_figures(graph, embeddings, results.raw_features())
    if node_map:
        drawn["tsne"] = node_map.figure
    if measured := homophily(graph):
        drawn["homophily"] = figures.homophily_figure(measured)
    with scratch_folder(hidden_sibling(run.report_folder, "drawing")) as folder:
        page = _template().render(
            mark=PAGE_MARK,
            run_name=run.path.resolve().name,
            graph_name=graph.manifest.dataset or graph.path.resolve().name,
            graph=graph,
            state=state,
            tables=score_tables(scores, PUBLISHED.get(graph.manifest.dataset or "")),
            images={name: _saved(figure, folder / f"{name}.png") for name, figure in drawn.items()},
            map=node_map,
            settings=run.config.to_yaml(),
        )
        (folder / PAGE).write_text(page, encoding="utf-8")
        _publish(folder, run.report_folder)
    return run.report_folder / PAGE


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["thousands"] = "{:,}".format
    return environment.get_template("report.html.j2")


def _saved(figure: Figure, path: Path) -> str:
    """Save the figure, and return the file in base64 for the page to hold."""
    figures.save(figure, path)
    return base64.b64encode(path.read_bytes()).decode()


def _publish(drawn: Path, folder: Path) -> None:
    """Replace the earlier report file by file, since the user may keep others in its folder."""
    check_report_folder(folder)
    for file in report_files(folder):
        if not (drawn / file.name).exists():
            file.unlink()
    for file in report_files(drawn):
        with atomic(folder / file.name) as partial:
            shutil.copyfile(file, partial)


def _has_classes(graph: Graph) -> bool:
    return graph.labels is not None and not graph.manifest.multilabel


def _similarity_figures(graph: Graph, embeddings: Array, raw: Rows) -> dict[str, Figure]:
    matrices: dict[str, Rows] = {"raw features": raw} if graph.num_features <= MAX_RAW_WIDTH else {}
    matrices["embeddings"] = embeddings
    pairs_by_figure = {"similarity-neighbours": samples.structure_pairs(graph)}
    if _has_classes(graph):
        pairs_by_figure["similarity-labels"] = samples.label_pairs(graph)
    drawn = {}
    for name, pairs in pairs_by_figure.items():
        cosines = {
            title: {kind: samples.cosines(matrix, nodes) for kind, nodes in pairs.items()}
            for title, matrix in matrices.items()
        }
        drawn[name] = figures.similarity_figure(cosines)
    return drawn


def _node_map(graph: Graph, embeddings: Array) -> NodeMap | None:
    """None if there are too few nodes, or they all look alike."""
    nodes = sample_nodes(graph.num_nodes, MAP_NODES)
    if _has_classes(graph):
        nodes = samples.sample_labelled(graph, MAP_NODES)
    x = unit_rows(embeddings[nodes])
    if len(nodes) < 5 or not (x.std(0) > 1e-6).any():
        return None
    groups = (
        _classes_among(graph, nodes)
        if _has_classes(graph)
        else {"nodes": np.ones(len(nodes), bool)}
    )
    colours = [*figures.COLOURS, figures.GREY][: len(groups)]
    legend = [
        (name, colour, int(mask.sum()))
        for (name, mask), colour in zip(groups.items(), colours, strict=True)
    ]
    figure = figures.map_figure(_t_sne(x), groups, colours)
    return NodeMap(figure, len(nodes), legend if _has_classes(graph) else [])


def _classes_among(graph: Graph, nodes: Array) -> dict[str, Array]:
    """A mask for each of the commonest classes, and one for the rest once the colours run out."""
    assert graph.labels is not None
    labels, names = graph.labels[nodes], graph.schema.class_names
    classes, counts = np.unique(labels, return_counts=True)
    shown = np.sort(classes[np.argsort(-counts, kind="stable")[: len(figures.COLOURS)]])
    groups = {names[n] if names else f"class {n}": labels == n for n in shown}
    if len(shown) < len(classes):
        groups[f"{len(classes) - len(shown):,} other classes"] = ~np.isin(labels, shown)
    return groups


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
