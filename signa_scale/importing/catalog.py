"""The named data sets: who serves which files, and what they must contain."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from signa_scale.importing.readers import gnn_benchmark, graphsaint, ogb, ppi, wikics
from signa_scale.importing.source import GraphSource
from signa_scale.importing.synthetic import PlantedGraph


@dataclass(frozen=True)
class Dataset:
    urls: dict[str, str]  # by file name
    # Takes the folder with the files, or with a zip's content, and a scratch folder.
    read: Callable[[Path, Path], GraphSource]
    num_nodes: int
    num_features: int
    inductive: bool = False
    # For a data set that comes as one zip: a path inside it, by which an unpacked copy is found.
    landmark: str | None = None


def _shchur(file: str, num_nodes: int, num_features: int) -> Dataset:
    url = f"https://github.com/shchur/gnn-benchmark/raw/master/data/npz/{file}"
    return Dataset(
        {file: url}, lambda folder, _: gnn_benchmark.read(folder / file), num_nodes, num_features
    )


def _ogb(stem: str, num_nodes: int, num_features: int) -> Dataset:
    urls = {f"{stem}.zip": f"https://snap.stanford.edu/ogb/data/nodeproppred/{stem}.zip"}
    return Dataset(urls, ogb.read, num_nodes, num_features, landmark="raw")


def _google_drive(file_id: str) -> str:
    return f"https://drive.usercontent.google.com/download?id={file_id}&confirm=t"


DEMO = PlantedGraph(nodes=20_000, edges=200_000, features=64)

DATASETS = {
    "demo": Dataset({}, lambda *_: DEMO.source(), DEMO.nodes, DEMO.features),
    "wikics": Dataset(
        {"data.json": "https://github.com/pmernyei/wiki-cs-dataset/raw/master/dataset/data.json"},
        lambda folder, _: wikics.read(folder / "data.json"),
        11_701,
        300,
    ),
    "photo": _shchur("amazon_electronics_photo.npz", 7_650, 745),
    "computers": _shchur("amazon_electronics_computers.npz", 13_752, 767),
    "cs": _shchur("ms_academic_cs.npz", 18_333, 6_805),
    "physics": _shchur("ms_academic_phy.npz", 34_493, 8_415),
    "flickr": Dataset(
        {
            "adj_full.npz": _google_drive("1crmsTbd1-2sEXsGwa2IKnIB7Zd3TmUsy"),
            "feats.npy": _google_drive("1join-XdvX3anJU_MLVtick7MgeAQiWIZ"),
            "class_map.json": _google_drive("1uxIkbtg5drHTsKt-PAsZZ4_yJmgFmle9"),
            "role.json": _google_drive("1htXCtuktuCW8TR8KiKfrFDAxUgekQoV7"),
        },
        lambda folder, _: graphsaint.read(folder),
        89_250,
        500,
        inductive=True,
    ),
    "ppi": Dataset(
        {"ppi.zip": "https://data.dgl.ai/dataset/ppi.zip"},
        lambda folder, _: ppi.read(folder),
        56_944,
        50,
        inductive=True,
        landmark="train_graph.json",
    ),
    "ogbn-arxiv": _ogb("arxiv", 169_343, 128),
    "ogbn-products": _ogb("products", 2_449_029, 100),
    "ogbn-papers100m": _ogb("papers100M-bin", 111_059_956, 128),
}
