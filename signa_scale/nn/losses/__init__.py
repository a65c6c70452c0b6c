"""Norm-JSD, and Table 7's alternatives to it.

A loss takes `z` [R, d], a projected embedding for each row that a batch encodes, and the batch's
`pairs`. It may also take any setting of the `loss` section, by that setting's name.
"""

import inspect
from collections.abc import Callable
from functools import partial

from torch import Tensor

from signa_scale import registry
from signa_scale.config import LossConfig
from signa_scale.tensors.batch import Pairs

Loss = Callable[[Tensor, Pairs], Tensor]


def build_loss(config: LossConfig) -> Loss:
    loss = registry.load(registry.LOSSES, config.estimator)
    wanted = set(inspect.signature(loss).parameters)
    return partial(loss, **config.model_dump(include=wanted))
