"""A wide first layer updates only the rows that a batch reads, and ends as AdamW would."""

import numpy as np
import pytest
import torch
from graphs import planted_arrays, same_weights, store, tiny, train_until
from scipy import sparse

import signa_scale as signa
from signa_scale.training.learner import FIRST_WEIGHT, LAGGING_WEIGHT

SETTINGS = {"train.steps": 60, "train.batch_size": 8, "sampler.negatives": 16}
SETTINGS |= {"train.weight_decay": 0.5, "train.checkpoint_every": 7}


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    edges, _, labels, _ = planted_arrays()
    x = sparse.random(len(labels), 900, density=0.005, format="csr", random_state=0)
    return store(tmp_path_factory.mktemp("wide") / "graph", len(labels), edges, x, labels=labels)


def let_rows_lag(monkeypatch):
    monkeypatch.setattr("signa_scale.training.learner.MIN_LAGGING_ROWS", 1)


def assert_nearly_equal(one, other):
    ours, theirs = one.tensors(), other.tensors()
    assert ours.keys() == theirs.keys()
    for name in ours:
        assert (ours[name] - theirs[name]).norm() <= 1e-3 * theirs[name].norm(), name


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"model.encoder": "gconv"},
        {"features.scaling": "standard"},
        {"train.validate_every": 25},
    ],
)
def test_lagging_rows_end_where_adamw_puts_them(wide, tmp_path, monkeypatch, changes):
    plain = signa.train(wide, tmp_path / "plain", tiny(SETTINGS | changes))
    let_rows_lag(monkeypatch)
    assert_nearly_equal(signa.train(wide, tmp_path / "lagging", plain.config), plain)


def test_a_checkpoint_has_current_weights_and_resumes_either_way(wide, tmp_path, monkeypatch):
    config = tiny(SETTINGS)
    plain, exact, moved = (signa.Run(tmp_path / name) for name in ("plain", "exact", "moved"))
    train_until(30, monkeypatch, wide, plain, config)
    with monkeypatch.context() as patch:
        let_rows_lag(patch)
        for run in (exact, moved):
            train_until(30, monkeypatch, wide, run, config)
        saved, wanted = exact.tensors(), plain.tensors()[FIRST_WEIGHT]
        torch.testing.assert_close(saved[FIRST_WEIGHT], wanted, atol=2e-4, rtol=0)
        assert not np.allclose(saved[LAGGING_WEIGHT], wanted, atol=2e-3)
        signa.train(wide, exact, resume=True)
        assert same_weights(exact, signa.train(wide, tmp_path / "unbroken", config))
    # As on a GPU, where no row lags.
    assert_nearly_equal(signa.train(wide, moved, resume=True), exact)
