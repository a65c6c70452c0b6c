"""Tensors inside nested tuples, as a batch holds them."""

from collections.abc import Callable
from typing import Any

from torch import Tensor


def map_tensors[T](value: T, change: Callable[[Tensor], Any]) -> T:
    """Apply `change` to every tensor in nested tuples."""
    mapped: Any = value
    if isinstance(value, Tensor):
        mapped = change(value)
    elif isinstance(value, tuple):
        mapped = getattr(value, "_make", tuple)(map_tensors(item, change) for item in value)
    result: T = mapped
    return result


def tensors_of(value: object) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(value, found.append)
    return found
