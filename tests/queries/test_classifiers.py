"""What `predict` and `evaluate` make of given embeddings."""

import numpy as np
import pandas as pd
import pytest
from graphs import store, tiny
from sklearn.metrics import average_precision_score, f1_score, normalized_mutual_info_score

import signa_scale as signa
from signa_scale.evaluation.probe import Probe, probe_rows
from signa_scale.evaluation.splits import Split
from signa_scale.reporting.tables import score_tables
from signa_scale.runtime.process import Runtime
from signa_scale.store.graph import Role


def run_with(tmp_path, embeddings, labels):
    """A run whose saved embeddings are replaced by the given ones."""
    graph = store(tmp_path / "graph", len(labels), [(0, 1)], labels=labels)
    settings = {"model.dim": embeddings.shape[1], "train.steps": 1, "probe.splits": 2}
    run = signa.train(graph, tmp_path / "run", tiny(settings))
    np.save(run.embeddings_file, embeddings.astype(np.float32))
    return run


def half_hidden(labels):
    hidden = labels.copy()
    hidden[len(labels) // 2 :] = -1
    return hidden


def rare_class(num_nodes=4000):
    random = np.random.default_rng(0)
    labels = (random.random(num_nodes) < 0.04).astype(int)
    return random.standard_normal((num_nodes, 16)) + 1.3 * np.eye(16)[0] * labels[:, None], labels


def test_a_rare_class_is_predicted_and_has_honest_probabilities(tmp_path):
    x, labels = rare_class()
    run = run_with(tmp_path, x, half_hidden(labels))
    table = pd.read_csv(signa.predict(run, tmp_path / "p.csv", probabilities=True))[2000:]
    assert list(table) == ["id", "label", "confidence", "p_0", "p_1"]
    assert f1_score(labels[2000:], table.label) > 0.1  # The best threshold gives 0.2.
    assert table.p_1.mean() == pytest.approx(0.04, abs=0.015)
    np.testing.assert_allclose(table.confidence, np.where(table.label, table.p_1, table.p_0))


@pytest.mark.parametrize("multilabel", [False, True])
def test_neighbours_are_chosen_where_no_line_parts_the_classes(tmp_path, capsys, multilabel):
    random = np.random.default_rng(0)
    kinds = random.integers(100, size=1600)
    x = random.standard_normal((100, 8))[kinds] + 0.01 * random.standard_normal((1600, 8))
    labels = random.integers(2, size=(100, 3))[kinds] if multilabel else kinds % 3
    run = run_with(tmp_path, x, half_hidden(labels))
    table = pd.read_parquet(signa.predict(run, tmp_path / "p.parquet"))[800:]
    truth = ["|".join(map(str, row.nonzero()[0])) for row in labels] if multilabel else labels
    assert (table.label == truth[800:]).mean() > 0.98
    assert "nearest labelled node" in capsys.readouterr().err


@pytest.mark.parametrize("is_rare_first", [False, True])
def test_pr_auc_and_the_majority_score_match_scikit_learn(tmp_path, is_rare_first):
    x, is_rare = rare_class()
    run = run_with(tmp_path, x, is_rare ^ is_rare_first)
    scores, split = signa.evaluate(run, settings={"probe.splits": 1}), Split(run.graph(), 0)
    test = np.concatenate([nodes for nodes, _ in split.members(Role.TEST)])
    path = list(Probe(x.astype(np.float32), run.graph(), Runtime.start("cpu"), tmp_path).fit(split))
    weights = path[10 + int(np.log2(scores["probe"]["per_split"][0]["cost"]))][1]
    logits = (probe_rows(x[test]) @ weights) * (-1 if is_rare_first else 1)
    assert scores["probe"]["pr_auc"] == pytest.approx(
        average_precision_score(is_rare[test], logits), abs=2e-3
    )
    assert scores["majority"]["micro_f1"] == pytest.approx(1 - is_rare[test].mean())
    assert "the majority class." in str(score_tables(scores)[0])
    if is_rare_first:
        assert "do not beat" in signa.report(run, settings={"probe.splits": 1}).read_text()


def test_the_clusters_that_are_written_are_those_that_are_scored(graph, tmp_path):
    run, file = signa.train(graph, tmp_path / "run", tiny()), tmp_path / "clusters.csv"
    scores = signa.evaluate(run, tasks=["clustering"], clusters=file)
    nmi = normalized_mutual_info_score(graph.labels, pd.read_csv(file).cluster)
    assert scores["clustering"]["nmi"] == pytest.approx(nmi)
    with pytest.raises(signa.SignaError, match="already exists"):
        signa.evaluate(run, clusters=file)
    signa.evaluate(run, tasks=["clustering"], clusters=file, num_clusters=7, overwrite=True)
    assert pd.read_csv(file).cluster.nunique() == 7
