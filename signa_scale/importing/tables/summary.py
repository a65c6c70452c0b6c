"""Telling the user what was read, and what each column was used for."""

from collections.abc import Iterator, Sequence

from signa_scale.errors import listing
from signa_scale.importing.tables.features import FeatureMatrix
from signa_scale.importing.tables.keys import Key
from signa_scale.importing.tables.roles import Place
from signa_scale.importing.tables.table import Table


def _heading(table: Table) -> str:
    if table.dialect is None:
        return f"Read {table.name}"
    delimiter = {" ": "white space", "\t": "tabs"}.get(
        table.dialect.delimiter, repr(table.dialect.delimiter)
    )
    header = "a header" if table.dialect.has_header else "no header"
    decimal = ", decimal commas" if table.dialect.decimal == "," else ""
    start = table.dialect.lines_before_data + 1
    return f"Read {table.name}: split at {delimiter}{decimal}, {header}, data from line {start}"


def describe_edges(ends: tuple[Key, Key]) -> Iterator[str]:
    table, used = ends[0].table, [end.column for end in ends]
    yield _heading(table)
    yield f"  ends, direction ignored: {table.listing(used)}"
    if others := [n for n in range(len(table.columns)) if n not in used]:
        yield f"  ignored (weights and times are not used): {table.listing(others)}"


def describe_nodes(
    key: Key, uses: dict[Place, str], num_rows: int, num_nodes: int
) -> Iterator[str]:
    table, by_use = key.table, {"id": [key.column]}
    for n in range(len(table.columns)):
        if n != key.column:
            by_use.setdefault(uses.get(Place(table, n), "ignored"), []).append(n)
    yield f"{_heading(table)}; {num_rows:,} rows for {num_nodes:,} nodes"
    yield from (f"  {use}: {table.listing(columns)}" for use, columns in by_use.items())


def describe_features(
    matrix: FeatureMatrix, long_keys: Sequence[Key], num_nodes: int
) -> Iterator[str]:
    id_columns = [column for column in matrix.columns if column.kind == "ids"]
    for key, column, count in zip(long_keys, id_columns, matrix.nodes_with_ids, strict=True):
        yield _heading(key.table)
        yield f"  features: {column.width:,} feature ids, for {count:,} of {num_nodes:,} nodes"
    if gaps := [f"{c.name} {c.num_missing:,}" for c in matrix.columns if c.num_missing]:
        yield f"Missing values (numbers get the mean, others nothing): {listing(gaps)}."
    if matrix.num_unseen:
        yield f"Ignored {matrix.num_unseen:,} categories or feature ids that training never saw."
