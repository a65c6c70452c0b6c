"""The names that people give their columns."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

NODE_IDS = {"id", "node", "node id", "nodeid", "vertex", "vertex id", "nid"}
LABELS = {"label", "labels", "class", "target", "y", "node label"}
SPLITS = {"split", "splits"}
MASKS = ({"train mask", "is train"}, {"val mask", "valid mask", "is val"}, {"test mask", "is test"})
# Names that mean a part of the split only beside each other, and above 0s and 1s.
PARTS = ({"train", "training"}, {"val", "valid", "validation", "dev"}, {"test", "testing"})
GRAPH_IDS = {"graph", "graph id"}
FEATURE_IDS = {"feature", "feature id", "feat", "feat id", "feature name"}
FEATURE_VALUES = {"value", "val", "weight", "count", "feature value"}

ENDS = [
    *(("source", "target"), ("source", "destination"), ("source", "dest"), ("src", "dst")),
    *(("src", "dest"), ("src", "tgt"), ("src", "trg"), ("from", "to"), ("start", "end")),
    *(("head", "tail"), ("origin", "destination"), ("follower", "followee"), ("citing", "cited")),
    *(("follower", "followed"), ("sender", "receiver"), ("sender", "recipient")),
    *(("parent", "child"), ("1", "2"), ("0", "1"), ("a", "b"), ("s", "d"), ("s", "t")),
    *(("u", "v"), ("i", "j"), ("row", "col"), ("left", "right")),
    *(("subject", "object"), ("source", "sink")),
]
TIMES = {"date", "time", "timestamp", "datetime", "ts", "year", "at"}
EVENTS = {"date", "at", "on", "since", "created", "updated", "joined", "born", "signup", "added"}
MAX_END_COLUMNS = 100
FILLERS = {"id", "ids", "node", "vertex", "idx", "index"}
# Alone in a cell, these are more likely node ids than column names.
IDS_WHEN_BARE = {"0", "1", "2", "a", "b", "parent", "child", "left", "right"}


def words(name: str) -> list[str]:
    """`FromNodeId`, `from_node_id` and `From node ID` are the same three words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"\d+|[^\W\d_]+", spaced.lower())


@lru_cache(maxsize=1 << 15)
def plain(name: str) -> str:
    return " ".join(words(name))


def is_heading(cell: str) -> bool:
    """Whether it is a usual name for a column of labels or names."""
    return plain(cell) in {*LABELS, "name"}


def is_id_like(name: str) -> bool:
    parts = words(name)
    is_row_number = not parts or parts[0] == "unnamed" or parts[:2] == ["index", "level"]
    return is_row_number or parts[-1] in ("id", "uuid", "guid", "key", "idx") or parts == ["index"]


def kind_of(name: str) -> tuple[str, ...]:
    return tuple(word for word in words(name) if word not in FILLERS)


def edge_ends(names: Sequence[str]) -> list[tuple[int, int]]:
    """Pairs of columns named as an edge's two ends, such as `src_user` and `dst_user`.

    Numbered or lettered names count only if nothing clearer is there.
    """
    kinds = [kind_of(name) for name in names[:MAX_END_COLUMNS]]
    clear: list[tuple[int, int]] = []
    vague: list[tuple[int, int]] = []
    for first, second in ENDS:
        for i, kind in enumerate(kinds):
            partner = tuple(second if word == first else word for word in kind)
            if first in kind and partner in kinds:
                pair = i, kinds.index(partner)
                (clear if len(kind) == 1 and len(first) > 1 else vague).append(pair)
    return clear or vague


def names_edge_ends(cells: Sequence[str]) -> bool:
    """Whether a row is surely the header of an edge table."""
    if sum(len(words(cell)) > 1 and words(cell)[-1] == "id" for cell in cells) >= 2:
        return True
    for i, _ in edge_ends(cells):
        kind, cell = kind_of(cells[i]), words(cells[i])
        is_numbered = any(word in IDS_WHEN_BARE for word in kind)
        # `node1,node2` and `user_1,user_2` may as well be the first edge.
        if not is_numbered or "id" in cell:
            return True
    return False


def names_node_id(cells: Sequence[str]) -> bool:
    """Whether a row is surely the header of a node table."""
    return any(plain(cell) in NODE_IDS for cell in cells) or words(cells[0])[-1:] == ["id"]
