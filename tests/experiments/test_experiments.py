"""`sweep` and `reproduce`."""

import dataclasses

import layouts
import pandas as pd
import pytest
from graphs import tiny

import signa_scale as signa
from signa_scale import SignaError
from signa_scale.importing.catalog import DATASETS
from signa_scale.reporting.tables import reproduction_tables


def test_a_sweep_ranks_by_validation_and_resumes(graph, tmp_path):
    grid = {"model.dim": [2, 16], "config": ["ablation/none", "ablation/jsd"]}
    rows = signa.sweep(graph, tmp_path, grid, tiny(), seeds=[0, 1])
    scores = [row["validation_micro_f1"] for row in rows]
    assert scores == sorted(scores, reverse=True)
    assert rows[0]["model.dim"] == 16
    assert pd.read_csv(tmp_path / "sweep.csv").micro_f1.tolist() == pytest.approx(
        [r["micro_f1"] for r in rows]
    )
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")
    stamps = {
        file: file.stat().st_mtime_ns for file in tmp_path.rglob("s*.json") if "scores" in file.name
    }
    assert len(stamps) == 8
    assert signa.sweep(graph, tmp_path, grid, tiny(), seeds=[0, 1]) == rows
    assert stamps == {file: file.stat().st_mtime_ns for file in stamps}
    with pytest.raises(SignaError, match=r"model\.dim cannot be 0"):
        signa.sweep(graph, tmp_path / "new", {"model.dim": [4, 0]}, tiny())
    assert not (tmp_path / "new").exists()


def test_reproduce_marks_absent_data(tmp_path, monkeypatch):
    layouts.write(tmp_path / "raw" / "photo", layouts.photo())
    monkeypatch.setenv("SIGNA_RAW", str(tmp_path / "raw"))
    # An address without a scheme fails before any connection is tried.
    monkeypatch.setitem(
        DATASETS, "cs", dataclasses.replace(DATASETS["cs"], urls={"cs.npz": "none"})
    )
    settings = {"model.dim": 8, "train.steps": 2, "probe.splits": 2}
    results = signa.reproduce(tmp_path / "out", ["photo", "cs"], settings, seeds=[0])
    table_2, table_6 = reproduction_tables(results)
    assert table_2.rows[1][:2] == ["photo", "95.32 ± 0.19"]
    assert table_2.rows[1][2].startswith(f"{100 * results['photo']['micro_f1']:.2f}")
    assert table_2.rows[2][2] == table_6.rows[2][2] == "data absent"
