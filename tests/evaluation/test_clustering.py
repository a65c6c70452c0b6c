"""k-means, and the figures that need no labels."""

import numpy as np
import pytest
from graphs import CPU, store, tiny
from sklearn.cluster import KMeans
from sklearn.metrics import homogeneity_score, normalized_mutual_info_score
from sklearn.preprocessing import normalize

import signa_scale as signa
from signa_scale import SignaError
from signa_scale.evaluation.samples import geometry
from signa_scale.evaluation.tasks.clustering import clustering_scores
from signa_scale.reporting.tables import score_tables


@pytest.mark.parametrize("sample_values", [1 << 24, 20_000])
def test_k_means_matches_scikit_learn(tmp_path, monkeypatch, sample_values):
    monkeypatch.setattr("signa_scale.evaluation.k_means.SAMPLE_VALUES", sample_values)
    rng = np.random.default_rng(0)
    labels = rng.choice(5, 3000, p=[0.4, 0.2, 0.2, 0.1, 0.1])
    x = (3 * np.eye(5, 16)[labels] + rng.standard_normal((3000, 16))).astype(np.float32)
    known = rng.random(3000) < 0.8
    graph = store(tmp_path / "g", 3000, [], labels=np.where(known, labels, -1))
    ours = clustering_scores(x, graph, CPU.device)
    clusters = KMeans(5, n_init=10, random_state=0).fit_predict(normalize(x))
    for name, metric in (("nmi", normalized_mutual_info_score), ("homogeneity", homogeneity_score)):
        assert ours[name] == pytest.approx(metric(labels[known], clusters[known]), abs=0.01)


def test_geometry_tells_good_embeddings_from_random_and_collapsed_ones(graph):
    noise = np.random.default_rng(0).standard_normal((211, 8)).astype(np.float32)
    good, random, collapsed = (
        geometry(x, graph)
        for x in (noise + 9 * np.eye(3, 8, dtype="f4")[graph.labels], noise, 1 + noise / 99)
    )
    assert good["neighbor_auc"] > 0.7
    assert random["neighbor_auc"] == pytest.approx(0.5, abs=0.05)
    assert 7.5 < random["effective_rank"] <= 8
    assert [g["collapsed"] for g in (good, random, collapsed)] == [False, False, True]
    assert "COLLAPSED" in str(score_tables({"geometry": collapsed})[0])


def test_random_splits_can_replace_a_stored_one_unless_training_is_inductive(graph, tmp_path):
    settings = {"probe.split": "random", "probe.splits": 2}
    run = signa.train(graph, tmp_path / "run", tiny())
    assert signa.evaluate(run, tasks=["raw"])["raw"]["split"] == "stored"
    scores = signa.evaluate(run, settings=settings, tasks=["probe"])
    assert (scores["probe"]["split"], scores["probe"]["num_splits"]) == ("random 10/10/80", 2)
    assert "raw" not in scores
    with pytest.raises(SignaError, match="would test on"):
        tiny(settings | {"train.inductive": True})


def test_the_spread_covers_every_start_and_labels_pick_none(tmp_path):
    # Four blobs in three clusters: the tightest answer merges the two that the labels keep apart.
    rng = np.random.default_rng(0)
    centres = np.array([[1, 0.4, 0, 0], [1, -0.4, 0, 0], [0, 0, 1, 0.5], [0, 0, 1, -0.5]])
    blobs = np.arange(800) % 4
    x = (centres[blobs] + 0.05 * rng.standard_normal((800, 4))).astype(np.float32)
    graph = store(tmp_path / "g", 800, [], labels=blobs.clip(max=2))
    scores = clustering_scores(x, graph, CPU.device)
    assert scores["nmi"] == pytest.approx(2 / 3)
    assert scores["nmi"] < scores["nmi_mean"] < 1
    assert scores["nmi_std"] > 0.05
