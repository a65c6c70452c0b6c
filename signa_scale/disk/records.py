"""Small JSON files that carry a format version."""

import json
from pathlib import Path
from typing import Any

from signa_scale.disk.atomic import atomic
from signa_scale.errors import SignaError


def write_json(path: Path, content: dict[str, Any]) -> None:
    with atomic(path) as partial:
        partial.write_text(json.dumps(content, indent=2) + "\n")


def parse_versioned(text: str | bytes, path: Path, supported: int) -> dict[str, Any]:
    """The fields of a JSON record, once its `format_version` is known to be readable."""
    try:
        record: dict[str, Any] = json.loads(text)
        version = int(record.pop("format_version"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise SignaError(f"{path} is damaged, or was not written by signa-scale.") from error
    if version > supported:
        raise SignaError(
            f"{path} has format version {version}, and this release reads up to {supported}. "
            "Upgrade signa-scale."
        )
    return record
