import numpy as np
import pytest
import torch
from graphs import CPU, store
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, add_dummy_feature, normalize

from signa_scale import SignaError
from signa_scale.evaluation.probe import COSTS, MULTILABEL_COSTS, Probe
from signa_scale.evaluation.splits import Split
from signa_scale.store.graph import Role

N = 900
PARTS = (Role.TRAIN, Role.VALIDATION, Role.TEST)


def problem(multilabel=False):
    """Embeddings, labels of which a tenth are unknown, and a split."""
    rng = np.random.default_rng(0)
    x = (0.5 + rng.standard_normal((N, 12)) * np.linspace(0.2, 2, 12)).astype(np.float32)
    logits = x @ rng.standard_normal((12, 4)) + 2 * rng.standard_normal((N, 4))
    labels = (logits > 0).astype(int) if multilabel else logits.argmax(1)
    labels[rng.random(N) < 0.1] = -1
    return x, labels, rng.choice(PARTS, (N, 1))


def members(split, role):
    return np.concatenate([nodes for nodes, _ in split.members(role)])


def probe(tmp_path, x, labels, roles=None):
    graph = store(
        tmp_path / f"g{len(list(tmp_path.iterdir()))}", N, [], labels=labels, splits=roles
    )
    return Probe(x, graph, CPU, tmp_path), graph


def reference_model(cost):
    """The paper's objective. Its intercept is penalised, so that is a column of ones here."""
    model = LogisticRegression(alpha=1 / cost, fit_intercept=False, solver="newton-cg", tol=1e-7)
    return make_pipeline(FunctionTransformer(add_dummy_feature), model)


@pytest.mark.parametrize("multilabel", [False, True])
def test_the_probe_agrees_with_scikit_learn(tmp_path, multilabel):
    x, labels, roles = problem(multilabel)
    ours, graph = probe(tmp_path, x, labels, roles)
    train, validation, test = (members(Split(graph, 0), role) for role in PARTS)
    unit, targets = normalize(x), labels if multilabel else np.eye(4)[labels]
    costs = MULTILABEL_COSTS if multilabel else COSTS
    models = [
        OneVsRestClassifier(reference_model(cost)).fit(unit[train], targets[train])
        for cost in costs
    ]
    for weights, model in zip(ours.fit(Split(graph, 0)), models, strict=True):
        chances = torch.sigmoid(torch.tensor(unit) @ weights[:, :-1].T + weights[:, -1])
        assert np.abs(chances.numpy() - model.predict_proba(unit)).mean() < 0.005

    (score,) = ours.scores(1)["per_split"]
    answers = [model.predict(unit[validation]) for model in models]
    merits = [
        f1_score(targets[validation], answer, average="micro")
        if multilabel
        else (answer == targets[validation]).all(1).mean()
        for answer in answers
    ]
    chosen = costs.index(score["cost"])
    assert merits[chosen] > max(merits) - 0.005
    logits = models[chosen].decision_function(unit[test])
    predicted = logits > 0 if multilabel else logits.argmax(1)
    for average in ("micro", "macro"):
        reference = f1_score(labels[test], predicted, average=average)
        assert score[f"{average}_f1"] == pytest.approx(reference, abs=0.005)


def test_test_labels_do_not_influence_the_choice(tmp_path):
    x, labels, roles = problem()
    shifted = np.where((roles[:, 0] == Role.TEST) & (labels >= 0), (labels + 1) % 4, labels)
    true, false = (
        probe(tmp_path, x, y, roles)[0].scores(1)["per_split"][0] for y in (labels, shifted)
    )
    assert (true["cost"], true["validation_micro_f1"]) == (
        false["cost"],
        false["validation_micro_f1"],
    )
    assert true["micro_f1"] > 0.6 > 0.3 > false["micro_f1"]


def test_unlabelled_nodes_are_left_out_and_need_no_rows(tmp_path):
    x, labels, _ = problem()
    poisoned = np.where(labels[:, None] < 0, np.float32("nan"), x)
    scores = [probe(tmp_path, rows, labels)[0].scores(3) for rows in (x, poisoned, x[labels >= 0])]
    assert scores[0] == scores[1] == scores[2]
    assert scores[0]["micro_f1_std"] > 0


def test_random_splits_are_10_10_80_of_the_labelled_nodes(tmp_path):
    x, labels, _ = problem()
    _, graph = probe(tmp_path, x, labels)
    first, second = ([members(Split(graph, n), role) for role in PARTS] for n in range(2))
    labelled = np.flatnonzero(labels >= 0)
    assert sorted(np.concatenate(first)) == labelled.tolist()
    assert len(first[0]) == len(first[1]) == round(len(labelled) / 10)
    assert len(np.intersect1d(first[0], second[0])) < len(first[0]) / 3


def test_small_chunks_give_the_same_score(tmp_path, monkeypatch):
    x, labels, _ = problem()
    ours, _ = probe(tmp_path, x, labels)
    whole = ours.scores(1)["micro_f1"]
    monkeypatch.setattr("signa_scale.disk.chunks.CHUNK_VALUES", 400)
    assert ours.scores(1)["micro_f1"] == pytest.approx(whole, abs=0.003)


def test_a_split_without_validation_borrows_from_training_and_one_without_test_is_named(tmp_path):
    x, labels, roles = problem()
    _, graph = probe(tmp_path, x, labels, np.where(roles == Role.VALIDATION, 0, roles))
    borrowed = members(Split(graph, 0), Role.VALIDATION)
    assert len(borrowed) > 30
    assert (roles[borrowed] == Role.TRAIN).all()
    with pytest.raises(SignaError, match="test part"):
        probe(tmp_path, x, labels, np.where(roles == Role.TEST, 0, roles))[0].scores(1)


def test_roc_auc_is_scikit_learns(tmp_path):
    x, labels, roles = problem()
    labels = np.where(labels < 0, -1, labels % 2)
    ours, graph = probe(tmp_path, x, labels, roles)
    (score,) = ours.scores(1)["per_split"]
    weights = list(ours.fit(Split(graph, 0)))[COSTS.index(score["cost"])]
    test = members(Split(graph, 0), Role.TEST)
    reference = roc_auc_score(labels[test], normalize(x[test]) @ weights[1, :-1].numpy())
    assert score["roc_auc"] == pytest.approx(reference, abs=1e-4)


def test_fewer_rows_than_columns_agree_with_scikit_learn(tmp_path):
    x, labels, _ = problem()
    x = np.tanh(x @ np.random.default_rng(1).standard_normal((12, 150), np.float32) / 4)
    x[::2] = x[0]
    ours, graph = probe(tmp_path, x, labels)
    train, unit = members(Split(graph, 0), Role.TRAIN), normalize(x)
    assert len(train) < 150
    for cost, weights in zip(COSTS, ours.fit(Split(graph, 0)), strict=True):
        model = reference_model(cost)
        expected = model.fit(unit[train], labels[train] == 0).predict_proba(unit)[:, 1]
        chances = torch.sigmoid(torch.tensor(unit) @ weights[0, :-1] + weights[0, -1])
        assert np.abs(chances.numpy() - expected).mean() < 0.005


def test_rows_too_wide_for_a_covariance_get_the_same_score(tmp_path, monkeypatch):
    ours, _ = probe(tmp_path, *problem())
    whole = ours.scores(1)["micro_f1"]
    monkeypatch.setattr("signa_scale.evaluation.logistic.LEADING_AXES", 3)
    monkeypatch.setattr("signa_scale.evaluation.logistic.MAX_DECOMPOSED_WIDTH", 0)
    assert ours.scores(1)["micro_f1"] == pytest.approx(whole, abs=0.01)
