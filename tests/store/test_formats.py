"""Each folder in fixtures/ was written by a release, and must open, whole, in every later one."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from graphs import ids_of, links, logged

import signa_scale as signa
from signa_scale import SignaError

VERSIONS = sorted((Path(__file__).parents[1] / "fixtures").glob("v*"))


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "moved")


def test_the_stores_open(folder):
    dense, sparse = (signa.Graph.open(folder / name) for name in ("dense", "sparse"))
    assert ids_of(dense) == ids_of(sparse) == list("abcdef")
    assert links(dense) == links(sparse) == ["a-b", "a-c", "b-c", "c-d", "d-e"]
    assert dense.features[:2].tolist() == [[1, 0, 1], [4, 0, 1]]
    assert (dense.schema.class_names, dense.labels.tolist()) == (["x", "y"], [0, 1, 0, 1, 0, -1])
    assert dense.splits[:, 0].tolist() == [1, 1, 2, 3, 3, 0]
    assert (sparse.manifest.feature_layout, sparse.schema.structural) == ("sparse", True)


@pytest.mark.parametrize("name", ["mlp", "gconv"])
def test_the_runs_embed_as_they_did_and_resume(folder, name):
    run = signa.Run.open(folder / name)
    np.testing.assert_allclose(
        signa.embed(run, out=folder / "again.npy"), signa.embed(run), atol=1e-5
    )
    assert signa.info(run)["step"] == 3
    signa.train(run.graph(), run, settings={"train.steps": 5}, resume=True)
    assert [line["step"] for line in logged(run)] == [1, 2, 3, 4, 5]
    assert run.tensors()["optimizer.encoder.slope.step"] == 5


def test_a_run_of_a_newer_release_is_refused(folder):
    (folder / "mlp" / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(SignaError, match="Upgrade"):
        signa.info(folder / "mlp")


def test_labels_that_are_stored_by_class_number_open():
    graph = signa.Graph.open(VERSIONS[1] / "tags")
    assert (graph.manifest.label_layout, graph.labels.shape) == ("sparse", (100, 101))
    assert [np.flatnonzero(row).tolist() for row in graph.labels[:2]] == [[0, 1], [1, 2]]
    assert graph.schema.columns[0].categories == ["a", "b"]
