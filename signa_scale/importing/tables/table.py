"""A user's table as a DuckDB view, whatever form it came in.

Views name their columns c0, c1, ..., so no text of the user's is ever part of a query.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from signa_scale.disk.chunks import CHUNK_VALUES
from signa_scale.errors import SignaError, listing, suggestion
from signa_scale.importing.options import ROW_NUMBER
from signa_scale.importing.tables import names
from signa_scale.importing.tables.database import Database
from signa_scale.importing.tables.dialect import TYPED, Dialect
from signa_scale.importing.values import JOINER, MISSING, Sort, sort_of

SAMPLE_ROWS = 1000
MAX_COUNTED = 100_000


@dataclass(eq=False)
class Table:
    database: Database
    name: str
    role: str
    # A DuckDB relation with one column for each name in `columns`.
    relation: Any
    columns: Sequence[str]
    # For the summary: what was read, and how.
    heading: str
    # Says where the row at a place, counted from 0, is in the user's file.
    locate: Callable[[int], str]
    dialect: Dialect = TYPED

    def __post_init__(self) -> None:
        self.view, self.options = self.database.new_name(), self.database.options
        self.rows, self.types = self.database.rows, [str(kind) for kind in self.relation.types]
        self.database.make_room_for(len(self.columns))
        renamed = (f"#{n + 1} AS c{n}" for n in range(len(self.columns)))
        self.relation.project(", ".join(renamed)).create_view(self.view)

    def derived(self, query: str, columns: Sequence[str]) -> "Table":
        return replace(self, relation=self.database.connection.sql(query), columns=columns)

    @property
    def has_names(self) -> bool:
        """False if the columns are only numbered, by us or by pandas."""
        return not all(name.isdecimal() or name in ("", ROW_NUMBER) for name in self.columns)

    @cached_property
    def num_rows(self) -> int:
        return int(self.rows(f"SELECT count(*) FROM {self.view}")[0][0])

    def text(self, column: int) -> str:
        """SQL for a column's text, or '' where it is NULL."""
        return f"coalesce(c{column}::VARCHAR, '')"

    def items(self, column: int, marks: str) -> str:
        """SQL for a column as lists. Text is split at any of `marks`."""
        if self.types[column].endswith("]"):
            return f"c{column}"
        inside = rf"regexp_replace(c{column}::VARCHAR, '^[\[{{](.*)[\]}}]$', '\1', 's')"
        separators = "".join(rf"\x{ord(mark):02x}" for mark in JOINER + marks)
        return f"regexp_extract_all({inside}, '[^{separators}]+')"

    def member(self, column: int, marks: str) -> str:
        """SQL that gives a row for each member of a column's lists."""
        member = f"unnest({self.items(column, marks)})"
        return member if self.types[column].endswith("]") else f"""trim({member}, ' ''"')"""

    def batches(self, cells: Sequence[str], width: int = 0, limit: str = "") -> Iterator[Any]:
        """Arrow batches of the SQL expressions `cells`, which make `width` values a row."""
        query = f"SELECT {', '.join(cells)} FROM {self.view} {limit}"
        # Each column costs a call a batch, so a table of many gets more rows than its share.
        size = CHUNK_VALUES // max(4 * width, 4 * len(cells), 16) * (len(cells) // 256 + 1)
        return self.database.batches(query, max(size, 1))

    def head(self, columns: Sequence[int], limit: int) -> list[list[str]]:
        """The text of some columns in the first rows."""
        batches = list(self.batches([f"c{n}::VARCHAR" for n in columns], limit=f"LIMIT {limit}"))
        return [
            [(cell or "").strip() for batch in batches for cell in batch[n].to_pylist()]
            for n in range(len(columns))
        ]

    def count_values(self, columns: Sequence[int], limit: int = MAX_COUNTED) -> list[Counter[str]]:
        """How often each text occurs, in one pass. A column is given up past `limit` of them."""
        counts: list[Counter[str]] = [Counter() for _ in columns]
        if not columns:
            return counts
        for batch in self.batches([f"c{n}::VARCHAR" for n in columns]):
            for counted, cells in zip(counts, batch.columns, strict=True):
                if len(counted) <= limit:
                    found = cells.fill_null("").value_counts().flatten()
                    counted.update(dict(zip(*(part.to_pylist() for part in found), strict=True)))
        return counts

    @cached_property
    def samples(self) -> list[list[str]]:
        """Some values of each column, none of them missing."""
        limit = max(100, min(SAMPLE_ROWS, 100_000 // len(self.columns)))
        first = self.head(range(len(self.columns)), limit)
        blank = [n for n, cells in enumerate(first) if set(cells) <= set(MISSING)]
        blank = [] if self.role == "edges" else blank
        for n, counted in zip(blank, self.count_values(blank, SAMPLE_ROWS), strict=True):
            first[n] = list(counted)[:SAMPLE_ROWS]
        return [[cell for cell in cells if cell not in MISSING] for cells in first]

    @cached_property
    def sorts(self) -> list[Sort]:
        """What each column's samples are. Every role that a column may have is checked by this."""
        return [sort_of(sample) for sample in self.samples]

    def first_where(self, condition: str, shown: str, *parameters: Any) -> tuple[str, Any] | None:
        """Where the first row that meets `condition` is, and its `shown`."""
        numbered = f"SELECT row_number() OVER () - 1 AS place, * FROM {self.view}"
        query = f"SELECT place, {shown} FROM ({numbered}) WHERE {condition} ORDER BY 1 LIMIT 1"
        found = self.rows(query, *parameters)
        return (self.locate(found[0][0]), found[0][1]) if found else None

    def where_missing(self, column: int) -> str:
        found = self.first_where(f"trim({self.text(column)}) IN {(*MISSING, 'nan')}", "1")
        return found[0] if found else self.name

    @cached_property
    def _by_spelling(self) -> list[tuple[Callable[[str], str], dict[str, int]]]:
        numbered = list(enumerate(self.columns))[::-1]
        spellings: list[Callable[[str], str]] = [str, str.lower, names.plain]
        return [(spell, {spell(name): n for n, name in numbered}) for spell in spellings]

    def find(self, name: str) -> int | None:
        for spell, columns in self._by_spelling:
            if spell(name) and spell(name) in columns:
                return columns[spell(name)]
        return int(name) - 1 if name.isdecimal() and 1 <= int(name) <= len(self.columns) else None

    def require(self, name: str) -> int:
        if (column := self.find(name)) is None:
            raise SignaError(f"{self.name} has no column {name}. {suggestion(name, self.columns)}")
        return column

    def named(self, usual: Collection[str]) -> list[int]:
        return [n for n, column in enumerate(self.columns) if names.plain(column) in usual]

    def spelled(self, column: int) -> str:
        """What a flag calls the column."""
        name = self.columns[column]
        return name if self.find(name) == column else str(column + 1)

    def listing(self, columns: Sequence[int]) -> str:
        return listing([self.columns[n] or f"column {n + 1}" for n in columns])


def stack(parts: Sequence[Table], headers: Sequence[Sequence[str]]) -> Table:
    """Tables one below another. `headers` names each one's columns; a column it lacks is empty."""
    columns: dict[str, tuple[int, str]] = {}
    queries = []
    for part, header in zip(parts, headers, strict=True):
        places = [columns.setdefault(names.plain(h) or h, (len(columns), h))[0] for h in header]
        cells = ", ".join(f"c{n} AS c{place}" for n, place in enumerate(places))
        queries.append(f"SELECT {cells} FROM {part.view}")

    def locate(place: int) -> str:
        for part in parts:
            if place < part.num_rows:
                break
            place -= part.num_rows
        return part.locate(place)

    dialects = [part.dialect for part in parts if part.dialect.is_text]
    more = [f"and {len(parts) - 10:,} more parts"] if len(parts) > 10 else []
    return replace(
        parts[0],
        name=listing([part.name for part in parts], 3),
        relation=parts[0].database.connection.sql(" UNION ALL BY NAME ".join(queries)),
        columns=[name for _, name in columns.values()],
        heading="\n".join([*(part.heading for part in parts[:10]), *more]),
        locate=locate,
        # A decimal comma in any part counts for all.
        dialect=min(dialects, key=lambda dialect: dialect.decimal, default=TYPED),
    )
