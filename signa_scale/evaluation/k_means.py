"""k-means on unit-length embeddings, a chunk of rows at a time."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.evaluation.probe import unit_rows
from signa_scale.progress import Bar
from signa_scale.tensors.permutation import sample_nodes
from signa_scale.tensors.products import affine

RESTARTS = 10
MAX_PASSES = 100
# Stop when a pass lowers the summed squared distance by less than this share.
TOLERANCE = 1e-5
SAMPLE_VALUES = 1 << 24
# More nodes than this would hardly move a centre.
NODES_PER_CLUSTER = 4096


def assign(x: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """For each row and each of several sets of centres: the squared distance, and the nearest."""
    flat = centres.flatten(0, 1)
    distances = affine(x, -2 * flat.T, flat.square().sum(1) + 1).view(len(x), *centres.shape[:2])
    nearest = distances.min(2)
    return nearest.values, nearest.indices


def _lloyd(passes: Callable[[], Iterable[Tensor]], centres: Tensor, bar: Bar) -> Tensor:
    """Refine every set of `centres` [sets, k, d] in shared passes. The tightest comes first."""
    before = torch.full_like(centres[:, 0, 0], torch.inf)
    for done in range(MAX_PASSES):
        sums, counts = (
            torch.zeros_like(centres, dtype=torch.float64),
            torch.zeros_like(centres[..., 0], dtype=torch.float64),
        )
        inertia = torch.zeros_like(counts[:, 0])
        for x in passes():
            distances, nearest = assign(x, centres)
            members = x.new_zeros(len(x), *counts.shape).scatter_(2, nearest[..., None], 1)
            sums += affine(members.flatten(1).T, x).view_as(sums)
            counts += members.sum(0)
            inertia += distances.sum(0)
        centres = torch.where(counts[..., None] > 0, sums / counts[..., None], centres).float()
        bar.update(done + 1)
        if (before - inertia <= TOLERANCE * inertia.abs()).all():
            break
        before = inertia
    return centres[inertia.argsort(stable=True)]


def k_means(embeddings: Array, count: int, device: torch.device) -> Tensor:
    """Centres [RESTARTS, count, d] from a sample. The tightest come first, and see a larger one."""
    from sklearn.cluster import kmeans_plusplus

    num_nodes, width = embeddings.shape
    size = max(SAMPLE_VALUES // (width + RESTARTS * count), 10 * count)
    sample = unit_rows(embeddings[sample_nodes(num_nodes, size)])
    seeds = sample[:: -(-len(sample) // max(2000, 10 * count))].numpy()
    starts = [
        kmeans_plusplus(seeds, min(count, len(seeds)), random_state=n)[0] for n in range(RESTARTS)
    ]
    sample, more = sample.to(device), sample_nodes(num_nodes, NODES_PER_CLUSTER * count)

    def more_rows() -> Iterator[Tensor]:
        for rows in row_chunks(len(more), width + count):
            yield unit_rows(embeddings[more[rows]]).to(device)

    with Bar("Clustering", MAX_PASSES) as bar:
        centres = _lloyd(lambda: [sample], torch.from_numpy(np.stack(starts)).to(device), bar)
        if len(sample) < len(more):
            centres[:1] = _lloyd(more_rows, centres[:1], bar)
    return centres
