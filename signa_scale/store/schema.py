"""What a store's numbers stand for: the user's columns, categories, classes and kinds of id."""

import hashlib
import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from signa_scale.disk.atomic import atomic
from signa_scale.errors import SignaError

SCHEMA = "schema.json"


class Column(BaseModel, frozen=True):
    """A source of consecutive features.

    The cells of a `members` column are lists of categories. An `ids` column is a file of feature
    ids for each node. A `summary` is computed from the node's edges, and `text` by a language
    model.
    """

    name: str
    kind: Literal["number", "vector", "category", "members", "ids", "summary", "text"]
    # One feature for each category or feature id.
    categories: list[str] = []
    # One feature for each mean, which stands in for a missing value.
    means: list[float] = []
    num_missing: int = 0
    # What stands between members.
    separator: str = ""
    # The sentence-transformers model of a `text` column: its name, or its folder.
    model: str = ""

    @property
    def width(self) -> int:
        return len(self.categories) + len(self.means)


class Schema(BaseModel, frozen=True):
    # Empty when the features came as a plain matrix, or are structural.
    columns: list[Column] = []
    # What was subtracted from a feature, by its number, so that storing it lost no digits.
    offsets: dict[int, float] = {}
    structural: bool = False
    class_names: list[str] = []
    integer_ids: bool = True
    # Which columns held ids, so that a new graph's tables are read alike without flags.
    id_columns: list[str] = []
    edge_columns: list[str] = []
    # The edge table's column of weights, and those that are summarised for each node.
    weight_column: str | None = None
    summarised_columns: list[str] | None = None
    # The two sides of a bipartite graph. The first `num_first_kind` nodes are of the first.
    kinds: list[str] = []
    num_first_kind: int = 0

    @property
    def has_node_features(self) -> bool:
        """Whether any feature was given for the nodes, and is not computed from the edges."""
        kinds = {column.kind for column in self.columns}
        return not self.structural and kinds != {"summary"}

    def feature_meanings(self) -> dict[str, Any]:
        """What the features stand for, apart from how gaps in them were filled."""
        unrelated = {"class_names", "integer_ids", "id_columns", "edge_columns", "kinds"}
        unrelated |= {"weight_column", "summarised_columns"}
        columns = [
            column.model_dump(exclude={"means", "num_missing", "separator"})
            | {"name": column.name.lower(), "width": column.width}
            for column in self.columns
        ]
        return self.model_dump(exclude=unrelated) | {"columns": columns}

    def feature_groups(self) -> list[int]:
        """For each feature: 0 if it marks a category, 1 if a number, and more for each text."""
        usual = {"number": 1, "vector": 1, "summary": 1}
        return [
            2 + place if column.kind == "text" else usual.get(column.kind, 0)
            for place, column in enumerate(self.columns)
            for _ in range(column.width)
        ]

    def digest(self) -> str:
        """Leaves out the headers of id columns, and defaults, so that new fields change nothing."""
        fields = self.model_dump(exclude={"id_columns", "edge_columns"}, exclude_defaults=True)
        return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()

    @classmethod
    def read(cls, folder: Path) -> "Schema":
        try:
            return cls.model_validate_json((folder / SCHEMA).read_bytes())
        except ValidationError as error:
            raise SignaError(f"{folder / SCHEMA} is damaged.") from error

    def write(self, folder: Path) -> None:
        with atomic(folder / SCHEMA) as partial:
            partial.write_text(self.model_dump_json(), encoding="utf-8")
