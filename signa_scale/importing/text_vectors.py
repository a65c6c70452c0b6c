"""Turning text into vectors with a sentence-transformers model."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from signa_scale.disk.chunks import Array
from signa_scale.errors import SignaError
from signa_scale.store.schema import Column

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BATCH_TEXTS = 64


def text_column(name: str, model: str | None) -> Column:
    model = model or DEFAULT_MODEL
    # A folder must be found again from wherever new nodes are embedded.
    model = str(Path(model).resolve()) if Path(model).is_dir() else model
    width = text_vectors(["text"], model).shape[1]
    return Column(name=name, kind="text", means=[0] * width, model=model)


def text_vectors(texts: list[str], model: str) -> Array:
    """A row of unit length for each text."""
    vectors = _loaded(model).encode(
        texts, batch_size=BATCH_TEXTS, normalize_embeddings=True, show_progress_bar=False
    )
    return np.asarray(vectors, np.float32)


@cache
def _loaded(model: str) -> Any:
    if find_spec("sentence_transformers") is None:
        raise SignaError("--text needs one more package: pip install sentence-transformers")
    from sentence_transformers import SentenceTransformer

    try:
        return SentenceTransformer(model)
    except (OSError, ValueError) as error:
        raise SignaError(
            f"Cannot load the text model {model}: {str(error).splitlines()[0]} "
            "--text-model takes a name on the Hugging Face Hub, or a folder."
        ) from error
