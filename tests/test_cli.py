import json
import os
import pty
import subprocess
import sys

import numpy as np
import pytest
from graphs import COMMAND, cli, set_flags

from signa_scale.cli import main


@pytest.fixture
def call(monkeypatch, capsys, tmp_path):
    """Runs the command line in this process, and returns its exit code, stdout and stderr."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["signa-scale", *map(str, arguments)])
        with pytest.raises(SystemExit) as raised:
            main()
        return raised.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    return run


def test_the_verbs_from_import_to_evaluate(call):
    assert call("import", "--dataset", "demo", "-o", "data/[b]demo")[0] == 0
    graph = json.loads(call("info", "data/[b]demo", "--json")[1])
    assert (graph["num_nodes"], graph["num_features"]) == (20_000, 64)
    code, out, err = call("train", "data/[b]demo", "-o", "runs/[b]", *set_flags())
    assert (code, out) == (0, "runs/[b]\n")
    assert "Global batch: up to 32 anchors" in err
    assert "Updates: 12" in err
    assert call("embed", "runs/[b]")[1] == "runs/[b]/embeddings.npy\n"
    assert np.load("runs/[b]/embeddings.npy").shape == (20_000, 16)
    scores = json.loads(call("evaluate", "runs/[b]", "--json")[1])
    assert 0 < scores["untrained"]["micro_f1"] < 1
    run = json.loads(call("info", "runs/[b]", "--json")[1])
    assert (run["step"], run["scores"], run["config"]["model"]["dropout"]) == (12, scores, 0.1)
    assert f"{100 * scores['probe']['micro_f1']:.2f}" in call("info", "runs/[b]")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train flikr -o run", "Did you mean flickr?"),
        ("train flickr -o run --set model.dims=3", "Did you mean model.dim?"),
        ("train flickr -o run -c missing.yaml", "neither a file nor a preset"),
        ("train . -o run", "not a graph store"),
        ("train demo -o file", "is a file"),
        ("train demo -o file/run", "file/run"),
        ("import --dataset foto", "Did you mean photo?"),
        ("import --dataset demo -o .", "not the current one"),
        ("generate -o g --nodes 1 --edges 1", "a node for each class"),
        ("embed .", "not a run"),
        ("evaluate . --task magic", "no task named magic"),
    ],
)
def test_a_mistake_gives_one_message(call, tmp_path, arguments, message):
    (tmp_path / "file").write_text("mine")
    code, out, err = call(*arguments.split())
    assert (code, out) == (1, "")
    assert message in err.splitlines()[-1]
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["info", "demo"]])
def test_light_commands_do_not_import_torch(arguments):
    result = cli(*arguments, launcher=[sys.executable, "-X", "importtime", "-m", "signa_scale"])
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "typer" in imported
    assert "torch" not in imported


def test_a_terminal_shows_loss_speed_and_time_left(graph, tmp_path):
    ours, theirs = pty.openpty()
    command = [*COMMAND, "train", graph.path, "-o", tmp_path / "run", *set_flags()]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    subprocess.run(command, stderr=theirs, check=True, env=environment)
    os.set_blocking(ours, False)
    with os.fdopen(ours, "rb") as screen:
        shown = screen.read().decode()
    os.close(theirs)
    assert all(text in shown for text in ("━", "loss", "anchors/s", "left"))
