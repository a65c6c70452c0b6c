"""Telling the user what was read, and what each column was used for."""

from collections.abc import Iterator, Sequence

from signa_scale.errors import listing
from signa_scale.importing.tables.features import FeatureMatrix
from signa_scale.importing.tables.keys import Key
from signa_scale.importing.tables.roles import Place


def describe_nodes(
    key: Key, uses: dict[Place, str], num_rows: int, num_nodes: int
) -> Iterator[str]:
    table, by_use = key.table, dict[str, list[int]]()
    for n in range(len(table.columns)):
        if n != key.column:
            by_use.setdefault(uses.get(Place(table, n), "ignored"), []).append(n)
    yield "\n".join(table.headings()) + f"; {num_rows:,} rows for {num_nodes:,} nodes"
    yield f"  id: {listing([key.name or 'column 1'])}"
    yield from (f"  {use}: {table.listing(columns)}" for use, columns in by_use.items())


def describe_features(
    matrix: FeatureMatrix, long_keys: Sequence[Key], num_nodes: int
) -> Iterator[str]:
    for key, part in zip(long_keys, matrix.long, strict=True):
        yield from key.table.headings()
        width = part.columns[0].width
        yield f"  features: {width:,} feature ids, for {part.num_nodes:,} of {num_nodes:,} nodes"
    if gaps := [f"{c.name} {c.num_missing:,}" for c in matrix.columns if c.num_missing]:
        yield f"Missing values (numbers get the mean, others nothing): {listing(gaps)}."
    if matrix.num_unseen:
        yield f"Ignored {matrix.num_unseen:,} categories or feature ids that training never saw."
