"""Clustering, homophily, ablations, validation, sweeps, the report and `reproduce`."""

import dataclasses
import os
import re
from html.parser import HTMLParser

import layouts
import numpy as np
import pandas as pd
import pytest
import torch
from graphs import CPU, logged, same_weights, store, tiny
from sklearn.cluster import KMeans
from sklearn.metrics import homogeneity_score, normalized_mutual_info_score
from sklearn.preprocessing import normalize

import signa_scale as signa
from signa_scale import SignaError
from signa_scale.config import presets
from signa_scale.evaluation.clustering import clustering_scores
from signa_scale.evaluation.samples import geometry
from signa_scale.importing.catalog import DATASETS
from signa_scale.nn.model import Signa
from signa_scale.reporting.tables import reproduction_tables, score_tables
from signa_scale.training.settings import choose_config


@pytest.mark.parametrize("sample_values", [1 << 24, 20_000])
def test_k_means_matches_scikit_learn(tmp_path, monkeypatch, sample_values):
    monkeypatch.setattr("signa_scale.evaluation.clustering.SAMPLE_VALUES", sample_values)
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


def test_homophily_by_hand(tmp_path, monkeypatch):
    monkeypatch.setattr("signa_scale.graph.CHUNK_VALUES", 2)
    edges, labels = [(0, 1), (0, 2), (0, 3), (2, 4)], np.array([0, 0, 1, 0, -1, 1])
    found = signa.info(store(tmp_path / "g", 6, edges, labels=labels))["homophily"]
    assert found["global"] == pytest.approx(2 / 3)
    assert found["mean_local_ratio"] == pytest.approx((2 / 3 + 1 + 0 + 1) / 4)
    assert found["local_count_histogram"][:4] == [1, 2, 1, 0]


def test_homophily_of_physics_is_the_papers(published):
    published("physics")
    assert round(signa.info("physics")["homophily"]["global"], 4) == 0.9314


def test_homophily_of_flickr_is_the_papers(tmp_path):
    if not (folder := os.environ.get("SIGNA_FLICKR")):
        pytest.skip("set SIGNA_FLICKR to a folder with Flickr's files; feats.npy is not needed")
    graph = signa.import_graph(folder, tmp_path / "flickr")
    assert round(signa.info(graph)["homophily"]["global"], 4) == 0.3195


def test_each_ablation_changes_training_and_keeps_the_data_sets_recipe(graph, tmp_path):
    ablations = sorted(name for name in presets() if name.startswith("ablation/"))
    runs = [signa.train(graph, tmp_path / name, [tiny(), name]) for name in ablations]
    assert len({run.state().loss for run in runs}) == len(ablations) == 8
    demo = signa.import_graph(dataset="demo")
    changes = choose_config(demo, None, {}, None).differences(
        choose_config(demo, "ablation/jsd", {}, None)
    )
    assert changes == {"loss.estimator": ("norm_jsd", "jsd")}


def test_feature_masking_hides_whole_columns():
    encoder = Signa(
        50, tiny({"model.noise": "feature_masking", "features.scaling": "none"})
    ).encoder
    x = torch.ones(6, 50, requires_grad=True)
    with encoder.seeded_dropout(0):
        hidden = torch.autograd.grad(encoder(x).sin().sum(), x)[0] == 0
    assert (hidden == hidden[0]).all()
    assert 10 < hidden[0].sum() < 30


def test_validation_keeps_the_best_checkpoint_and_does_not_disturb_training(graph, tmp_path):
    config = tiny({"train.steps": 22, "train.lr": 0.2})
    run = signa.train(graph, tmp_path / "run", config, {"train.validate_every": 3})
    assert same_weights(run, signa.train(graph, tmp_path / "plain", config))
    checks = {
        line["step"]: line[key] for line in logged(run) if (key := "validation_micro_f1") in line
    }
    assert list(checks) == [3, 6, 9, 12, 15, 18, 21, 22]
    best, probe = max(checks, key=checks.get), signa.evaluate(run)["probe"]
    assert best < 22
    assert probe["checkpoint"] == {"file": "best.safetensors", "step": best}
    assert probe["validation_micro_f1"] == pytest.approx(checks[best])


def test_tensorboard_gets_every_loss(graph, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = signa.train(graph, tmp_path / "run", tiny({"train.tensorboard": True}))
    events = EventAccumulator(str(run.tensorboard_folder)).Reload().Scalars("loss")
    assert [event.value for event in events] == pytest.approx(
        [line["loss"] for line in logged(run)]
    )


def test_random_splits_can_replace_a_stored_one_unless_training_is_inductive(graph, tmp_path):
    settings = {"probe.split": "random", "probe.splits": 2}
    run = signa.train(graph, tmp_path / "run", tiny())
    assert signa.evaluate(run, tasks=["raw"])["raw"]["split"] == "stored"
    scores = signa.evaluate(run, settings=settings, tasks=["probe"])
    assert (scores["probe"]["split"], scores["probe"]["num_splits"]) == ("random 10/10/80", 2)
    assert "raw" not in scores
    with pytest.raises(SignaError, match="would test on"):
        tiny(settings | {"train.inductive": True})


def test_a_sweep_ranks_by_validation_and_resumes(graph, tmp_path):
    grid = {"model.dim": [2, 16], "config": ["ablation/none", "ablation/jsd"]}
    rows = signa.sweep(graph, tmp_path, grid, tiny(), seeds=[0, 1])
    scores = [row["validation_micro_f1"] for row in rows]
    assert scores == sorted(scores, reverse=True)
    assert rows[0]["model.dim"] == 16
    assert pd.read_csv(tmp_path / "sweep.csv").micro_f1.tolist() == pytest.approx(
        [r["micro_f1"] for r in rows]
    )
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")
    stamps = {
        file: file.stat().st_mtime_ns for file in tmp_path.rglob("s*.json") if "scores" in file.name
    }
    assert len(stamps) == 8
    assert signa.sweep(graph, tmp_path, grid, tiny(), seeds=[0, 1]) == rows
    assert stamps == {file: file.stat().st_mtime_ns for file in stamps}
    with pytest.raises(SignaError, match=r"model\.dim cannot be 0"):
        signa.sweep(graph, tmp_path / "new", {"model.dim": [4, 0]}, tiny())
    assert not (tmp_path / "new").exists()


def test_reproduce_marks_absent_data(tmp_path, monkeypatch):
    layouts.write(tmp_path / "raw" / "photo", layouts.photo())
    monkeypatch.setenv("SIGNA_RAW", str(tmp_path / "raw"))
    # An address without a scheme fails before any connection is tried.
    monkeypatch.setitem(
        DATASETS, "cs", dataclasses.replace(DATASETS["cs"], urls={"cs.npz": "none"})
    )
    settings = {"model.dim": 8, "train.steps": 2, "probe.splits": 2}
    results = signa.reproduce(tmp_path / "out", ["photo", "cs"], settings, seeds=[0])
    table_2, table_6 = reproduction_tables(results)
    assert table_2.rows[1][:2] == ["photo", "95.32 ± 0.19"]
    assert table_2.rows[1][2].startswith(f"{100 * results['photo']['micro_f1']:.2f}")
    assert table_2.rows[2][2] == table_6.rows[2][2] == "data absent"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("labelled", [True, False])
def test_the_report_is_self_contained_and_keeps_users_text_as_text(read, tmp_path, labelled):
    names = ["<script>alert(1)</script>", r"$\broken{$", "_北京"]
    edges = pd.DataFrame({"source": np.arange(30), "target": (np.arange(30) + 3) % 30})
    labels = pd.DataFrame({"id": np.arange(30), "label": names * 10}) if labelled else None
    run = signa.train(read(edges, labels=labels), tmp_path / "<b>run", tiny({"probe.splits": 1}))
    page = Page(signa.report(run))
    assert not {"script", "b", "link"} & {tag for tag, _ in page.tags}
    images = [attributes["src"] for tag, attributes in page.tags if tag == "img"]
    assert all(re.match("data:image/png;base64,", source) for source in images)
    assert len(images) == len(list(run.report_folder.glob("*.png"))) == (5 if labelled else 3)
    assert all(text in page.text for text in ["<b>run", "effective rank", "mask_rate"])
    assert all((text in page.text) == labelled for text in [*names, "untrained", "raw features"])
