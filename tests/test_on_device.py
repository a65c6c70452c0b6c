"""Runs on the device that SIGNA_TEST_DEVICE names: `make gpu-check` names a GPU."""

import itertools
import os
import sys
import warnings

import numpy as np
import pytest
import torch
from graphs import cli, logged, planted, planted_arrays, set_flags, store, tiny

import signa_scale as signa
from signa_scale.nn.model import Signa
from signa_scale.runtime.devices import DTYPES
from signa_scale.runtime.process import Runtime
from signa_scale.runtime.transfer import loaded_ahead
from signa_scale.sampling.neighborhoods import NeighborhoodSampler
from signa_scale.sampling.topology import Topology
from signa_scale.store.run import TrainingState
from signa_scale.tensors.products import sum_rows
from signa_scale.training.job import batches_of, build_loader, build_model
from signa_scale.training.learner import Learner
from signa_scale.training.plan import Plan

DEVICE = os.environ.get("SIGNA_TEST_DEVICE", "")
VISIBLE = os.environ.get("CUDA_VISIBLE_DEVICES")
IS_GPU = DEVICE != "cpu"
ENCODERS = ["mlp", "gconv"]
WHOLE_GRAPH = {"sampler.fanout": -1, "sampler.positives": 0, "sampler.negatives": 256}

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


@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_the_default_recipe_agrees_with_the_cpu(tmp_path, layout):
    graph = planted(tmp_path / "graph", sparse_features=layout == "sparse")
    settings = {"train.steps": 20, "model.dim": 32, "probe.splits": 1}
    run, reference = (
        signa.train(graph, tmp_path / f"run-{n}", settings=settings | {"train.device": device})
        for n, device in enumerate([DEVICE, "cpu"])
    )
    here, there = (np.load(each.spectrum.values_file) for each in (run, reference))
    np.testing.assert_allclose(here, there, atol=1e-3)
    embeddings = signa.embed(run)
    on_cpu = signa.embed(run, out=tmp_path / "cpu.npy", settings={"train.device": "cpu"})
    np.testing.assert_allclose(embeddings, on_cpu, atol=1e-3)
    here, there = signa.evaluate(run), signa.evaluate(run, settings={"train.device": "cpu"})
    assert here["baseline"]["micro_f1"] == pytest.approx(there["baseline"]["micro_f1"], abs=0.05)
    other = planted(tmp_path / "other", 150, sparse_features=layout == "sparse")
    assert signa.embed(run, other, tmp_path / "other.npy").shape == (150, 32)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_weights_links_and_refreshing_agree_with_the_cpu(tmp_path, encoder):
    edges, x, *_ = planted_arrays()
    weights = np.random.default_rng(0).lognormal(size=len(edges))
    graph = store(tmp_path / "graph", 211, edges, x, weights=weights, holdout=0.2)
    changes = {"model.encoder": encoder, "train.steps": 40, "embed.channels": "signa+1,spectrum"}
    cpu = {"train.device": "cpu"}
    run = signa.train(graph, tmp_path / "run", on_device(changes))
    reference = signa.train(graph, tmp_path / "cpu", on_device(changes | cpu))
    # The two draw different batches, so they agree only within the noise of their means.
    noise = np.std(np.subtract(losses(run), losses(reference))) / 40**0.5
    assert np.mean(losses(run)) == pytest.approx(np.mean(losses(reference)), abs=4 * noise + 1e-6)
    here, there = (signa.evaluate(run, settings=where)["links"] for where in ({}, cpu))
    assert here["mrr"] == pytest.approx(there["mrr"], abs=0.005)
    for verb, key in ((signa.recommend, "score"), (signa.similar, "cosine")):
        here, there = ([row[key] for row in verb(run, settings=where)] for where in ({}, cpu))
        np.testing.assert_allclose(here, there, atol=1e-4)
    refreshed = signa.train(graph, tmp_path / "refreshed", start_from=run)
    assert abs(signa.embed(refreshed).array - signa.embed(run).array).mean() < 0.05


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
@pytest.mark.parametrize(
    "changes",
    [
        {"model.encoder": "mlp"},
        {"model.encoder": "gconv"},
        {"model.encoder": "gconv", "train.batch_size": 256} | WHOLE_GRAPH,
    ],
    ids=["mlp", "gconv", "whole graph"],
)
def test_cuda_graphs_change_nothing(graph, tmp_path, precision, changes):
    config = on_device(changes | {"train.precision": precision, "train.steps": 30})
    plain = signa.train(graph, tmp_path / "plain", config, {"train.accelerate": "none"})
    replayed = signa.train(graph, tmp_path / "run", config, {"train.accelerate": "cuda_graphs"})
    np.testing.assert_allclose(losses(replayed), losses(plain), atol=2e-3)


@pytest.mark.parametrize("precision", ["fp16", "auto"])
def test_a_hub_of_70000_neighbours_is_summed_in_half_precision(tmp_path, precision):
    leaves = np.arange(1, 70_001)
    edges = np.stack([np.zeros_like(leaves), leaves], axis=1)
    hub = store(tmp_path / "hub", len(leaves) + 1, edges, np.ones((len(leaves) + 1, 8)))
    config = on_device({"model.encoder": "gconv", "features.scaling": "none"} | WHOLE_GRAPH)
    runtime = Runtime.start(DEVICE, precision)
    sampler = NeighborhoodSampler(
        Topology.of(hub.structure, runtime.device), config.sampler.fanout, config.sampler.backend
    )
    n_id, (block, _) = sampler.sample(torch.zeros(1, dtype=torch.int64, device=DEVICE), seed=0)
    encoder = Signa(8, config).encoder.to(runtime.device)
    encoder.linear(0).weight.data.fill_(1 / 8)
    with runtime.autocast():
        x = torch.ones(len(n_id), 8, device=DEVICE, dtype=DTYPES[runtime.precision])
        total = encoder.transform(0, x, [block])[0].float().tolist()
    assert total == pytest.approx([70_000 / (2 * 70_001) ** 0.5] * len(total), rel=0.005)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_training_leaves_the_callers_generators_and_tf32_alone(graph, tmp_path, encoder):
    def global_state():
        states = [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if IS_GPU else [])]
        return [state.tolist() for state in states], torch.backends.cuda.matmul.fp32_precision

    before = global_state()
    signa.train(
        graph, tmp_path / "run", on_device({"model.encoder": encoder, "train.precision": "auto"})
    )
    assert global_state() == before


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


@pytest.mark.parametrize("home", ["card", "host"])
def test_gconv_inference_sums_where_its_table_fits(graph, tmp_path, monkeypatch, home):
    run = signa.train(graph, tmp_path / "run", on_device({"model.encoder": "gconv"}))
    expected = signa.embed(run, out=tmp_path / "cpu.npy", settings={"train.device": "cpu"})
    if home == "host":
        monkeypatch.setattr(Runtime, "home_for", lambda *_: torch.device("cpu"))
    devices = set()

    def watched(table, *rest):
        devices.add(table.device.type)
        return sum_rows(table, *rest)

    monkeypatch.setattr("signa_scale.sampling.neighbor_sums.sum_rows", watched)
    np.testing.assert_allclose(signa.embed(run), expected, atol=1e-4)
    assert devices == {"cuda" if IS_GPU and home == "card" else "cpu"}


@pytest.mark.skipif(not IS_GPU, reason="a CPU has no streams")
def test_an_abandoned_iterator_waits_for_its_stream(monkeypatch):
    waited = []
    monkeypatch.setattr(torch.cuda.Stream, "synchronize", lambda stream: waited.append(stream))
    device = Runtime.start(DEVICE).device
    loading = loaded_ahead(range(9), lambda n: lambda: torch.ones(n, device=device), 2, device)
    next(loading)
    assert not waited
    loading.close()
    assert len(waited) == 1


@pytest.mark.skipif(not IS_GPU, reason="a CPU keeps everything on the host")
def test_memory_that_torch_only_caches_counts_as_free(monkeypatch):
    free = [100]
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free[0], 10_000))
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: free.insert(0, 5000))
    runtime = Runtime.start(DEVICE)
    assert [runtime.home_for(size).type for size in (2000, 2001)] == ["cuda", "cpu"]


@pytest.mark.skipif(not IS_GPU, reason="runtime/test_gpu_path.py counts reads on a CPU")
@pytest.mark.parametrize("precision", ["fp16", "auto"])
@pytest.mark.parametrize(("encoder", "allowed"), [("mlp", 0), ("gconv", 1)])
def test_a_step_waits_for_the_gpu_at_most_once(graph, tmp_path, encoder, allowed, precision):
    # Making a recording waits too, but only once for each shape.
    config = on_device({"model.encoder": encoder, "train.accelerate": "none"})
    runtime = Runtime.start(DEVICE, precision)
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
