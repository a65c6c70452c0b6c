"""Node embeddings for large graphs without labels: SIGNA in mini-batches.

Names load on first use, so that `--help` and `make install` need neither torch nor NumPy.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from signa_scale.api import *  # noqa: F403

__all__ = [
    "Config",
    "Embeddings",
    "Graph",
    "Run",
    "SignaError",
    "embed",
    "evaluate",
    "generate",
    "import_graph",
    "info",
    "load_encoder",
    "predict",
    "report",
    "reproduce",
    "similar",
    "sweep",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("signa_scale.api"), name)


def __dir__() -> list[str]:
    return __all__
