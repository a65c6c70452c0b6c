"""Mixed precision, and the choice of device and of torch build, with mocked cards."""

import numpy as np
import pytest
import torch
from graphs import logged, store, tiny, topology

import signa_scale as signa
from signa_scale.nn.losses.norm_jsd import norm_jsd
from signa_scale.nn.model import Signa
from signa_scale.runtime import devices, torch_build
from signa_scale.sampling.neighborhoods import NeighborhoodSampler
from signa_scale.sampling.pairs import PairSampler
from signa_scale.tensors.rows import as_tensor

HALVES = [torch.float16, torch.bfloat16]
CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
CUDA_12 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]
V100 = "Tesla V100-SXM2-32GB, 7.0, 580.65.06"


def sample_pairs(graph, anchors, negatives=48):
    sampler = PairSampler(topology(graph), tiny({"sampler.negatives": negatives}).sampler)
    return sampler.sample(torch.tensor(anchors), range(graph.num_nodes), torch.Generator())


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("negatives", [4, 100])
@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (0, 0), (0, 1), (300, 300)])
def test_the_loss_is_finite_on_degenerate_embeddings(graph, dtype, signs, negatives):
    rows, pairs = sample_pairs(graph, range(20), negatives)
    z = torch.tensor(signs)[rows % 2, None] * torch.linspace(0.3, 2, 8)
    z = z.to(dtype).requires_grad_()
    with torch.autocast("cpu", dtype):
        loss = norm_jsd(z, pairs)
    assert loss.dtype == torch.float32
    assert loss.isfinite()
    assert torch.autograd.grad(loss, z)[0].isfinite().all()


@pytest.fixture(scope="module")
def star(tmp_path_factory):
    edges = np.stack([np.zeros(70_000), np.arange(1, 70_001)], axis=1)
    x = 3 + np.random.default_rng(0).standard_normal((70_001, 6))
    return store(tmp_path_factory.mktemp("star") / "g", 70_001, edges, x)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("fanout", [10, -1])
def test_a_star_with_70000_leaves_stays_finite_and_close_to_fp32(star, dtype, fanout):
    config = tiny(
        {
            "model.encoder": "gconv",
            "model.dropout": 0,
            "features.scaling": "none",
            "sampler.fanout": fanout,
        }
    )
    rows, pairs = sample_pairs(star, [0, 5, 9])
    n_id, blocks = NeighborhoodSampler(
        topology(star), config.sampler.fanout, config.sampler.backend
    ).sample(rows, seed=0)
    model, x = Signa(6, config), as_tensor(star.features)[n_id]
    with torch.autocast("cpu", dtype):
        z = model(x, blocks)
        loss = norm_jsd(z, pairs)
    assert z.dtype == dtype
    torch.testing.assert_close(z.float(), model(x, blocks), atol=0.1, rtol=0.05)
    assert loss.isfinite()
    assert all(g.isfinite().all() for g in torch.autograd.grad(loss, model.parameters()))


@pytest.mark.parametrize("encoder", ["mlp", "gconv"])
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_half_precision_training_tracks_fp32(graph, tmp_path, precision, encoder):
    config = tiny({"train.steps": 40, "model.encoder": encoder})
    full = signa.train(graph, tmp_path / "full", config)
    half = signa.train(graph, tmp_path / "half", config, {"train.precision": precision})
    losses = [np.mean([line["loss"] for line in logged(run)[-10:]]) for run in (full, half)]
    assert losses[0] != losses[1]
    assert losses[0] == pytest.approx(losses[1], abs=0.02)
    assert bool(half.state().loss_scaler) == (precision == "fp16")


def test_the_loss_scaler_skips_an_overflow_and_is_restored(graph, tmp_path, monkeypatch):
    scaler = torch.amp.GradScaler
    monkeypatch.setattr(
        torch.amp, "GradScaler", lambda *a, **k: scaler(*a, init_scale=2.0**40, **k)
    )
    config = tiny({"train.precision": "fp16", "train.steps": 3})
    run = signa.train(graph, tmp_path / "run", config)
    assert run.state().loss_scaler["scale"] == 2.0**37
    initial = Signa(graph.num_features, config).projector.state_dict()
    torch.testing.assert_close(run.tensors("model.projector."), initial, rtol=0, atol=0)
    signa.train(graph, run, settings={"train.steps": 5}, resume=True)
    assert run.state().loss_scaler["scale"] == 2.0**35


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Call with nvidia-smi's lines, and with the architectures of a CUDA torch if there is one."""

    def pretend(*lines, architectures=None):
        script = tmp_path / "nvidia-smi"
        cards = [line.split(", ") for line in lines]
        names = "".join(f"echo '{name}, {driver}'; " for name, _, driver in cards)
        capabilities = "".join(f"echo {c}; " if c else "exit 2; " for _, c, _ in cards)
        script.write_text(f"#!/bin/sh\ncase $1 in *cap) {capabilities} :;; *) {names} :;; esac")
        script.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: architectures is not None)
        if architectures:
            card = torch_build.find_cards()[0]
            monkeypatch.setattr(torch.version, "cuda", "12.6")
            monkeypatch.setattr(torch.cuda, "device_count", lambda: len(lines))
            monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: architectures)
            monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: card.capability)
            monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: card.name)
            monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda: True)

    return pretend


@pytest.mark.parametrize(
    ("lines", "build"),
    [
        ([], "cpu"),
        ([V100], "cu126"),
        (["Tesla V100, , 470.57.02"], "cu126"),
        (["NVIDIA H100 80GB HBM3, 9.0, 580.65.06"], "cu132"),
        (["NVIDIA H100 80GB HBM3, 9.0, 550.54.15"], "cu126"),
        (["NVIDIA A100, 8.0, 580.65.06", V100], "cu126"),
        (["NVIDIA B200, 10.0, 580.65.06"], "cu132"),
    ],
)
def test_install_picks_a_build_that_runs_on_the_card(machine, lines, build):
    machine(*lines)
    assert torch_build.choose_build(torch_build.find_cards()) == build


@pytest.mark.parametrize(
    ("driver", "advice"), [("570.86", r"driver 580 or later.*2\.11\.0\+cu128"), ("580.1", "=cu132")]
)
def test_a_blackwell_card_is_not_sent_to_a_build_that_its_driver_cannot_run(
    machine, driver, advice
):
    machine(f"NVIDIA GeForce RTX 5090, 12.0, {driver}", architectures=CUDA_12)
    with pytest.raises(signa.SignaError, match=advice):
        devices.choose_device("auto")


def test_cuda_n_is_the_card_of_a_machines_first_rank(machine):
    machine(V100, V100, V100, architectures=CUDA_12)
    assert [devices.choose_device("cuda:1", rank).index for rank in (0, 1)] == [1, 2]
    with pytest.raises(signa.SignaError, match="only 3 can be seen"):
        devices.choose_device("cuda:1", local_rank=2)


def test_compile_is_refused_on_a_v100(machine):
    machine(V100, architectures=CUDA_12)
    with pytest.raises(signa.SignaError, match="Triton"):
        devices.require_compiler(devices.choose_device("auto"))


@pytest.mark.parametrize(
    ("line", "architectures", "precision"),
    [
        (V100, CUDA_12, "fp16"),
        ("T4, 7.5, 580.1", CUDA_13, "fp16"),
        ("L4, 8.9, 580.1", CUDA_13, "bf16"),
    ],
)
def test_precision_follows_the_card(machine, line, architectures, precision):
    machine(line, architectures=architectures)
    device = devices.choose_device("auto")
    assert (device.type, devices.choose_precision("auto", device)) == ("cuda", precision)
    if precision == "fp16":
        with pytest.raises(signa.SignaError, match="no native bf16"):
            devices.choose_precision("bf16", device)
    with pytest.raises(signa.SignaError, match="only 1 can be seen"):
        devices.choose_device("auto", local_rank=1)


@pytest.mark.parametrize("architectures", [None, CUDA_13])
def test_a_gpu_that_torch_cannot_use_is_never_a_silent_cpu_run(machine, architectures):
    machine(V100, architectures=architectures)
    with pytest.raises(signa.SignaError, match=r"V100.*make install TORCH=cu126.*whl/cu126"):
        devices.choose_device("auto")
    assert devices.choose_device("cpu").type == "cpu"


@pytest.mark.parametrize("has_bf16", [False, True])
def test_without_a_gpu_precision_follows_the_cpu(machine, monkeypatch, has_bf16):
    machine()
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bf16)
    chosen = devices.choose_precision("auto", devices.choose_device("auto"))
    assert chosen == ("bf16" if has_bf16 else "fp32")
    with pytest.raises(signa.SignaError, match="no GPU"):
        devices.choose_device("cuda")
