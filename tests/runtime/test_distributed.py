"""Several processes, under the real torchrun, on gloo."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from graphs import CPU, cli, logged, same_weights, set_flags, store, tiny, wait_for_step

import signa_scale as signa
from signa_scale.nn.losses.norm_jsd import norm_jsd
from signa_scale.sampling.anchors import AnchorStream
from signa_scale.store.run import TrainingState
from signa_scale.training.job import build_loader, build_model
from signa_scale.training.plan import Plan

LAUNCH = Path(__file__).parents[2] / "launch"
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node"]
LONG = {"train.steps": 60, "train.checkpoint_every": 10}


@pytest.fixture(autouse=True)
def on_loopback(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PET_LOCAL_ADDR", "127.0.0.1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def on_ranks(ranks, folder, calls):
    """Make API calls, given as (verb, arguments), in one torchrun job."""
    (folder / "calls.json").write_text(json.dumps(calls, default=str))
    script = folder / "script.py"
    script.write_text(
        "import json, sys, signa_scale as signa\n"
        "for verb, arguments in json.load(open(sys.argv[1])):\n"
        "    getattr(signa, verb)(**arguments)\n"
    )
    result = cli(ranks, script, folder / "calls.json", launcher=TORCHRUN)
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.parametrize("ranks", [1, 2, 3, 8])
@pytest.mark.parametrize("sizes", [[101], [2], [7, 30, 1, 16]])
def test_each_node_is_an_anchor_once_an_epoch_across_ranks(sizes, ranks):
    stream = AnchorStream(np.cumsum([0, *sizes]), 8, seed=0)
    config = tiny({"train.epochs": 3}).train
    plans = [list(Plan(stream, config, TrainingState(), rank, ranks)) for rank in range(ranks)]
    steps = [step for together in zip(*plans, strict=True) for step in together if not step.is_idle]
    epochs = np.concatenate([stream.anchors(step.span) for step in steps]).reshape(3, -1)
    assert (np.sort(epochs) == np.arange(sum(sizes))).all()
    assert len({step.loss_weight for step in steps if step.number < len(plans[0])}) <= 1


def one_process_gradient(graph, config, num_batches, scratch):
    loader = build_loader(graph, config, CPU, scratch)
    model, stream, position, loss = build_model(graph, config, loader, CPU), loader.stream, 0, 0
    for _ in range(num_batches):
        batch = loader.load(span := stream.span_at(position))
        loss, position = loss + norm_jsd(model(batch.x, batch.blocks), batch.pairs), span.end
    (loss * stream.batches_per_epoch / stream.epoch_size / num_batches).backward()
    return {name: parameter.grad for name, parameter in model.named_parameters()}, loss / position


def test_three_ranks_give_one_processs_gradient_and_embeddings(graph, tmp_path):
    edges = [(0, 1), (1, 2), (3, 4), (5, 6), (6, 9), (10, 12)]
    several = store(tmp_path / "several", 13, edges, graph_ptr=np.array([0, 3, 10, 13]))
    pair = store(tmp_path / "pair", 2, [(0, 1)])
    plain = {"model.dropout": 0, "features.scaling": "standard", "embed.batch_size": 16}
    gconv = plain | {"model.encoder": "gconv"}
    # Each case is one step: the graph, its settings, and how many ranks have a batch.
    cases = {
        "mlp": (graph, tiny(plain | {"train.steps": 1}), 3),
        "inductive": (graph, tiny(gconv | {"train.steps": 1, "train.inductive": True}), 3),
        "uneven": (graph, tiny(plain | {"train.epochs": 1, "train.batch_size": 200}), 2),
        "graphs": (several, tiny(gconv | {"train.epochs": 1}), 3),
        # GConv would give both one embedding, where the gradient is magnified rounding noise.
        "two-nodes": (pair, tiny(plain | {"train.epochs": 1, "train.batch_size": 1}), 2),
    }
    calls = []
    for name, (source, config, _) in cases.items():
        run = tmp_path / name
        calls.append(("train", {"graph": source.path, "out": run, "settings": config.flat()}))
        calls.append(("embed", {"run": run}))
    on_ranks(3, tmp_path, [*calls, ("evaluate", {"run": tmp_path / "inductive"})])

    for name, (source, config, num_batches) in cases.items():
        run = signa.Run.open(tmp_path / name)
        gradients, loss = one_process_gradient(source, config, num_batches, tmp_path)
        assert [line["loss"] for line in logged(run)] == [pytest.approx(loss.item(), rel=1e-5)]
        for parameter, gradient in gradients.items():
            # After one step, Adam's first moment is a tenth of the gradient.
            moment = run.tensors()[f"optimizer.{parameter}.exp_avg"]
            torch.testing.assert_close(10 * moment, gradient, atol=1e-5, rtol=1e-4)
        alone = signa.embed(run, out=tmp_path / f"{name}.npy")
        np.testing.assert_allclose(np.load(run.embeddings_file), alone, atol=1e-6, rtol=0)
    shared = signa.info(tmp_path / "inductive")["scores"]["untrained"]["micro_f1"]
    assert shared == signa.evaluate(tmp_path / "inductive")["untrained"]["micro_f1"]


def test_ranks_import_once_print_once_and_resume_at_another_count(tmp_path):
    run, changes = signa.Run(tmp_path / "run"), {"train.batch_size": 3000, "train.steps": 2}
    launcher = [*TORCHRUN, "2", "-m", "signa_scale", "--"]
    result = cli("train", "demo", "-o", run.path, *set_flags(changes), launcher=launcher)
    assert (result.returncode, result.stdout) == (0, f"{run.path}\n")
    assert result.stderr.count("Global batch: up to 6,000") == 1
    assert result.stderr.count("Importing demo") <= 1
    assert [path.name for path in (tmp_path / "cache" / "graphs").glob("[a-z]*")] == ["demo"]
    signa.train("demo", run, settings={"train.epochs": 1}, resume=True)
    assert [line["step"] for line in logged(run)] == [1, 2, 3, 4, 5]
    assert run.state().position == 20_000


def test_a_dead_rank_fails_the_job_and_a_restart_continues(graph, tmp_path):
    """The reference is two agents on loopback, so it also shows that they equal one machine."""
    arguments = ["train", graph.path, *set_flags(LONG), "-o"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        head = f"127.0.0.1:{free.getsockname()[1]}"
    environment = os.environ | {"NODES": "2", "GPUS": "1", "HEAD": head}
    command = [LAUNCH / "many-nodes.sh", *arguments, tmp_path / "agents"]
    agents = [subprocess.Popen(command, env=environment) for _ in range(2)]
    assert [agent.wait(120) for agent in agents] == [0, 0]

    run = signa.Run(tmp_path / "run")
    for restarts, step in ((0, 12), (1, 25)):
        environment = os.environ | {"GPUS": "2", "RESTARTS": str(restarts)}
        with subprocess.Popen([LAUNCH / "one-node.sh", *arguments, run], env=environment) as job:
            wait_for_step(run, step)
            psutil.Process(job.pid).children()[-1].kill()
            assert (job.wait(120) == 0) == bool(restarts)
    assert same_weights(run, signa.Run(tmp_path / "agents"))
    assert [line["step"] for line in logged(run)] == list(range(1, 61))


def write_scripts(folder, bodies):
    for name, body in bodies.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)


@pytest.mark.parametrize(
    ("variables", "threads"),
    [({}, 8), ({"SLURM_CPUS_PER_TASK": "6"}, 3), ({"OMP_NUM_THREADS": "1"}, 1)],
)
def test_ranks_share_the_jobs_cores(tmp_path, variables, threads):
    (tmp_path / "rank.py").write_text(
        "import contextlib, joblib, os, signa_scale.cli, sys\n"
        "joblib.cpu_count = lambda **_: 16\n"
        "with contextlib.suppress(SystemExit): signa_scale.cli.main()\n"
        "assert 'torch' not in sys.modules\n"
        "print('threads', os.environ['OMP_NUM_THREADS'])"
    )
    environment = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
    result = cli(tmp_path / "rank.py", launcher=[*TORCHRUN, "2"], env=environment | variables)
    assert result.stdout.count(f"threads {threads}") == 2


@pytest.mark.parametrize(
    ("flags", "passed"),
    [([], "--resume --no-keep-settings g"), (["--resume"], "g --resume")],
)
def test_the_scripts_keep_saved_settings_only_when_asked_to_resume(tmp_path, flags, passed):
    write_scripts(tmp_path, {"torchrun": 'echo "$*"'})
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    result = cli("train", "g", *flags, launcher=[LAUNCH / "one-node.sh"], env=environment)
    assert result.stdout.endswith(f"-- train {passed}\n")


def test_the_slurm_script_runs_each_verb_and_requeues_on_its_signal(tmp_path):
    mocks = {
        "scontrol": 'echo "scontrol $*" >> "$LOG"; echo localhost',
        "srun": 'echo "srun $HEAD $*" >> "$LOG"; [ -z "$WARN" ] || kill -USR1 $PPID',
    }
    write_scripts(tmp_path, mocks)
    job = {"SLURM_JOB_ID": "77", "SLURM_NNODES": "2", "SLURM_JOB_NODELIST": "n[0-1]"}
    job["SLURM_CPUS_PER_TASK"] = "12"
    logs = []
    for warn in ("", "yes"):
        log = tmp_path / f"log{warn}"
        environment = job | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "LOG": log, "WARN": warn}
        cli("g", "r", "-c", "x", launcher=[LAUNCH / "slurm.sbatch"], env=environment)
        logs.append(log.read_text().splitlines()[1:])
    endings = ["many-nodes.sh train g -o r -c x", "many-nodes.sh embed r", "signa-scale evaluate r"]
    assert all(line.endswith(end) for line, end in zip(logs[0], endings, strict=True))
    assert all("--cpus-per-task=12" in line for line in logs[0])
    assert logs[0][0].startswith("srun localhost:20077")
    assert logs[1] == [logs[0][0], "scontrol requeue 77"]
