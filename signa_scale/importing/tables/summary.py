"""What `import` tells the user about the node tables that it has read."""

from collections.abc import Mapping

from signa_scale.errors import listing
from signa_scale.importing.tables.entries import long_columns
from signa_scale.importing.tables.features import FeatureMatrix
from signa_scale.importing.tables.keys import Key
from signa_scale.importing.tables.numbering import Numbering
from signa_scale.importing.tables.parts import Parts
from signa_scale.importing.tables.roles import Place, Roles
from signa_scale.store.schema import Column, Schema

KINDS = {
    "number": "numbers",
    "vector": "vectors",
    "category": "categories",
    "members": "sets",
    "text": "text",
}


def column_notes(
    parts: Parts, roles: Roles, chosen: Mapping[Place, Column], schema: Schema
) -> list[str]:
    kept, uses = {column.name for column in schema.columns}, dict(roles.uses)
    for place, column in chosen.items():
        kind = KINDS.get(column.kind, "feature ids")
        uses[place] = f"features: {kind}" if column.name in kept else "dropped"
    return [_describe(key, uses) for key in (*parts.wide, *parts.long)]


def value_notes(schema: Schema, matrix: FeatureMatrix, numbering: Numbering) -> list[str]:
    notes = []
    if gaps := [f"{c.name} {c.num_missing:,}" for c in schema.columns if c.num_missing]:
        notes.append(f"Missing values (numbers get the mean, others nothing): {listing(gaps)}.")
    if matrix.num_unseen:
        notes.append(f"Ignored {matrix.num_unseen:,} categories or feature ids new to the run.")
    if strays := numbering.strays():
        notes.append(f"The ids are integers but for {listing(strays)}, kept as nodes.")
    return notes


def _describe(key: Key, uses: Mapping[Place, str]) -> str:
    """What was read, and what each column was used for."""
    table, by_use = key.table, {"id": [key.column]}
    values = long_columns(key)[1:]
    for n in (n for n in range(len(table.columns)) if n != key.column):
        use = uses.get(Place(key, n), "their values" if n in values else "ignored")
        by_use.setdefault(use, []).append(n)
    lines = [f"  {use}: {table.listing(columns)}" for use, columns in by_use.items()]
    return "\n".join([f"{table.heading}; {table.num_rows:,} rows", *lines])
