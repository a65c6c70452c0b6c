import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from graphs import dense_features, logged, tiny

import signa_scale as signa
from signa_scale import Config, registry
from signa_scale.nn.gconv import GConvEncoder
from signa_scale.reporting.tables import score_tables
from signa_scale.training.settings import choose_config

DOCS = Path(__file__).parent.parent / "docs"


def test_the_walkthrough_runs(tmp_path, monkeypatch):
    text = (DOCS / "walkthrough.md").read_text()
    shell, python = (
        "".join(re.findall(f"```{kind}\n(.*?)```", text, re.S)) for kind in ("sh", "python")
    )
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    subprocess.run(["bash", "-e", "-c", shell], check=True)
    assert len(pd.read_parquet("readers.parquet")) == len(pd.read_csv("likes.csv")) == 7
    assert pd.read_csv("new-embeddings.csv").id.tolist() == ["hal", "ida"]
    exec(python, names := {})
    assert abs(names["h"].detach().numpy() - names["embeddings"].array).max() < 1e-5


def python_blocks(page):
    return re.findall("```python\n(.*?)```", page.read_text(), re.S)


def test_the_loader_of_the_api_reference_separates_the_karate_club():
    (script,) = python_blocks(DOCS / "api.md")
    exec(script, names := {})
    h, club = names["embeddings"].detach(), names["data"].y
    cosines = (h @ h.T / h.norm(dim=1) / h.norm(dim=1)[:, None]).fill_diagonal_(-1)
    assert (club[cosines.argmax(1)] == club).float().mean() > 0.7


def test_the_readmes_python_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (script,) = python_blocks(DOCS.parent / "README.md")
    exec(script, names := {})
    assert len(names["vectors"]) == 77 and "Cosette" in names["vectors"].index


def test_the_api_reference_has_every_name_and_argument():
    text = (DOCS / "api.md").read_text()
    for name in signa.__all__:
        assert name in text
        if inspect.isfunction(function := getattr(signa, name)):
            listed = re.search(rf"`{name}\((.*?)\)`", text)[1]
            assert re.findall(r"(?:^|, )\**(\w+)", listed) == list(
                inspect.signature(function).parameters
            )


def test_the_guides_encoder_loss_and_task_each_take_one_file_and_one_line(
    graph, tmp_path, monkeypatch
):
    guide = DOCS / "development.md"
    lines = re.findall(r'Add `"(\w+)": "([\w.]+):(\w+)"` to `(\w+)`', guide.read_text())
    monkeypatch.syspath_prepend(tmp_path)
    for (name, module, member, table), code in zip(lines, python_blocks(guide), strict=True):
        assert code.startswith(f"# {module.replace('.', '/')}.py")
        (tmp_path / f"guide_{name}.py").write_text(code)
        monkeypatch.setitem(getattr(registry, table), name, f"guide_{name}:{member}")
    config = tiny({"model.encoder": "gated", "loss.estimator": "squared", "train.steps": 40})
    run = signa.train(graph, tmp_path / "run", config)
    assert logged(run)[-1]["loss"] < logged(run)[0]["loss"]
    h = signa.load_encoder(run)(dense_features(graph)).detach()
    np.testing.assert_allclose(signa.embed(run), h, atol=1e-5)
    scores = signa.evaluate(run, tasks=["sparsity"])
    assert scores["sparsity"]["near_zero"] == pytest.approx(
        (h.abs() < 0.1).numpy().mean(), abs=1e-3
    )
    assert "near_zero" in str(score_tables(scores)[0])


def test_an_encoder_cannot_change_its_training_layers_and_keep_the_streamed_ones():
    with pytest.raises(TypeError, match="must define `streamed`"):
        type("Changed", (GConvEncoder,), {"transform": lambda *_: None})


def test_the_documented_defaults_are_what_a_user_gets(graph):
    text, chosen = (DOCS / "settings.md").read_text(), choose_config(graph, None, {}, None).flat()
    for key in ("model.encoder", "model.dim", "model.dropout", "embed.width", "train.lr"):
        documented = re.search(rf"\| `{key}` \| `?([\w.,]+)", text)[1]
        assert documented == ",".join(map(str, np.atleast_1d(chosen[key])))


def test_every_setting_is_documented():
    text = (DOCS / "settings.md").read_text()
    assert [key for key in Config().flat() if f"`{key}`" not in text] == []
