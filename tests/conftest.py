import itertools
import os
from pathlib import Path

import pytest
import torch_geometric.typing
from graphs import planted

import signa_scale as signa
from signa_scale.importing.text_vectors import text_column

PUBLISHED = os.environ.get("SIGNA_RAW")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test touches the user's cache, data or GPU."""
    monkeypatch.setenv("SIGNA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for name in ("SIGNA_RAW", "SIGNA_QUIET"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def published(monkeypatch):
    """Call with a data set's name to use its real files, or to skip without them."""

    def use(name):
        if not PUBLISHED or not (Path(PUBLISHED) / name).is_dir():
            pytest.skip(f"set SIGNA_RAW to a folder that holds {name}/")
        monkeypatch.setenv("SIGNA_RAW", PUBLISHED)

    return use


@pytest.fixture(scope="session")
def default_text_model():
    """Downloads it, or skips where that is not possible."""
    try:
        return text_column("", None).model
    except signa.SignaError as error:
        pytest.skip(str(error))


@pytest.fixture
def read(tmp_path):
    """Imports tables. Text is written to a file first, with `/` for a line break."""
    numbers = itertools.count()

    def as_file(role, value, folder):
        if isinstance(value, list):
            return [as_file(f"{role}{n}", item, folder) for n, item in enumerate(value)]
        if not isinstance(value, str | bytes):
            return value
        content = value.replace("/", "\n").encode() if isinstance(value, str) else value
        path = folder / (f"{role}.json" if content.startswith(b"{") else f"{role}.csv")
        path.write_bytes(content)
        return path

    def run(edges=None, nodes=None, features=None, labels=None, **options):
        (folder := tmp_path / f"tables{next(numbers)}").mkdir()
        parts = {"edges": edges, "nodes": nodes, "features": features, "labels": labels}
        files = {role: as_file(role, value, folder) for role, value in parts.items()}
        return signa.import_graph(out=folder / "store", **files, **options)

    return run


@pytest.fixture(scope="session")
def graph(tmp_path_factory):
    """211 nodes (a prime) with three classes and a stored split."""
    return planted(tmp_path_factory.mktemp("stores") / "planted")


@pytest.fixture(params=["builtin", "pyg-lib", "torch-sparse"])
def backend(request, monkeypatch):
    """The value of `sampler.backend`, with PyG held to one extension."""
    if request.param == "builtin":
        return "builtin"
    flags = {"pyg-lib": "WITH_PYG_LIB", "torch-sparse": "WITH_TORCH_SPARSE"}
    if not getattr(torch_geometric.typing, flags.pop(request.param)):
        if os.environ.get("SIGNA_REQUIRE_EXTENSIONS"):
            pytest.fail(f"{request.param} is required but cannot be used")
        pytest.skip(f"{request.param} is not installed; `make test-extensions` covers it")
    monkeypatch.setattr(torch_geometric.typing, *flags.values(), False)
    return "pyg"
