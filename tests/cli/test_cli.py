import json
import os
import pty
import shlex
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from graphs import COMMAND, cli, set_flags

import signa_scale as signa
from signa_scale.cli import main
from signa_scale.importing.tables.numbering import Numbering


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


def test_make_train_never_keeps_an_earlier_setting(call, graph, tmp_path):
    def make_train(*variables):
        make = ["make", "--dry-run", "--assume-old=.venv/installed", "--silent", "train"]
        where = [f"DATASET={graph.path}", f"RUN={tmp_path / 'run'}"]
        recipe = cli(*where, *variables, launcher=make, cwd=Path(__file__).parents[2]).stdout
        return call(*shlex.split(recipe.replace("\\\n", "").splitlines()[0])[1:])

    assert make_train("SET=model.dim=8 train.steps=2")[0] == 0
    assert make_train("SET=model.dim=8 train.steps=3")[0] == 0
    code, _, err = make_train("SET=train.steps=3", "OVERWRITE=0")
    assert (code, signa.info(tmp_path / "run")["step"]) == (1, 3)
    assert "model.dim was 8 and is now 256" in err


def during_a_query(numbering):
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    numbering._database.rows("SELECT max(hash(range)) FROM range(100000000000)")


def dropped_by_a_library(_):
    with suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("press", [during_a_query, dropped_by_a_library])
def test_ctrl_c_stops_an_import_quietly(call, tmp_path, monkeypatch, request, press):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    (tmp_path / "edges.csv").write_text("source,target\n1,2\n")
    monkeypatch.setattr(Numbering, "strays", press)
    assert call("import", "edges.csv", "-o", "g") == (130, "", "Interrupted.\n")
    with pytest.raises(KeyboardInterrupt):
        signa.import_graph("edges.csv", "g")
    assert [path.name for path in tmp_path.iterdir() if path.suffix != ".lock"] == ["edges.csv"]


def test_the_users_text_cannot_drive_the_terminal(call, tmp_path):
    code = "\x1b[2J\x9b\x07\u202e"
    rows = [f"n{n}{code},{n % 3},c{n % 2}{code}" for n in range(8)]
    (tmp_path / "nodes.csv").write_text("\n".join([f"id,size{code},label", *rows]))
    (tmp_path / "edges.csv").write_text(f"source,target\nn0{code},n1{code}\n")
    tables = ["import", "--edges", "edges.csv", "--nodes", "nodes.csv", "-o", f"g{code}"]
    for arguments in [
        [*tables, "--columns", "weight"],
        tables,
        ["info", f"g{code}"],
        ["train", f"g{code}", "-o", "run", *set_flags()],
        ["similar", "run", f"n0{code}"],
        ["similar", "run", f"x{code}"],
    ]:
        shown = "".join(call(*arguments)[1:])
        assert r"\x1b[2J" in shown
        assert shown.replace("\n", "").isprintable()
    assert json.loads(call("similar", "run", f"n0{code}", "--json")[1])[0]["id"].endswith(code)
