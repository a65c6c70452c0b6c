"""Stopping, killing and resuming."""

import resource
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from graphs import (
    COMMAND,
    cli,
    logged,
    planted,
    same_weights,
    set_flags,
    tiny,
    train_until,
    wait_for_step,
)

import signa_scale as signa
from benchmarks import kills
from signa_scale import SignaError

LONG = {"train.steps": 150, "train.checkpoint_every": 1000}


def losses(run):
    return [(line["step"], line["loss"]) for line in logged(run)]


@pytest.mark.parametrize(
    "changes",
    [
        {"train.epochs": 2},
        {"model.encoder": "gconv", "train.inductive": True},
        {"train.precision": "fp16"},
        {"train.precision": "bf16", "model.projector_hidden": None},
        {"train.weight_decay": 0.3, "train.projector_lr_scale": 0.1, "train.vector_lr_scale": 0.5},
    ],
)
def test_resuming_mid_epoch_gives_identical_weights(graph, tmp_path, monkeypatch, changes):
    config, run = tiny(changes | {"train.checkpoint_every": 3}), signa.Run(tmp_path / "run")
    for step in (2, 6, 11):
        train_until(step, monkeypatch, graph, run, config, resume=True)
    with run.metrics_file.open("a") as log:
        log.write('{"step": 11, "lo')
    signa.train(graph, run, resume=True)
    clean = signa.train(graph, tmp_path / "clean", config)
    assert same_weights(run, clean)
    assert losses(run) == losses(clean)


def test_kill_9_at_random_moments_loses_nothing(tmp_path):
    assert kills.survives(tmp_path, kills=2, steps=250) == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_writes_a_checkpoint_and_a_second_job_is_refused(graph, tmp_path, number):
    run = signa.Run(tmp_path / "run")
    command = [*COMMAND, "train", graph.path, "-o", run, *set_flags(LONG)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
        wait_for_step(run, 3)
        job.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(SignaError, match="Another job"):
                signa.train(graph, run, tiny(), overwrite=True)
        finally:
            job.send_signal(number)
            job.send_signal(signal.SIGCONT)
        assert "Continue with --resume" in job.stderr.read()
    assert job.returncode == 128 + number
    assert 3 <= run.state().step == len(logged(run))
    signa.train(graph, run, resume=True)
    assert same_weights(run, signa.train(graph, tmp_path / "clean", run.config))


def test_a_finished_run_is_left_alone_or_extended(graph, tmp_path):
    config = tiny({"train.schedule": "constant"})
    run = signa.train(graph, tmp_path / "run", config)
    before = np.array(signa.embed(run))
    assert signa.evaluate(run)["step"] == 12
    signa.train(graph, run, resume=True)
    assert run.embeddings_file.exists()

    signa.train(graph, run, settings={"train.steps": 20}, resume=True)
    assert not run.embeddings_file.exists()
    assert signa.info(run)["scores"] is None
    assert signa.evaluate(run)["step"] == 20
    assert not np.allclose(signa.embed(run), before)
    assert same_weights(run, signa.train(graph, tmp_path / "long", config, {"train.steps": 20}))


def test_a_resume_that_cannot_be_right_is_refused_by_name(graph, tmp_path):
    run = signa.train(graph, tmp_path / "run", tiny())
    saved = {file: file.read_bytes() for file in run.path.glob("[a-z]*")}
    for store, settings, message in [
        (planted(tmp_path / "other", 100), {}, "another graph"),
        (graph, {"model.dim": 8}, "model.dim was 16 and is now 8"),
        (graph, {"train.seed": 1}, "train.seed was 0"),
        (graph, {"train.lr": 0.5}, "train.lr was"),
        (graph, {"train.steps": 5}, "already has 12 updates"),
    ]:
        with pytest.raises(SignaError, match=message):
            signa.train(store, run, settings=settings, resume=True)
    with pytest.raises(SignaError, match=r"--resume.*--overwrite"):
        signa.train(graph, run, tiny())
    assert saved == {file: file.read_bytes() for file in run.path.glob("[a-z]*")}


def test_overwrite_touches_only_a_runs_own_files(graph, tmp_path):
    run = signa.train(graph, tmp_path / "run", tiny())
    signa.evaluate(run)
    (run.path / "notes.txt").write_text("mine")
    signa.train(graph, run, tiny({"train.steps": 3}), overwrite=True)
    assert len(logged(run)) == 3
    assert not run.scores_file.exists()
    assert (run.path / "notes.txt").exists()


def test_a_run_finds_a_graph_that_moved_with_it_and_refuses_a_changed_one(tmp_path):
    signa.train(planted(tmp_path / "a" / "graph"), tmp_path / "a" / "run", tiny())
    (tmp_path / "a").rename(tmp_path / "b")
    assert len(signa.embed(tmp_path / "b" / "run")) == 211
    planted(tmp_path / "b" / "graph", 100)
    with pytest.raises(SignaError, match="gone from"):
        signa.evaluate(tmp_path / "b" / "run")


def test_a_damaged_checkpoint_is_named(graph, tmp_path):
    run = signa.train(graph, tmp_path / "run", tiny())
    run.checkpoint_file.write_bytes(run.checkpoint_file.read_bytes()[:-1])
    with pytest.raises(SignaError, match=r"checkpoint\.safetensors is damaged"):
        signa.train(graph, run, resume=True)


@pytest.mark.parametrize("verb", ["generate", "train", "embed"])
def test_a_failed_write_leaves_nothing_that_passes_for_complete(graph, tmp_path, verb):
    run = signa.train(graph, tmp_path / "run", tiny())
    checkpoint = run.checkpoint_file.read_bytes()
    arguments = {
        "generate": ["-o", tmp_path / "g", "--nodes", 100, "--edges", 100],
        "train": [graph.path, "-o", run.path, "--resume", "--set", "train.steps=15"],
        "embed": [run.path],
    }[verb]
    limit = resource.RLIMIT_FSIZE, (8000, 8000)
    result = cli(verb, *arguments, preexec_fn=lambda: resource.setrlimit(*limit))
    assert result.returncode == 1
    assert "free some space" in result.stderr
    assert run.checkpoint_file.read_bytes() == checkpoint
    assert not any(path.exists() for path in (tmp_path / "g", run.embeddings_file))
    assert not list(tmp_path.rglob("*.partial"))


@pytest.mark.parametrize("verb", ["generate", "embed"])
def test_a_kill_while_writing_leaves_nothing_that_passes_for_complete(graph, tmp_path, verb):
    run = signa.train(graph, tmp_path / "run", tiny({"model.encoder": "gconv"}))
    out, call = {
        "generate": (tmp_path / "g", f"generate('{tmp_path / 'g'}', nodes=50, edges=99)"),
        "embed": (run.embeddings_file, f"embed('{run.path}')"),
    }[verb]
    code = f"import os, signa_scale as signa; os.fsync = lambda _: os._exit(9); signa.{call}"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 9
    assert list(tmp_path.rglob("*.partial"))
    assert not out.exists()
    assert eval(f"signa.{call}").path == out
    assert not list(tmp_path.rglob("*.partial"))


def test_disk_space_is_checked_first(graph, tmp_path, monkeypatch, capsys):
    run = signa.train(graph, tmp_path / "run", tiny())
    assert "will need" in capsys.readouterr().err
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(SignaError, match=r"Embedding needs .* free"):
        signa.embed(run)
    with pytest.raises(SignaError, match=r"Importing this graph needs .* free"):
        signa.import_graph(dataset="demo")


def test_embeddings_that_overflow_fp16_are_refused(graph, tmp_path):
    changes = {"model.layer_norm": False, "train.lr": 1000, "train.steps": 2, "embed.dtype": "fp16"}
    run = signa.train(graph, tmp_path / "run", tiny(changes))
    with pytest.raises(SignaError, match="does not fit in float16"):
        signa.embed(run)
    assert not run.embeddings_file.exists()


def test_running_out_of_memory_names_the_setting(graph, tmp_path, monkeypatch):
    run = signa.train(graph, tmp_path / "run", tiny())
    monkeypatch.setattr(
        "signa_scale.nn.layers.affine", lambda *_: torch.empty(2**60, dtype=torch.uint8)
    )
    with pytest.raises(SignaError, match=r"Out of memory.*train\.batch_size"):
        signa.train(graph, tmp_path / "again", tiny())
    with pytest.raises(SignaError, match=r"Out of memory.*embed\.batch_size"):
        signa.embed(run)
