"""Accuracy against training time: our preset at several lengths, and PyG's `DeepGraphInfomax`.

Both have the width and the precision of PyG's own example: 512, in fp32.
"""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn
from torch_geometric.nn import DeepGraphInfomax, GCNConv
from torch_geometric.utils import to_torch_csr_tensor

import signa_scale as signa
from benchmarks.common import at_width, heading, timed
from benchmarks.dense import in_memory
from signa_scale.config import load_config
from signa_scale.evaluation.probe import Probe
from signa_scale.reporting.figures import save
from signa_scale.reporting.published import PUBLISHED
from signa_scale.runtime.process import Runtime

SHARES_OF_THE_PRESET = (1 / 24, 1 / 12, 1 / 4, 1 / 2, 1)
DGI_EPOCHS = (10, 30, 100, 300)
DGI_WIDTH = 512

Point = tuple[float, float]


class InfomaxEncoder(nn.Module):
    """As in PyG's infomax_transductive.py, on the faster sparse adjacency."""

    def __init__(self, num_features: int) -> None:
        super().__init__()
        self.conv, self.prelu = GCNConv(num_features, DGI_WIDTH, cached=True), nn.PReLU(DGI_WIDTH)

    def forward(self, x: Tensor, adjacency: Tensor) -> Tensor:
        return self.prelu(self.conv(x, adjacency))


def infomax_embeddings(
    x: Tensor, edges: Tensor, epochs: Sequence[int]
) -> Iterator[tuple[float, Any]]:
    """After each of these numbers of epochs, the training time so far and the embeddings."""
    torch.manual_seed(0)
    adjacency = to_torch_csr_tensor(edges, size=len(x))
    model = DeepGraphInfomax(
        DGI_WIDTH,
        InfomaxEncoder(x.shape[1]),
        summary=lambda z, *_: z.mean(0).sigmoid(),
        corruption=lambda x, adjacency: (x[torch.randperm(len(x))], adjacency),
    )
    optimizer, seconds = torch.optim.Adam(model.parameters(), 1e-3), 0.0

    def step() -> None:
        optimizer.zero_grad()
        model.loss(*model(x, adjacency)).backward()
        optimizer.step()

    for epoch in range(1, epochs[-1] + 1):
        seconds += timed(step)[0]
        if epoch in epochs:
            yield seconds, model.encoder(x, adjacency).detach().numpy()


def infomax(graph: signa.Graph, scaling: str, folder: Path) -> Iterator[Point]:
    x, edges = in_memory(graph, signa.Config().updated({"features.scaling": scaling}))
    for seconds, h in infomax_embeddings(x, edges, DGI_EPOCHS):
        yield seconds, Probe(h, graph, Runtime.start("cpu"), folder).scores(20)["micro_f1"]


def ours(graph: signa.Graph, name: str, folder: Path) -> Iterator[Point]:
    preset = load_config(name)
    settings = at_width(preset, DGI_WIDTH) | {"train.device": "cpu", "train.precision": "fp32"}
    for share in SHARES_OF_THE_PRESET:
        steps = round(share * preset.train.steps)
        run = signa.train(graph, folder / str(steps), name, settings | {"train.steps": steps})
        yield run.state().seconds, signa.evaluate(run, tasks=["probe"])["probe"]["micro_f1"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", choices=["photo", "computers", "cs", "physics"])
    parser.add_argument("--plot", type=Path, default=Path("peers.png"))
    arguments = parser.parse_args()
    name, figure = arguments.dataset, Figure(figsize=(7, 4), layout="constrained")
    graph, panel = signa.import_graph(dataset=name), figure.add_subplot()
    heading(f"Test micro-F1 against training time, {name}")
    with tempfile.TemporaryDirectory() as folder:
        curves = {
            "signa-scale": ours(graph, name, Path(folder)),
            "DeepGraphInfomax": infomax(graph, "none", Path(folder)),
            "DeepGraphInfomax, standardised features": infomax(graph, "standard", Path(folder)),
        }
        for title, curve in curves.items():
            points = [(seconds, 100 * score) for seconds, score in curve]
            print(f"  {title}: " + ", ".join(f"{f1:.2f} at {s:.0f} s" for s, f1 in points))
            panel.plot(*zip(*points, strict=True), "o-", label=title)
    panel.axhline(
        100 * PUBLISHED[name].micro_f1,
        color="grey",
        ls="--",
        label="SIGNA, published (width 1,024)",
    )
    panel.set(xlabel="training time (s)", ylabel="test micro-F1", xlim=(0, None))
    panel.set_title(f"{name}: width {DGI_WIDTH}, fp32")
    panel.set_ylim(top=panel.get_ylim()[1] + 0.3)
    panel.legend(frameon=False, loc="center right", bbox_to_anchor=(1, 0.65))
    save(figure, arguments.plot)


if __name__ == "__main__":
    main()
