"""A folder of tables: which file has which role, judged by its name."""

import re
from collections.abc import Iterable
from pathlib import Path

from signa_scale.errors import SignaError, listing
from signa_scale.importing.files import format_of
from signa_scale.importing.options import flag, question

# A file's role is that of the last of these words in its name, suffix included.
ROLE_WORDS = {
    **dict.fromkeys(("edges", "edge", "edgelist", "links", "adjlist", "cites"), "edges"),
    **dict.fromkeys(("nodes", "node", "nodelist", "vertices", "content"), "nodes"),
    **dict.fromkeys(("features", "feature", "feats"), "features"),
    **dict.fromkeys(("labels", "label", "target", "targets"), "labels"),
}
# Edge files with one of these in their name are not plain parts of the graph.
OTHER_VERSIONS = {"neg", "negative", "false", "old", "new", "copy", "backup", "v", "full", "all"}
NOT_DATA = {".md", ".rst", ".pdf", ".html", ".png", ".jpg", ".svg", ".py", ".ipynb", ".sh", ".bak"}


def _words(name: str) -> list[str]:
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def role_of(name: str) -> str | None:
    roles = [ROLE_WORDS[word] for word in _words(name) if word in ROLE_WORDS]
    if "edges" in roles and roles[-1] != "edges":
        # `edge_features` describes edges, and says nothing of nodes.
        return None
    return "nodes" if {"features", "labels"} <= set(roles) else roles[-1] if roles else None


def folder_parts(folder: Path, needs_edges: bool) -> tuple[list[tuple[str, Path]], list[str]]:
    """The files with their roles, and a note that names the others."""
    entries = sorted(path for path in folder.iterdir() if path.name[0] not in "._")
    data = [
        path
        for path in entries
        if format_of(path) not in NOT_DATA and not {"readme", "license"} & set(_words(path.name))
    ]
    if data and all(path.name.startswith("part-") for path in data):
        return [("edges" if needs_edges else "nodes", folder)], []
    parts = [(role, path) for path in data if (role := role_of(path.name))]
    edges = [path for role, path in parts if role == "edges"]
    unread = [path for path in data if role_of(path.name) is None]
    if not parts or (needs_edges and not edges and any(map(Path.is_file, unread))):
        files = f" (it holds {listing([path.name for path in data])})" if data else ""
        raise SignaError(
            f"{folder} has no layout that is known, and no file named as the edges{files}. Name "
            "the files with --edges, --nodes, --features and --labels."
        )
    if len(edges) > 1 and not _are_shards(edges):
        raise question(
            f"{folder} has several edge tables, which could be parts or versions of one graph. "
            "Name the files, with --nodes, --features and --labels for the others.",
            {
                " ".join(flag("edges", str(path)) for path in edges): "for all of them",
                flag("edges", str(edges[0])): "for one",
            },
        )
    return parts, unread_note(folder, set(entries) - {path for _, path in parts})


def _are_shards(files: list[Path]) -> bool:
    """Whether each has a name of its own, as `edges_2023` and `edges_2024` have."""
    stems = [file.name.split(".")[0].lower() for file in files]
    are_apart = not any(a != b and a in ROLE_WORDS for a in stems for b in stems)
    words = {word for stem in stems for word in _words(stem)}
    return are_apart and len(set(stems)) == len(stems) and not words & OTHER_VERSIONS


def unread_note(folder: Path, unread: Iterable[Path]) -> list[str]:
    names = sorted(path.name for path in unread)
    return [f"Not read from {folder}: {listing(names)}."] if names else []
