"""Wiki CS, of Mernyei and Cangea (2020): one JSON file with 20 splits."""

from pathlib import Path

import numpy as np

from signa_scale.importing.readers.common import read_json, reading
from signa_scale.importing.source import GraphSource, in_chunks, split_roles


def read(path: Path) -> GraphSource:
    with reading(path):
        data = read_json(path)
        features = np.array(data["features"], np.float64)
        edges = [(node, other) for node, others in enumerate(data["links"]) for other in others]
        # The early-stopping masks belong to supervised training; the probe has no use for them.
        splits = [
            split_roles(len(features), np.array([train, validation, data["test_mask"]], bool))
            for train, validation in zip(data["train_masks"], data["val_masks"], strict=True)
        ]
        labels = np.array(data["labels"])
    return GraphSource(
        len(features), [np.array(edges)], in_chunks(features), labels, np.stack(splits, axis=1)
    )
