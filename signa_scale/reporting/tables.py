"""Results as tables of text, for the terminal and for the page."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from signa_scale.reporting.published import PUBLISHED, Published

PROBED = {
    "probe": "trained",
    "blended": "trained, blended",
    "untrained": "untrained",
    "baseline": "training-free baseline",
    "raw": "raw features",
    "majority": "majority class",
}
PROBE_COLUMNS = {
    "macro_f1": "macro-F1",
    "validation_micro_f1": "validation",
    "roc_auc": "ROC-AUC",
    "pr_auc": "PR-AUC",
}
LINK_COLUMNS = {"recall_at_20": "recall@20", "ndcg_at_20": "NDCG@20", "mrr": "MRR"}
LINK_BASELINES = {
    "adamic_adar": "Adamic-Adar",
    "item_cosine": "item-to-item cosine",
    "popularity": "popularity",
}
TABLE_TITLES = {
    2: "Table 2: transductive node classification",
    4: "Table 4: inductive, one graph",
    5: "Table 5: inductive, several graphs",
}


class TextTable(NamedTuple):
    title: str
    rows: list[list[str]]  # the header first
    note: str = ""

    def __str__(self) -> str:
        header, *body = ([Text(cell) for cell in row] for row in self.rows)
        columns = [Column(cell, justify="right" if n else "left") for n, cell in enumerate(header)]
        table = Table(*columns, box=None, pad_edge=False)
        for row in body:
            table.add_row(*row)
        # So wide that no row is wrapped, which would break it for scripts that read the output.
        Console(file=(text := io.StringIO()), width=1 << 20, color_system=None).print(table)
        lines = [self.title, *map(str.rstrip, text.getvalue().splitlines()), self.note]
        return "\n".join(lines).rstrip("\n")


def _percent(value: float | None, spread: float = 0.0) -> str:
    if value is None:
        return ""
    return f"{100 * value:.2f}" + (f" ± {100 * spread:.2f}" if spread else "")


def _fraction(value: float | None) -> str:
    return "" if value is None else f"{value:.4f}"


def _probe_table(scores: Mapping[str, Any], paper: Published | None) -> TextTable:
    probed = {title: scores[key] for key, title in PROBED.items() if key in scores}
    first = next(iter(probed.values()))
    columns = [key for key in PROBE_COLUMNS if first.get(key) is not None]
    rows = [["", "test micro-F1", *(PROBE_COLUMNS[key] for key in columns)]]
    for title, score in probed.items():
        others = (_percent(score.get(key)) for key in columns)
        rows.append([title, _percent(score["micro_f1"], score["micro_f1_std"]), *others])
    if paper:
        rows.append(
            ["published", _percent(paper.micro_f1, paper.micro_f1_std), *[""] * len(columns)]
        )
    splits = f"{first['num_splits']}, {first['split']}"
    title = f"Linear probe at step {scores['step']:,}; splits: {splits}"
    return TextTable(title, rows, _verdict(scores))


def _verdict(scores: Mapping[str, Any]) -> str:
    """A sentence, if the trained embeddings are no better than what needs no training."""
    if "probe" not in scores:
        return ""
    unbeaten = [
        f"the {PROBED[key]}"
        for key in ("baseline", "majority")
        if key in scores and scores["probe"]["micro_f1"] <= scores[key]["micro_f1"]
    ]
    return f"These embeddings do not beat {' or '.join(unbeaten)}." if unbeaten else ""


def _over_starts(scores: Mapping[str, Any]) -> str:
    if "nmi_mean" not in scores:
        return ""
    return f"{_fraction(scores['nmi_mean'])} ± {_fraction(scores['nmi_std'])}"


def score_tables(scores: Mapping[str, Any], paper: Published | None = None) -> list[TextTable]:
    tables = [_probe_table(scores, paper)] if scores.keys() & PROBED.keys() else []
    if clustering := scores.get("clustering"):
        rows = [
            ["", "NMI", "homogeneity"],
            ["trained", _fraction(clustering["nmi"]), _fraction(clustering["homogeneity"])],
        ]
        if "nmi_mean" in clustering:
            rows.append(["mean of all starts", _over_starts(clustering), ""])
        if paper and paper.nmi:
            rows.append(["published", _fraction(paper.nmi), _fraction(paper.homogeneity)])
        tables.append(TextTable(f"k-means into {clustering['clusters']} clusters", rows))
    if "links" in scores:
        tables.append(_links_table(scores["links"]))
    # Any other task's section lists its numbers. Only a section says which checkpoint it is of.
    for name, section in scores.items():
        is_section = isinstance(section, Mapping) and "checkpoint" in section
        if is_section and name not in (*PROBED, "clustering", "links", "geometry"):
            numbers = [
                [key, f"{v:.4g}"] for key, v in section.items() if isinstance(v, int | float)
            ]
            tables.append(TextTable(name, [["", "value"], *numbers]))
    return [*tables, _geometry_table(scores["geometry"])]


def _links_table(links: Mapping[str, Any]) -> TextTable:
    others = {title: links[key] for key, title in LINK_BASELINES.items() if key in links}
    rows = [
        [title, *(_fraction(score[key]) for key in LINK_COLUMNS)]
        for title, score in {"recommend": links, **others}.items()
    ]
    nodes = f"{links['num_nodes']:,} of " if links["num_nodes"] < links["num_eligible"] else ""
    title = f"Held-out edges of {nodes}{links['num_eligible']:,} nodes, ranked among all candidates"
    key = next(iter(LINK_COLUMNS))
    unbeaten = " or ".join(title for title, score in others.items() if score[key] >= links[key])
    note = f"The recommendations do not beat {unbeaten}." if unbeaten else ""
    return TextTable(title, [["", *LINK_COLUMNS.values()], *rows], note)


def _geometry_table(geometry: Mapping[str, Any]) -> TextTable:
    title = "Without labels"
    if geometry["collapsed"]:
        title += ": COLLAPSED. All nodes look alike; lower train.lr, or check the features"
    rows = [
        ["", "value"],
        [f"effective rank, of {geometry['dim']:,}", f"{geometry['effective_rank']:.1f}"],
        ["mean cosine along training edges", _fraction(geometry["neighbor_cosine"])],
        ["mean cosine of non-neighbours", _fraction(geometry["non_neighbor_cosine"])],
        ["chance that a training edge is the closer pair", _fraction(geometry["neighbor_auc"])],
    ]
    return TextTable(title, rows)


def sweep_table(rows: Sequence[Mapping[str, Any]]) -> TextTable:
    keys = list(rows[0])[: list(rows[0]).index("validation_micro_f1")]
    body = [
        [
            *(str(row[key]) for key in keys),
            _percent(row["validation_micro_f1"]),
            _percent(row["micro_f1"], row["micro_f1_std"]),
            _percent(row["untrained_micro_f1"]),
            f"{row['seconds']:.1f}",
        ]
        for row in rows
    ]
    header = [*keys, "validation", "test micro-F1", "untrained", "seconds"]
    return TextTable(f"Ranked by validation micro-F1; seeds: {rows[0]['seeds']}", [header, *body])


def reproduction_tables(results: Mapping[str, Mapping[str, Any] | None]) -> list[TextTable]:
    tables = {
        number: TextTable(title, [["", "published", "ours", "untrained"]])
        for number, title in TABLE_TITLES.items()
    }
    tables[6] = TextTable(
        "Table 6: clustering",
        [["", "published NMI", "ours", "over all starts", "published homogeneity", "ours"]],
    )
    for name, ours in results.items():
        paper = PUBLISHED[name]
        scores, nmi, homogeneity = ["data absent", ""], "data absent", "data absent"
        if ours:
            scores = [
                _percent(ours["micro_f1"], ours["micro_f1_std"]),
                _percent(ours["untrained_micro_f1"]),
            ]
            nmi, homogeneity = _fraction(ours.get("nmi")), _fraction(ours.get("homogeneity"))
        tables[paper.table].rows.append(
            [name, _percent(paper.micro_f1, paper.micro_f1_std), *scores]
        )
        if paper.nmi:
            tables[6].rows.append(
                [
                    name,
                    _fraction(paper.nmi),
                    nmi,
                    _over_starts(ours or {}),
                    _fraction(paper.homogeneity),
                    homogeneity,
                ]
            )
    return [table for table in tables.values() if len(table.rows) > 1]
