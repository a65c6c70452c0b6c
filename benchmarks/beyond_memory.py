"""Train and embed on an imported store of three times the memory allowed, page cache included.

Each verb runs with the machine's memory and then within the limit, both from a cold page cache. The
limit needs an empty memory cgroup that you may write to. It takes 25 GB of disk.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import signa_scale as signa
from benchmarks.common import heading
from benchmarks.scale import drop_page_cache
from benchmarks.watch import watch
from signa_scale.disk.chunks import chunks
from signa_scale.runtime.memory import LIMIT_FILES

FEATURES = 384
EDGES_PER_NODE = 10
ROWS_PER_GROUP = 20_000
RECIPES = {"default": [], "gconv": ["--set=model.encoder=gconv", "--set=train.steps=200"]}


def write_tables(folder: Path, nodes: int) -> None:
    """Features as one column of vectors, as sentence embeddings are saved."""
    sizes = {"nodes": nodes, "edges": EDGES_PER_NODE * nodes, "features": FEATURES}
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        graph = signa.generate(Path(scratch, "graph"), **sizes)
        edges = pa.schema({"source": pa.int64(), "target": pa.int64()})
        with pq.ParquetWriter(folder / "edges.parquet", edges) as writer:
            for chunk in graph.structure.edges():
                writer.write_table(pa.table(list(chunk.ends.T), schema=edges))
        vectors = pa.schema({"id": pa.int64(), "vector": pa.list_(pa.float32(), FEATURES)})
        with pq.ParquetWriter(folder / "nodes.parquet", vectors, use_dictionary=False) as writer:
            for rows in chunks(nodes, ROWS_PER_GROUP):
                cells = pa.FixedSizeListArray.from_arrays(graph.features[rows].ravel(), FEATURES)
                ids = np.arange(rows.start, rows.stop)
                writer.write_table(pa.table([ids, cells], schema=vectors))


def compare(title: str, arguments: list[object], folder: Path, cgroup: Path) -> None:
    taken = []
    for group in (None, cgroup):
        os.sync()
        drop_page_cache(folder)
        taken.append(watch("-m", "signa_scale", *arguments, "--overwrite", cgroup=group))
    free, limited = taken
    ratio = limited.seconds / free.seconds
    print(f"  {title:14}{free}; within the limit {limited} ({ratio:.1f}×)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cgroup", type=Path)
    parser.add_argument("--nodes", type=int, default=2_000_000)
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    arguments = parser.parse_args()
    cgroup = arguments.cgroup
    with tempfile.TemporaryDirectory(dir=".") as name:
        write_tables(folder := Path(name), arguments.nodes)
        tables = {role: folder / f"{role}.parquet" for role in ("edges", "nodes")}
        size = signa.import_graph(**tables, out=(graph := folder / "graph")).describe()["bytes"]
        (limit_file,) = (cgroup / f for f in LIMIT_FILES.values() if (cgroup / f).exists())
        limit_file.write_text(str(size // 3))
        heading(f"A store of {size / 1e9:.2f} GB, and a limit of {size / 3e9:.2f} GB")
        for recipe in arguments.recipes:
            run = folder / recipe
            compare(
                f"{recipe} train", ["train", graph, "-o", run, *RECIPES[recipe]], folder, cgroup
            )
            compare(f"{recipe} embed", ["embed", run], folder, cgroup)
            (run / "embeddings.npy").unlink()


if __name__ == "__main__":
    main()
