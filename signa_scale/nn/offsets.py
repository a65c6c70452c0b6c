"""Letting an encoder take the user's own numbers where the store keeps them less an offset."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from signa_scale.errors import SignaError
from signa_scale.tensors.products import is_traced


class SubtractOffsets:
    """A forward pre-hook. It takes 64-bit features as the user's own, and others as stored."""

    def __init__(self, offsets: Mapping[int, float]) -> None:
        self._features = list(offsets)
        self._offsets = torch.tensor(list(offsets.values()), dtype=torch.float64)

    def __call__(
        self, _: nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if arguments:
            return (self._as_stored(arguments[0]), *arguments[1:]), keywords
        return arguments, keywords | {"x": self._as_stored(keywords["x"])}

    def _as_stored(self, x: Tensor) -> Tensor:
        x = x.to_dense()
        columns = x[:, self._features]
        distances = columns - self._offsets.to(x.device)
        if x.element_size() == 8:
            stored = x.to(torch.float32)
            stored[:, self._features] = distances.float()
            return stored
        are_users_own = (distances.abs() < columns.abs()).float().mean() > 0.5
        message = (
            f"Feature {self._features[0]} has more digits than {x.dtype} holds. Pass your "
            "own numbers as float64, or the features of a graph store as they are."
        )
        if is_traced():
            # A trace cannot branch on the data, but torch.export keeps an assertion.
            torch._assert_async(~are_users_own, message)
        elif are_users_own:
            raise SignaError(message)
        return x
