"""Seeds derived from positions, and shuffles that need no array of the shuffled size."""

import hashlib
import math

import numpy as np

from signa_scale.disk.chunks import Array


def derive_seed(*parts: int | str) -> int:
    """A 63-bit seed that is a pure function of `parts`."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()) >> 1


def permute(positions: Array, size: int, seed: int) -> Array:
    """Where a seeded random permutation of `range(size)` sends `positions`.

    A Feistel network shuffles the smallest square grid that holds `size` cells. A position that
    lands on a spare cell is shuffled again, which keeps the map one-to-one.
    """
    side = math.isqrt(size - 1) + 1
    # Two rounds shrink the bias between pairs by a factor of `side`: small grids need more.
    rounds = 2 * max(3, math.ceil(20 / math.log2(max(side, 2))))
    keys = np.random.SeedSequence(seed).generate_state(rounds, np.uint64)
    cells = _feistel(positions.astype(np.uint64), side, keys)
    while (spare := cells >= size).any():
        cells[spare] = _feistel(cells[spare], side, keys)
    return cells.astype(np.int64)


def sample_nodes(num_nodes: int, size: int) -> Array:
    """A sorted sample, the same each time."""
    return np.sort(permute(np.arange(min(size, num_nodes)), num_nodes, seed=0))


def _feistel(cells: Array, side: int, keys: Array) -> Array:
    modulus = np.uint64(side)
    left, right = np.divmod(cells, modulus)
    for key in keys:
        left, right = right, (left + scramble(right + key)) % modulus
    shuffled: Array = left * modulus + right
    return shuffled


def scramble(values: Array) -> Array:
    """The upper half of SplitMix64's output function."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    upper: Array = values >> np.uint64(32)
    return upper
