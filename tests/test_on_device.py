"""Runs on the device that SIGNA_TEST_DEVICE names: `make gpu-check` names a GPU."""

import itertools
import os
import sys
import warnings

import numpy as np
import pytest
import torch
from graphs import cli, logged, planted, set_flags, tiny

import signa_scale as signa
from signa_scale.run import TrainingState
from signa_scale.runtime import Runtime
from signa_scale.training.job import batches_of, build_loader, build_model
from signa_scale.training.learner import Learner
from signa_scale.training.plan import Plan

DEVICE = os.environ.get("SIGNA_TEST_DEVICE", "")
VISIBLE = os.environ.get("CUDA_VISIBLE_DEVICES")
ENCODERS = ["mlp", "gconv"]

pytestmark = pytest.mark.skipif(not DEVICE, reason="run by `make gpu-check`")


@pytest.fixture(autouse=True)
def cards_are_visible(isolated, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    if VISIBLE is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", VISIBLE)


def on_device(changes=None):
    return tiny({"train.device": DEVICE, "train.precision": "fp32"} | (changes or {}))


def losses(run):
    return [line["loss"] for line in logged(run)]


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_training_embedding_and_scoring_agree_with_the_cpu(tmp_path, encoder, layout):
    graph = planted(tmp_path / "graph", sparse_features=layout == "sparse")
    changes = {"model.encoder": encoder, "train.steps": 60, "embed.blend": True}
    run = signa.train(graph, tmp_path / "run", on_device(changes | {"train.precision": "auto"}))
    reference = signa.train(graph, tmp_path / "cpu", on_device(changes | {"train.device": "cpu"}))
    assert np.mean(losses(run)[-30:]) == pytest.approx(np.mean(losses(reference)[-30:]), abs=0.05)
    cpu = {"train.device": "cpu"}
    expected = signa.embed(run, out=tmp_path / "cpu.npy", settings=cpu)
    np.testing.assert_allclose(signa.embed(run), expected, atol=1e-4)
    here, there = signa.evaluate(run), signa.evaluate(run, settings=cpu)
    for task, key in [("probe", "micro_f1"), ("raw", "micro_f1"), ("clustering", "nmi")]:
        assert here[task][key] == pytest.approx(there[task][key], abs=0.05)
    assert signa.predict(run, tmp_path / "labels.parquet").stat().st_size


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("precision", ["fp16", "auto"])
def test_half_precision_follows_fp32(graph, tmp_path, encoder, precision):
    config = on_device({"model.encoder": encoder, "model.dropout": 0, "train.steps": 40})
    full = signa.train(graph, tmp_path / "full", config)
    half = signa.train(graph, tmp_path / "half", config, {"train.precision": precision})
    np.testing.assert_allclose(losses(half), losses(full), atol=0.03)


def test_resuming_restores_the_loss_scaler(graph, tmp_path):
    config = on_device({"train.precision": "fp16", "train.schedule": "constant"})
    run = signa.train(graph, tmp_path / "run", config, {"train.steps": 5})
    signa.train(graph, run, config, resume=True)
    whole = signa.train(graph, tmp_path / "whole", config)
    assert run.state().loss_scaler == whole.state().loss_scaler != {}
    np.testing.assert_allclose(losses(run), losses(whole), atol=1e-3)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_cuda_graphs_change_nothing(graph, tmp_path, precision):
    config = on_device({"train.precision": precision, "train.steps": 30})
    plain = signa.train(graph, tmp_path / "plain", config)
    replayed = signa.train(graph, tmp_path / "run", config, {"train.accelerate": "cuda_graphs"})
    np.testing.assert_allclose(losses(replayed), losses(plain), atol=2e-3)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_features_and_edges_left_on_the_host_train_as_well(graph, tmp_path, monkeypatch, encoder):
    config = on_device({"model.encoder": encoder, "model.dropout": 0, "train.inductive": True})
    resident = signa.train(graph, tmp_path / "resident", config)
    cpu = signa.train(graph, tmp_path / "cpu", config, {"train.device": "cpu"})
    home_for, host = Runtime.home_for, torch.device("cpu")
    monkeypatch.setattr(
        Runtime,
        "home_for",
        lambda self, n: host if n == graph.features.nbytes else home_for(self, n),
    )
    streamed = signa.train(graph, tmp_path / "streamed", config)
    np.testing.assert_allclose(losses(streamed), losses(resident), atol=1e-3)
    monkeypatch.setattr(Runtime, "home_for", lambda *_: host)
    sampled_on_host = signa.train(graph, tmp_path / "host", config)
    np.testing.assert_allclose(losses(sampled_on_host), losses(cpu), atol=1e-3)


def test_one_rank_under_torchrun_matches_no_torchrun(graph, tmp_path, monkeypatch):
    monkeypatch.setenv("PET_LOCAL_ADDR", "127.0.0.1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=1"]
    flags = set_flags(on_device().flat())
    run = signa.Run(tmp_path / "ranked")
    done = cli(
        "-m", "signa_scale", "--", "train", graph.path, "-o", run.path, *flags, launcher=launcher
    )
    assert done.returncode == 0, done.stderr
    alone = signa.train(graph, tmp_path / "alone", on_device())
    np.testing.assert_allclose(losses(run), losses(alone), atol=1e-3)


@pytest.mark.skipif(DEVICE == "cpu", reason="tests/test_gpu_path.py counts reads on a CPU")
@pytest.mark.parametrize("precision", ["fp16", "auto"])
@pytest.mark.parametrize(("encoder", "allowed"), [("mlp", 0), ("gconv", 4)])
def test_a_step_waits_for_the_gpu_at_most_twice_a_hop(graph, tmp_path, encoder, allowed, precision):
    config, runtime = on_device({"model.encoder": encoder}), Runtime.start(DEVICE, precision)
    loader = build_loader(graph, config, runtime, tmp_path)
    learner = Learner(build_model(graph, config, loader, runtime), config, runtime)
    plan = Plan(loader.stream, config.train, TrainingState())
    for step, batch in batches_of(plan, loader, graph, runtime):
        learner.train_step(step, batch)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            for step in itertools.islice(plan, 5):
                learner.train_step(step, loader.load(step.span))
        finally:
            torch.cuda.set_sync_debug_mode("default")
    waits = [
        f"{w.filename}:{w.lineno}" for w in caught if "called a synchronizing" in str(w.message)
    ]
    assert len(waits) <= 5 * allowed, waits
