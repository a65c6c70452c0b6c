import numpy as np
import pytest
import torch
from graphs import adjacency, tiny
from sklearn.preprocessing import normalize

import signa_scale as signa

BLEND = {"embed.blend": True}


@pytest.fixture
def run(graph, tmp_path):
    return signa.train(graph, tmp_path / "run", tiny())


def dense_blend(h, graph):
    links = adjacency(graph.structure).toarray() + np.eye(graph.num_nodes)
    links /= np.sqrt(np.outer(links.sum(1), links.sum(1)))
    h = normalize(h)
    return normalize(h + normalize(links @ normalize(links @ h)))


@pytest.mark.parametrize("batch_size", [1, 50, 5000])
def test_the_streamed_blend_equals_the_dense_one(run, graph, batch_size):
    blended = signa.embed(run, settings=BLEND | {"embed.batch_size": batch_size})
    assert blended.path == run.blended_file
    np.testing.assert_allclose(blended, dense_blend(signa.embed(run).array, graph), atol=1e-6)


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("name", ["out.npy", "out.parquet"])
def test_an_export_follows_the_setting_whatever_the_run_holds(
    run, graph, tmp_path, name, is_cached
):
    plain = signa.embed(run).array
    if is_cached:
        signa.embed(run, settings=BLEND)
    exported = signa.embed(run, out=tmp_path / name, settings=BLEND)
    np.testing.assert_allclose(exported, dense_blend(plain, graph), atol=1e-6)
    np.testing.assert_array_equal(signa.embed(run, out=tmp_path / name, overwrite=True), plain)


def test_the_blend_has_its_own_score_and_serves_similar(run):
    plain = signa.evaluate(run)
    both = signa.evaluate(run, settings=BLEND)
    assert "blended" not in plain
    assert both["probe"] == plain["probe"]
    assert both["blended"]["micro_f1"] > both["probe"]["micro_f1"]
    rows = torch.tensor(signa.embed(run, settings=BLEND).array)
    expected = (rows @ rows[3]).topk(5).indices[1:].tolist()
    assert [int(found["id"]) for found in signa.similar(run, 3, 4, settings=BLEND)] == expected


def test_the_runs_two_files_stay_true_to_their_names(run, graph):
    signa.embed(run, settings=BLEND)
    for out, settings in ((run.embeddings_file, BLEND), (run.blended_file, {})):
        with pytest.raises(signa.SignaError, match=r"is for embed\.blend"):
            signa.embed(run, out=out, settings=settings, overwrite=True)
    signa.train(graph, run, settings={"train.steps": 14}, resume=True)
    assert not run.blended_file.exists()
