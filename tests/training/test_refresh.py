import shutil

import numpy as np
import pandas as pd
import pytest
from graphs import same_weights, train_until
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import signa_scale as signa
from signa_scale import SignaError

QUICK = {"train.steps": 40, "model.dim": 32, "train.precision": "fp32"}


def versions(folder, with_features):
    """Two stores. The second has a tenth more nodes, in another order, and a new category."""
    random, ids = np.random.default_rng(0), np.arange(660)
    ends = random.integers(660, size=(12_000, 2))
    ends = ends[(ends[:, 0] % 4 == ends[:, 1] % 4) | (random.random(len(ends)) < 0.05)]
    nodes = pd.DataFrame(random.standard_normal((660, 40)) + 2 * np.eye(4, 40)[ids % 4]).add_prefix(
        "x"
    )
    nodes["city"] = np.where(ids < 600, random.choice(["Lund", "Oslo"], 660), "Graz")
    nodes["joined"] = 1.7e9 + 7.0 * ids + 0.5
    nodes["id"] = ids
    for name, size in (("old", 600), ("new", 660)):
        edges = pd.DataFrame(ends[(ends < size).all(1)], columns=["source", "target"])
        table = nodes[:size].sample(frac=1, random_state=size).reset_index(drop=True)
        yield signa.import_graph(
            edges=edges, nodes=table if with_features else None, out=folder / name
        )


@pytest.fixture(scope="module", params=[False, True], ids=["edges alone", "features"])
def grown(request, tmp_path_factory):
    old, new = versions(folder := tmp_path_factory.mktemp("refresh"), request.param)
    return signa.train(old, folder / "run", settings=QUICK), new


def assert_same_space(earlier, later):
    before, after = signa.embed(earlier), signa.embed(later)
    assert (normalize(before) * normalize(after.lookup(before.ids))).sum(1).mean() > 0.93
    classifier = LogisticRegression().fit(before, before.ids % 4)
    scores = [classifier.score(rows, rows.ids % 4) for rows in (before, after)]
    assert scores[1] > max(scores[0] - 0.03, 0.5)


def test_old_vectors_and_classifiers_stay_valid_over_two_refreshes(grown, tmp_path):
    earlier, graph = grown
    second = signa.train(graph, tmp_path / "second", start_from=earlier)
    third = signa.train(graph, tmp_path / "third", start_from=second)
    assert third.config == second.config and second.state().step < earlier.state().step
    assert_same_space(earlier, second)
    shutil.rmtree(second.path)
    assert_same_space(earlier, third)
    assert np.array_equal(signa.embed(third), signa.embed(third, out=tmp_path / "again.npy"))


@pytest.mark.parametrize("encoder", ["mlp", "gconv"])
def test_an_encoder_alone_is_refreshed_in_its_own_folder(grown, tmp_path, encoder):
    old, new = grown[0].graph(), grown[1]
    run = signa.train(old, tmp_path / "run", settings=QUICK | {"model.encoder": encoder})
    shutil.copytree(run, tmp_path / "before")
    signa.train(new, run, start_from=run, overwrite=True)
    assert run.graph().num_nodes == 660
    assert_same_space(tmp_path / "before", run)


def test_a_refresh_resumes(grown, tmp_path, monkeypatch):
    earlier, graph = grown
    options = {"settings": {"train.checkpoint_every": 5}, "start_from": earlier}
    whole = signa.train(graph, tmp_path / "whole", **options)
    train_until(12, monkeypatch, graph, tmp_path / "cut", **options)
    resumed = signa.train(graph, tmp_path / "cut", resume=True)
    assert same_weights(whole, resumed)
    assert np.array_equal(signa.embed(whole), signa.embed(resumed))
    resumed.inherited_file.unlink()
    resumed.forget_results()
    with pytest.raises(SignaError, match="is missing"):
        signa.embed(resumed)


def test_what_would_leave_the_space_is_refused(grown, graph, tmp_path):
    with pytest.raises(SignaError, match=r"model\.dim stays 32"):
        signa.train(grown[1], tmp_path / "run", settings={"model.dim": 8}, start_from=grown[0])
    with pytest.raises(SignaError, match="features"):
        signa.train(graph, tmp_path / "run", start_from=grown[0])
    assert not (tmp_path / "run").exists()
