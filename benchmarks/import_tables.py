"""Importing edge tables: string ids against pandas and PyG, and a large Parquet file."""

import tempfile
from pathlib import Path

import duckdb

from benchmarks.common import heading
from benchmarks.watch import watch

# Both are also timed from inside, so that importing torch is not held against the peer.
PEER = """
import sys, time, pandas as pd, torch
from torch_geometric.utils import to_undirected
started = time.perf_counter()
frame = pd.read_csv(sys.argv[1])
codes, ids = pd.factorize(pd.concat([frame.source, frame.target]))
to_undirected(torch.from_numpy(codes).view(2, -1), num_nodes=len(ids))
print(time.perf_counter() - started)
"""
OURS = """
import sys, time, pandas, signa_scale.api as signa, signa_scale.importing.tables.reader
started = time.perf_counter()
signa.import_graph(sys.argv[1], sys.argv[2], overwrite=True)
print(time.perf_counter() - started)
"""


def write_edges(path: Path, count: int) -> None:
    """`count` random edges among a tenth as many string ids."""
    ends = (
        f"'user_' || hash(range, '{end}') % {count // 10} AS {end}" for end in ("source", "target")
    )
    edges = duckdb.sql(f"SELECT {', '.join(ends)} FROM range({count})")
    (edges.write_csv if path.suffix == ".csv" else edges.write_parquet)(str(path))


def main() -> None:
    heading("Import; peak RssAnon + RssShmem")
    with tempfile.TemporaryDirectory(dir=".") as name:
        folder = Path(name)
        write_edges(small := folder / "edges.csv", 10_000_000)
        write_edges(large := folder / "edges.parquet", 50_000_000)
        ours = ["-m", "signa_scale", "import", "-o", folder / "store", "--overwrite", "--edges"]
        for _ in range(3):
            peer = watch("-c", PEER, small)
            mine = watch("-c", OURS, small, folder / "store")
            for name, result in (("peer", peer), ("ours", mine)):
                print(
                    f"  10M CSV edges, {name}  {result}, {float(result.stdout):.1f} s after imports"
                )
        print(f"  50M Parquet edges    {watch(*ours, large)}")


if __name__ == "__main__":
    main()
