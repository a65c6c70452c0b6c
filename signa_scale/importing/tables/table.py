"""A user's table as a DuckDB view, whatever form it came in.

Views name their columns c0, c1, ..., so no text of the user's is ever part of a query.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any

import duckdb
import pyarrow as pa

from signa_scale.errors import SignaError, listing, suggestion
from signa_scale.importing.options import flag
from signa_scale.importing.tables import names
from signa_scale.importing.tables.database import Database
from signa_scale.importing.tables.dialect import Dialect
from signa_scale.importing.values import JOINER, MISSING, grouped_number, thousands_mark

SAMPLE_ROWS = 1000
MAX_COUNTED = 100_000
INTEGERS = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER")
FLOATS = re.compile(r"FLOAT|DOUBLE|DECIMAL\(.*\)")


class Table:
    """`relation` is a DuckDB relation with one column for each name in `columns`."""

    # Set for text files only.
    dialect: Dialect | None = None

    def __init__(
        self, database: Database, name: str, role: str, relation: Any, columns: list[str]
    ) -> None:
        self.database, self.name, self.role, self.columns = database, name, role, columns
        self.view, self.options = database.new_name(), database.options
        database.make_room_for(len(columns))
        self.types = [str(kind) for kind in relation.types]
        renamed = (f"#{n + 1} AS c{n}" for n in range(len(columns)))
        relation.project(", ".join(renamed)).create_view(self.view)

    @property
    def has_names(self) -> bool:
        """False if the columns are only numbered, by us or by pandas."""
        return not all(name.isdecimal() or not name for name in self.columns)

    @property
    def has_users_types(self) -> bool:
        """Whether a column of text was declared so by the user, as it is not in a text file."""
        return self.dialect is None

    @cached_property
    def num_rows(self) -> int:
        return int(self.rows(f"SELECT count(*) FROM {self.view}")[0][0])

    def rows(self, query: str, *parameters: Any) -> list[Any]:
        with read_errors(self.name, self.explain):
            return self.database.rows(query, *parameters)

    def batches(self, query: str, width: int = 8) -> Generator[Any, None, None]:
        with read_errors(self.name, self.explain):
            yield from self.database.batches(query, width)

    def explain(self, complaint: str) -> str | None:
        """DuckDB's complaint about this table in the user's terms, if it is a known one."""
        return None

    def with_numbers(self, numbers: Collection[int]) -> str:
        """A view whose columns `numbers` are numbers, NULL where missing. It is not for ids."""
        every = range(len(self.columns))
        cells = (f"{self.number(n)} AS c{n}" if n in numbers else f"c{n}" for n in every)
        return f"(SELECT {', '.join(cells)} FROM {self.view})"

    def text(self, column: int) -> str:
        """SQL for a column's trimmed text, or '' where it is NULL."""
        return f"coalesce(trim(c{column}::VARCHAR, ' \t\u00a0'), '')"

    def number(self, column: int) -> str:
        """SQL for a column as numbers, NULL where missing."""
        if self.types[column] != "VARCHAR":
            return f"c{column}::DOUBLE"
        written = text = self.text(column)
        if mark := self.options.thousands:
            is_grouped = f"regexp_full_match({text}, '{grouped_number(mark)}')"
            plain = f"regexp_replace({text}, '{thousands_mark(mark)}', '', 'g')"
            written = f"if({is_grouped}, {plain}, {text})"
        if self.dialect and self.dialect.decimal == ",":
            written = f"replace({written}, ',', '.')"
        return f"CASE WHEN NOT list_contains({list(MISSING)}, {text}) THEN {written}::DOUBLE END"

    def member(self, column: int, mark: str) -> str:
        """SQL that gives a row for each member of a column of lists."""
        if self.types[column].endswith("]"):
            return f"unnest(c{column}::VARCHAR[])"
        inside = rf"regexp_replace({self.text(column)}, '^[\[{{](.*)[\]}}]$', '\1')"
        marks = "".join(rf"\x{ord(character):02x}" for character in JOINER + mark)
        return f"""trim(unnest(regexp_split_to_array({inside}, '[{marks}]')), ' ''"')"""

    def head(self, columns: Sequence[int], limit: int) -> list[list[str]]:
        """The text of some columns in the first rows."""
        query = f"SELECT {', '.join(map(self.text, columns))} FROM {self.view} LIMIT {limit}"
        batches = list(self.batches(query, len(columns)))
        return [[cell for b in batches for cell in b[n].to_pylist()] for n in range(len(columns))]

    def count_values(self, columns: Sequence[int], limit: int = MAX_COUNTED) -> list[Counter[str]]:
        """How often each text occurs, in one pass. A column is given up past `limit` of them."""
        counts: list[Counter[str]] = [Counter() for _ in columns]
        if not columns:
            return counts
        query = f"SELECT {', '.join(f'c{n}::VARCHAR' for n in columns)} FROM {self.view}"
        with closing(self.batches(query, row_cost(max(len(columns), 16), len(columns)))) as batches:
            for batch in batches:
                for counted, cells in zip(counts, batch.columns, strict=True):
                    if len(counted) <= limit:
                        found = cells.fill_null("").value_counts().flatten()
                        counted.update(dict(zip(*(a.to_pylist() for a in found), strict=True)))
                if all(len(counted) > limit for counted in counts):
                    break
        return counts

    def sample(self, column: int) -> list[str]:
        """Some of a column's values, none of them missing."""
        return self._first_values[column] or self._later_values[column]

    def _first_rows(self) -> Sequence[Sequence[str]]:
        limit = max(100, min(SAMPLE_ROWS, 100_000 // len(self.columns)))
        return self.head(range(len(self.columns)), limit)

    @cached_property
    def _first_values(self) -> list[list[str]]:
        return [[cell for cell in cells if cell not in MISSING] for cells in self._first_rows()]

    @cached_property
    def _later_values(self) -> dict[int, list[str]]:
        blank = [n for n, values in enumerate(self._first_values) if not values]
        return {
            n: [value.strip() for value in counted if value.strip() not in MISSING][:SAMPLE_ROWS]
            for n, counted in zip(blank, self.count_values(blank, SAMPLE_ROWS), strict=True)
        }

    def first_where(self, condition: str, shown: str, *parameters: Any) -> tuple[str, Any] | None:
        """Where the first row that meets `condition` is, and its `shown`."""
        numbered = f"SELECT row_number() OVER () - 1 AS place, * FROM {self.view}"
        found = self.rows(
            f"SELECT place, {shown} FROM ({numbered}) WHERE {condition} ORDER BY 1 LIMIT 1",
            *parameters,
        )
        return (self.locate(found[0][0]), found[0][1]) if found else None

    def locate(self, place: int) -> str:
        """The row at `place`, counted from 0, as the user sees it."""
        return f"Row {place + 1} of {self.name}"

    def headings(self) -> list[str]:
        """For the summary: what was read, and how."""
        return [f"Read {self.name}"]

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


class Stack(Table):
    """Tables one below another. `headers` names each one's columns; a column it lacks is empty."""

    def __init__(self, parts: Sequence[Table], headers: Sequence[Sequence[str]]) -> None:
        self._parts, first = parts, parts[0]
        self._places = [{names.plain(h) or h: n for n, h in enumerate(row)} for row in headers]
        columns = {names.plain(h) or h: h for row in headers[::-1] for h in row}
        self._order = list(dict.fromkeys(name for places in self._places for name in places))
        relation = first.database.connection.sql(self._union([part.view for part in parts]))
        name = listing([part.name for part in parts], 3)
        header = [columns[name] for name in self._order]
        super().__init__(first.database, name, first.role, relation, header)
        if dialects := [part.dialect for part in parts if part.dialect]:
            decimal = min(dialect.decimal for dialect in dialects)
            is_padded = any(dialect.may_be_padded for dialect in dialects)
            dialect = dialects[0]._replace(decimal=decimal, may_be_padded=is_padded)
            self.dialect = dialect if set(self.types) == {"VARCHAR"} else None

    def _union(self, views: Sequence[str]) -> str:
        def cells(places: dict[str, int]) -> Iterator[str]:
            for n, name in enumerate(self._order):
                yield f"c{places[name]} AS c{n}" if name in places else f"NULL AS c{n}"

        pairs = zip(self._places, views, strict=True)
        return " UNION ALL ".join(f"SELECT {', '.join(cells(p))} FROM {view}" for p, view in pairs)

    def explain(self, complaint: str) -> str | None:
        return next(filter(None, (part.explain(complaint) for part in self._parts)), None)

    def with_numbers(self, numbers: Collection[int]) -> str:
        wanted = [self._order[n] for n in numbers]
        views = [
            part.with_numbers({places[name] for name in wanted if name in places})
            for part, places in zip(self._parts, self._places, strict=True)
        ]
        return f"({self._union(views)})"

    def locate(self, place: int) -> str:
        for part in self._parts:
            if place < part.num_rows:
                break
            place -= part.num_rows
        return part.locate(place)

    def headings(self) -> list[str]:
        headings = [heading for part in self._parts for heading in part.headings()]
        more = [f"and {len(headings) - 10:,} more parts"] if len(headings) > 10 else []
        return headings[:10] + more


def row_cost(values: int, num_columns: int) -> int:
    """What a row counts as in a chunk. Each column costs a call a chunk, so many get more rows."""
    return values // (num_columns // 256 + 1)


@contextmanager
def read_errors(name: str, explain: Callable[[str], str | None] | None = None) -> Iterator[None]:
    """Turn DuckDB's and Arrow's complaints about a table into errors for the user."""
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        known = explain(str(error)) if explain else None
        raise SignaError(known or f"Cannot read {name}: {str(error).splitlines()[0]}") from error


def not_a_number(where: str, column: str, value: str) -> str:
    marks = [mark for mark in ",. '" if re.fullmatch(grouped_number(mark), value)]
    remedy = f"Pass {flag('thousands', marks[0])} if it has thousands separators" if marks else ""
    return (
        f"{where} has {value!r} in {column}, a column of numbers. "
        f"{remedy or 'Write numbers plainly, with no units or thousands separators'}, or pass "
        f"{flag('categorical', column)} or {flag('exclude', column)}."
    )
