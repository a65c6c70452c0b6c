"""Node embeddings for large graphs without labels: SIGNA in mini-batches.

Names load on first use, so that `--help` and `make install` need neither torch nor NumPy.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from signa_scale.api import *  # noqa: F403
    from signa_scale.nn.losses.norm_jsd import norm_jsd
    from signa_scale.sampling.contrastive_loader import ContrastiveLoader

__all__ = [
    "Config",
    "ContrastiveLoader",
    "Embeddings",
    "Graph",
    "Run",
    "SignaError",
    "embed",
    "evaluate",
    "export",
    "generate",
    "import_graph",
    "info",
    "load_encoder",
    "norm_jsd",
    "predict",
    "recommend",
    "report",
    "reproduce",
    "similar",
    "sweep",
    "train",
]

# These need torch, which `signa_scale.api` does not load until a verb uses it.
_HOMES = {
    "ContrastiveLoader": "signa_scale.sampling.contrastive_loader",
    "norm_jsd": "signa_scale.nn.losses.norm_jsd",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES.get(name, "signa_scale.api")), name)


def __dir__() -> list[str]:
    return __all__
