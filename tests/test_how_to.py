"""Every how-to page runs as it is written, from an empty folder."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from signa_scale.cli import main

PAGES = sorted((Path(__file__).parent.parent / "docs" / "how-to").glob("*.md"))


def run_line(line, monkeypatch):
    """Our own commands run in this process, which spares each the time to import torch."""
    if not line.startswith("signa-scale "):
        subprocess.run(["bash", "-e", "-c", line], check=True)
        return
    monkeypatch.setattr(sys, "argv", shlex.split(line))
    with pytest.raises(SystemExit) as raised:
        main()
    assert not raised.value.code


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_page_runs(page, tmp_path, monkeypatch, request):
    """Blocks run in order. Python blocks share their names, and shell blocks only their files."""
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.S | re.M)
    assert blocks
    if "--text" in page.read_text():
        request.getfixturevalue("default_text_model")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in blocks:
        if language == "sh":
            for line in code.splitlines():
                run_line(line, monkeypatch)
        else:
            exec(code, names)
