"""Edges that are kept out of training, so that recommended links can be scored against them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from signa_scale.disk.chunks import Array
from signa_scale.disk.npy import map_array
from signa_scale.store.edge_sort import pack
from signa_scale.tensors.permutation import derive_seed, scramble

HELD_OUT_FILES = ("held_out_indptr.npy", "held_out_indices.npy")


class HeldOut(NamedTuple):
    """In CSR form, with both directions of each edge."""

    indptr: Array
    indices: Array

    @classmethod
    def open(cls, folder: Path) -> "HeldOut":
        return cls(*(map_array(folder / name) for name in HELD_OUT_FILES))


def pair_keys(ends: Array) -> Array:
    """One number for each pair of nodes, whichever way round it is listed."""
    ends = ends.astype(np.int64, copy=False)
    return pack(np.minimum(*ends.T), np.maximum(*ends.T))


def is_in_share(ends: Array, share: float, purpose: str) -> Array:
    """Picks about `share` of all pairs. An edge's repeats and its reverse go with it."""
    lots = scramble(pair_keys(ends).view(np.uint64) + np.uint64(derive_seed(purpose)))
    is_picked: Array = lots < share * 2**32
    return is_picked
