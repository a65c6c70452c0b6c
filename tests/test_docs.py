import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd

from signa_scale import Config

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
    assert abs(names["h"].detach().numpy() - names["embeddings"]).max() < 1e-5


def test_every_setting_is_documented():
    text = (DOCS / "settings.md").read_text()
    assert [key for key in Config().flat() if f"`{key}`" not in text] == []
