"""The figures. They are drawn without pyplot, so they need no display and leave no global state."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from signa_scale.disk.atomic import atomic
from signa_scale.disk.chunks import Array
from signa_scale.store.ownership import FIGURE_MARK

COLOURS = [
    to_hex(colormaps["tab20"](n)) for n in (0, 2, 4, 6, 8, 10, 12, 16, 18, 1, 3, 5, 7, 9, 11)
]
GREY = "#bbbbbb"


def _panels(count: int, width: float = 5.0, height: float = 3.0) -> tuple[Figure, list[Any]]:
    figure = Figure(figsize=(count * width, height), layout="constrained")
    panels = [figure.add_subplot(1, count, n + 1) for n in range(count)]
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _literal(text: object) -> str:
    """Matplotlib would typeset what stands between dollar signs."""
    shown = str(text)
    return (shown if len(shown) <= 32 else f"{shown[:31]}…").replace("$", r"\$")


def save(figure: Figure, path: Path) -> None:
    with atomic(path) as partial, warnings.catch_warnings():
        # The page repeats class names as text, in fonts that the browser has.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(partial, format="png", dpi=110, metadata={"Software": FIGURE_MARK})


def training_figure(log: Mapping[str, Array], validations: Array) -> Figure:
    figure, panels = _panels(3 if len(validations) else 2)
    for panel, key in zip(panels, ("loss", "anchors_per_second"), strict=False):
        panel.plot(
            log["step"], log[key], color=COLOURS[0], marker="." if len(log[key]) < 30 else ""
        )
        panel.set(xlabel="step", ylabel=key.replace("_", " "))
    panels[1].set_ylim(bottom=0)
    if len(validations):
        panels[2].plot(validations[:, 0], 100 * validations[:, 1], "o-", color=COLOURS[1])
        panels[2].set(xlabel="step", ylabel="validation micro-F1")
    return figure


def map_figure(points: Array, groups: Mapping[str, Array], colours: Sequence[str]) -> Figure:
    """`groups` maps each legend entry to a mask over `points`."""
    figure, (panel,) = _panels(1, 10, 6)
    dots = [
        panel.scatter(*points[mask].T, s=9, color=colour, linewidths=0)
        for mask, colour in zip(groups.values(), colours, strict=True)
    ]
    panel.set_axis_off()
    if len(groups) > 1:
        labels = [f" {_literal(name)}" for name in groups]
        figure.legend(dots, labels, loc="outside right center", frameon=False, markerscale=2.5)
    return figure


def similarity_figure(cosines: Mapping[str, Mapping[str, Array]]) -> Figure:
    """A panel for each matrix, with a histogram for each kind of pair."""
    figure, panels = _panels(len(cosines))
    for panel, (title, kinds) in zip(panels, cosines.items(), strict=True):
        for colour, (kind, values) in zip(COLOURS, kinds.items(), strict=False):
            shares = np.full(len(values), 1 / max(len(values), 1))
            panel.hist(
                values.clip(-1, 1),
                80,
                range=(-1, 1),
                weights=shares,
                alpha=0.6,
                color=colour,
                label=kind,
            )
        panel.set(title=title, xlabel="cosine similarity", ylabel="share of pairs")
        panel.set_xticks(np.linspace(-1, 1, 5))
        panel.legend(frameon=False, loc="upper left")
    return figure


def homophily_figure(homophily: Mapping[str, Any]) -> Figure:
    figure, (by_count, by_ratio) = _panels(2)
    counts, ratios = (
        np.trim_zeros(homophily["local_count_histogram"], "b"),
        homophily["local_ratio_histogram"],
    )
    by_count.stairs(counts, np.arange(len(counts) + 1) - 0.5, fill=True, color=COLOURS[0])
    by_count.set(
        xlabel="neighbours with the same label (100 or more counted as 100)", ylabel="nodes"
    )
    by_ratio.stairs(ratios, np.linspace(0, 1, len(ratios) + 1), fill=True, color=COLOURS[0])
    by_ratio.axvline(
        homophily["global"], color=COLOURS[1], label=f"global ratio {homophily['global']:.4f}"
    )
    by_ratio.set(xlabel="share of neighbours with the same label", ylabel="nodes")
    by_ratio.legend(frameon=False, loc="upper left")
    return figure


def sweep_figure(rows: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> Figure:
    """A panel for each setting: each value's best run by validation, over the other settings."""
    figure, panels = _panels(max(len(keys), 1), 5.5, 4)
    for panel, key in zip(panels, keys or ["seeds"], strict=True):
        values = list(dict.fromkeys(str(row[key]) for row in rows))
        best = [
            max(
                (row for row in rows if str(row[key]) == value),
                key=lambda row: row["validation_micro_f1"],
            )
            for value in values
        ]
        validation, test, spread = (
            [100 * row[name] for row in best]
            for name in ("validation_micro_f1", "micro_f1", "micro_f1_std")
        )
        places = range(len(values))
        panel.plot(places, validation, "o-", color=COLOURS[0], label="validation")
        panel.errorbar(places, test, spread, fmt="s--", color=COLOURS[1], capsize=3, label="test")
        slant = {"rotation": 30, "ha": "right"} if max(map(len, values)) > 6 else {}
        panel.set_xticks(places, map(_literal, values), **slant)
        panel.set(xlabel=key, ylabel="micro-F1")
        panel.legend(frameon=False)
    return figure
