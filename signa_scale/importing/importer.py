"""Importing the user's own inputs into a graph store."""

from pathlib import Path

from signa_scale.disk.paths import hidden_sibling
from signa_scale.importing.builder import StoreOptions, import_store
from signa_scale.importing.inputs import Inputs, open_source
from signa_scale.importing.options import TableOptions
from signa_scale.store.graph import Graph
from signa_scale.store.schema import Schema


def import_inputs(
    inputs: Inputs,
    out: Path,
    options: TableOptions,
    like: Schema | None = None,
    feature_dtype: str = "fp32",
    overwrite: bool = False,
) -> Graph:
    """`like` holds the columns and categories of a trained run, which the new graph must share."""
    scratch = hidden_sibling(out, "reading")
    return import_store(
        lambda: open_source(inputs, options, scratch, like, feature_dtype),
        out,
        StoreOptions(feature_dtype),
        overwrite,
    )
