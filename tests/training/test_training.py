import numpy as np
import pytest
import torch
from graphs import dense_features, logged, planted, planted_arrays, same_weights, store, tiny

import signa_scale as signa
from signa_scale import SignaError
from signa_scale.inference.trained import load_encoder
from signa_scale.nn.losses.norm_jsd import norm_jsd
from signa_scale.nn.model import Signa
from signa_scale.training import learner

ENCODERS = ["mlp", "gconv"]


@pytest.mark.parametrize("encoder", ENCODERS)
def test_training_beats_the_untrained_encoder(tmp_path, encoder):
    graph = signa.generate(tmp_path / "g", nodes=3000, edges=15_000, features=32, classes=4)
    changes = {"model.encoder": encoder, "model.dim": 32, "model.dropout": 0.1, "train.lr": 0.01}
    config = tiny(changes | {"train.steps": 200, "train.batch_size": 128, "sampler.negatives": 256})
    scores = signa.evaluate(signa.train(graph, tmp_path / "run", config))
    assert 1 - scores["probe"]["micro_f1"] < 0.8 * (1 - scores["untrained"]["micro_f1"])


@pytest.mark.parametrize("encoder", ENCODERS)
def test_held_out_nodes_do_not_touch_inductive_weights(tmp_path, encoder):
    edges, x, _, roles = planted_arrays()
    held_out = roles[:, 0] != 1
    rng = np.random.default_rng(1)
    new_edges = np.stack(
        [rng.choice(np.flatnonzero(held_out), 400), rng.integers(211, size=400)], 1
    )
    variants = {
        "original": (edges, x),
        "features": (edges, np.where(held_out[:, None], 100 * x + 7, x)),
        "edges": (np.concatenate([edges[~held_out[edges].any(1)], new_edges]), x),
    }
    graphs = [store(tmp_path / name, 211, *parts, splits=roles) for name, parts in variants.items()]
    for inductive in (True, False):
        config = tiny({"model.encoder": encoder, "train.inductive": inductive})
        first, *others = (signa.train(g, f"{g.path}-{inductive}", config) for g in graphs)
        assert [same_weights(first, other) for other in others] == [inductive] * 2


def test_scaling_is_fitted_on_training_nodes_and_saved(graph, tmp_path):
    run = signa.train(
        graph, tmp_path / "run", tiny({"train.inductive": True, "features.scaling": "standard"})
    )
    training = dense_features(graph)[graph.splits[:, 0] == 1]
    for trained in (True, False):
        torch.testing.assert_close(load_encoder(run, trained).scaler.shift, training.mean(0))


def test_inductive_training_needs_a_stored_split(tmp_path):
    with pytest.raises(SignaError, match="stored split"):
        signa.train(store(tmp_path / "g", 3, []), tmp_path / "run", tiny({"train.inductive": True}))


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize(("size", "edges"), [(1, []), (2, [(0, 1)]), (9, [])])
def test_degenerate_graphs_train_and_embed(tmp_path, encoder, size, edges):
    graph = store(tmp_path / "g", size, edges)
    embeddings = signa.embed(signa.train(graph, tmp_path / "run", tiny({"model.encoder": encoder})))
    assert embeddings.shape == (size, 16)
    assert np.isfinite(embeddings).all()


def test_the_seed_decides_the_weights_and_the_callers_generator_is_untouched(graph, tmp_path):
    before = torch.get_rng_state()
    seeds = {"a": 0, "b": 0, "c": 1}
    a, b, c = (signa.train(graph, tmp_path / k, tiny({"train.seed": v})) for k, v in seeds.items())
    assert same_weights(a, b)
    assert not same_weights(a, c)
    assert torch.equal(before, torch.get_rng_state())


def test_the_log_has_every_step_of_every_epoch(graph, tmp_path):
    lines = logged(signa.train(graph, tmp_path / "run", tiny({"train.epochs": 2})))
    assert [line["step"] for line in lines] == list(range(1, 15))
    assert lines[-1]["anchors"] == 2 * 211
    assert all(line["seconds"] > 0 and line["anchors_per_second"] > 0 for line in lines)


@pytest.mark.parametrize("poisoned", ["loss", "gradient"])
def test_a_non_finite_step_stops_the_run_and_keeps_the_last_checkpoint(
    graph, tmp_path, monkeypatch, poisoned
):
    calls, real = [], norm_jsd

    def failing(z, pairs):
        calls.append(1)
        if len(calls) == 10 and poisoned == "gradient":
            z.register_hook(lambda grad: grad * torch.nan)
        return real(z, pairs) * (torch.inf if len(calls) == 8 and poisoned == "loss" else 1)

    config, run = tiny({"train.checkpoint_every": 5}), signa.Run(tmp_path / "run")
    monkeypatch.setattr(learner, "build_loss", lambda _: failing)
    with pytest.raises(SignaError, match=r"not finite at step (8|10).*step 5 is kept"):
        signa.train(graph, run, config)
    assert run.state().step == 5
    signa.train(graph, run, resume=True)
    assert same_weights(run, signa.train(graph, tmp_path / "clean", config))
    assert [line["step"] for line in logged(run)] == list(range(1, 13))


@pytest.mark.parametrize("sparse_features", [False, True])
def test_mlp_embeddings_are_the_encoders_output_in_node_order(tmp_path, sparse_features):
    graph = planted(tmp_path / "g", sparse_features=sparse_features)
    run = signa.train(graph, tmp_path / "run", tiny({"embed.batch_size": 50}))
    expected = load_encoder(run)(dense_features(graph)).detach()
    np.testing.assert_allclose(signa.embed(run), expected, atol=1e-5)
    half = signa.embed(run, out=tmp_path / "half.npy", settings={"embed.dtype": "fp16"})
    assert half.array.dtype == np.float16
    np.testing.assert_allclose(half, expected, atol=5e-3)


def test_embed_replaces_nothing_unasked(graph, tmp_path):
    run = signa.train(graph, tmp_path / "run", tiny())
    written = signa.embed(run).path.stat().st_mtime_ns
    assert signa.embed(run).path.stat().st_mtime_ns == written
    (tmp_path / "mine.npy").write_text("mine")
    other = planted(tmp_path / "other", 50)
    for arguments, message in [
        ({"out": tmp_path / "mine.npy"}, "--overwrite"),
        ({"settings": {"embed.dtype": "fp16"}}, "--overwrite"),
        ({"settings": {"model.dim": 4}}, "fixed by training"),
        ({"graph": other}, "run's own graph"),
        ({"graph": store(tmp_path / "narrow", 3, []), "out": tmp_path / "n.npy"}, "has 6 features"),
    ]:
        with pytest.raises(SignaError, match=message):
            signa.embed(run, **arguments)
    assert (tmp_path / "mine.npy").read_text() == "mine"
    assert signa.embed(run, other, tmp_path / "mine.npy", overwrite=True).shape == (50, 16)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_the_untrained_score_is_that_of_the_initial_weights(tmp_path, encoder):
    edges, x, labels, roles = planted_arrays()
    labels[::4] = -1
    graph = store(tmp_path / "g", 211, edges, x, labels=labels, splits=roles)
    config = tiny({"model.encoder": encoder, "train.lr": 1e-20, "embed.batch_size": 50})
    scores = signa.evaluate(signa.train(graph, tmp_path / "run", config))
    assert scores["probe"] == scores["untrained"]


def test_rates_and_decay_reach_the_parameters_they_name(graph, tmp_path):
    changes = {"train.projector_lr_scale": 0, "train.vector_lr_scale": 0, "train.weight_decay": 0.5}
    config = tiny(changes | {"model.projector_hidden": None})
    before = Signa(graph.num_features, config).named_parameters()
    after = signa.train(graph, tmp_path / "run", config).tensors("model.")
    moved = [name for name, value in before if not torch.equal(value, after[name])]
    assert moved == ["encoder.linears.0.weight", "encoder.linears.1.weight"]
    assert [name for name in after if "projector" in name] == [
        "projector.0.bias",
        "projector.0.weight",
    ]


def test_only_matrices_decay(graph, tmp_path):
    plain, decayed = (
        signa.train(
            graph, tmp_path / str(decay), tiny({"train.steps": 1, "train.weight_decay": decay})
        )
        for decay in (0, 1)
    )
    for name, value in plain.tensors("model.").items():
        assert torch.equal(value, decayed.tensors("model.")[name]) == (value.ndim == 1), name


def test_the_hidden_layer_has_its_own_share_of_dropout(monkeypatch):
    rates = []
    monkeypatch.setattr(
        "signa_scale.nn.encoder.dropout", lambda x, rate, _: rates.append(rate) or x
    )
    Signa(3, tiny({"model.dropout": 0.5, "model.hidden_dropout_scale": 0.5}))(torch.ones(2, 3))
    assert rates == [0.5, 0.25]
