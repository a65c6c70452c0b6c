"""Features given as a JSON map from node id to feature ids."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ijson
import pyarrow as pa
import pyarrow.parquet

from signa_scale.errors import SignaError
from signa_scale.importing.files import open_text

JSON_SCHEMA = pa.schema({"id": pa.string(), "feature": pa.string(), "value": pa.float64()})


def json_as_parquet(path: Path, out: Path, encoding: str) -> Path:
    """Stream `{id: [feature, ...]}` or `{id: {feature: value}}` into long form."""
    with (
        open_text(path, encoding) as file,
        pyarrow.parquet.ParquetWriter(out, JSON_SCHEMA) as writer,
    ):
        try:
            pieces = (piece.encode() for piece in iter(lambda: file.read(1 << 16), ""))
            items = ijson.kvitems(ijson.from_iter(pieces), "", use_float=True)
            entries = (
                entry for node, features in items for entry in _entries(node, features, path)
            )
            count = 0
            while rows := list(itertools.islice(entries, 1 << 17)):
                writer.write_table(pa.table(list(zip(*rows, strict=True)), schema=JSON_SCHEMA))
                count += len(rows)
        except ijson.JSONError as error:
            raise SignaError(f"{path} is not valid JSON: {str(error).splitlines()[0]}") from error
    if count == 0:
        raise SignaError(
            f'{path} must be a JSON map from node id to feature ids: {{"7": [3, 12]}}.'
        )
    return out


def _entries(node: str, features: Any, path: Path) -> Iterator[tuple[str, str | None, float]]:
    if isinstance(features, list) and _are_ids(features):
        features = dict.fromkeys(features, 1)
    if not isinstance(features, dict) or any(
        type(v) not in (int, float) for v in features.values()
    ):
        raise SignaError(
            f"In {path}, node {node} has {str(features)[:40]}. Each node takes a list of feature "
            "ids or a map from feature id to number; put vectors of numbers in a table."
        )
    yield from ((node, str(name), value) for name, value in features.items())
    if not features:
        yield node, None, 0  # It is still a node.


def _are_ids(items: list[Any]) -> bool:
    """Ids may repeat now and then, but `[0, 1, 0, 0]` is a vector."""
    is_vector = items.count(0) + items.count(1) > max(2, len(items) / 2)
    return not is_vector and all(type(item) in (int, str) for item in items)
