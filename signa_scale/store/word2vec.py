"""word2vec's text format: the shape, then for each node its id and numbers, between spaces.

An id may hold no white space, so each such character is percent-encoded, as `%20` is. In a
bipartite graph an id is written KIND:ID.
"""

import re
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from signa_scale.disk.atomic import atomic
from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.disk.space import require_space
from signa_scale.errors import SignaError
from signa_scale.progress import say, track_rows
from signa_scale.store.graph import Graph
from signa_scale.store.ids import NodeIds

SUFFIX = ".emb"
BYTES_PER_VALUE = 12
# The codes of white space and of `%` itself. A `%` is encoded only where it would begin one.
CODE = r"%(?:0[9A-D]|1[C-F]|20|25|C2%(?:85|A0)|E1%9A%80|E2%80%(?:8[0-9A]|A[89F])|E2%81%9F|E3%80%80)"
TO_ENCODE = re.compile(rf"\s|(?={CODE})%")


def write_word2vec(embeddings: Array, graph: Graph, path: Path) -> None:
    require_space(path, BYTES_PER_VALUE * embeddings.size, f"Writing {path.name}")
    ids, encoded = NodeIds(graph), 0
    with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.write("{} {}\n".format(*embeddings.shape))
        for rows in track_rows("Exporting", row_chunks(*embeddings.shape), len(embeddings)):
            columns = pa.table(ids.columns(np.arange(rows.start, rows.stop))).to_pylist()
            names = [f"{c['kind']}:{c['id']}" if "kind" in c else str(c["id"]) for c in columns]
            words = [TO_ENCODE.sub(lambda found: quote(found[0]), name) for name in names]
            encoded += sum(word != name for word, name in zip(words, names, strict=True))
            values = pa.array(embeddings[rows].astype(np.float32).ravel()).cast(pa.string())
            offsets = np.arange(len(words) + 1) * embeddings.shape[1]
            lines = pc.binary_join(pa.ListArray.from_arrays(offsets, values), " ").to_pylist()
            file.writelines(f"{word} {line}\n" for word, line in zip(words, lines, strict=True))
    if encoded:
        say(f"Ids in {path} cannot hold white space, so {encoded:,} have codes such as %20.")


def read_words(path: Path) -> Any:
    """The ids, as an Arrow table: integers if all are written so, and otherwise text."""
    with path.open(encoding="utf-8", newline="\n") as file:
        words = [line.partition(" ")[0] for line in file][1:]
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", word) for word in words):
        return pa.table({"id": pa.array(map(int, words), pa.int64())})
    return pa.table({"id": [re.sub(CODE, lambda code: unquote(code[0]), word) for word in words]})


def read_vectors(path: Path) -> Array:
    try:
        with path.open(encoding="utf-8", newline="\n") as file:
            shape = tuple(map(int, file.readline().split()))
            vectors = np.loadtxt((line.partition(" ")[2] for line in file), np.float32, ndmin=2)
    except ValueError as error:
        raise SignaError(f"{path} is not in word2vec's text format: {error}") from error
    if vectors.shape != shape:
        raise SignaError(f"{path} holds {vectors.shape} numbers, and its first line says {shape}.")
    return vectors
