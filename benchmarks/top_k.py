"""Every node's ten nearest, exactly, against FAISS's flat index. Needs `pip install faiss-cpu`."""

import faiss
import numpy as np

from benchmarks.common import heading, side_by_side
from signa_scale.disk.chunks import chunks
from signa_scale.ranking.nearest import QUERY_BATCH, nearest
from signa_scale.runtime.process import Runtime

SHAPES = [(20_000, 512), (40_000, 128)]
COUNT = 10


def ours(x: np.ndarray) -> np.ndarray:
    nodes, cpu = np.arange(len(x)), Runtime.start("cpu").device
    batches = chunks(len(x), QUERY_BATCH)
    found = [nearest(x[rows], x, range(len(x)), COUNT, cpu, nodes[rows]) for rows in batches]
    return np.concatenate([matches.nodes for matches in found])


def flat_index(x: np.ndarray) -> np.ndarray:
    faiss.normalize_L2(x := x.copy())
    index = faiss.IndexFlatIP(x.shape[1])
    index.add(x)
    return index.search(x, COUNT + 1)[1][:, 1:]


def main() -> None:
    heading(f"All-nodes top {COUNT} in fp32, FAISS {faiss.__version__}")
    for shape in SHAPES:
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        agreement = (ours(x) == flat_index(x)).mean()
        contenders = {"ours": lambda x=x: ours(x), "FAISS": lambda x=x: flat_index(x)}
        mine, peer = side_by_side(contenders, rounds=3, warm_up=0).values()
        times = f"{mine:.2f} s, FAISS {peer:.2f} s ({peer / mine:.2f}×)"
        print(f"  {shape}: {times}; {agreement:.2%} of the matches agree")


if __name__ == "__main__":
    main()
