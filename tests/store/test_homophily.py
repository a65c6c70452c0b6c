"""Equations 1 to 3."""

import os

import numpy as np
import pytest
from graphs import store

import signa_scale as signa


def test_homophily_by_hand(tmp_path, monkeypatch):
    monkeypatch.setattr("signa_scale.store.adjacency.CHUNK_VALUES", 2)
    edges, labels = [(0, 1), (0, 2), (0, 3), (2, 4)], np.array([0, 0, 1, 0, -1, 1])
    found = signa.info(store(tmp_path / "g", 6, edges, labels=labels))["homophily"]
    assert found["global"] == pytest.approx(2 / 3)
    assert found["mean_local_ratio"] == pytest.approx((2 / 3 + 1 + 0 + 1) / 4)
    assert found["local_count_histogram"][:4] == [1, 2, 1, 0]


def test_homophily_of_physics_is_the_papers(published):
    published("physics")
    assert round(signa.info("physics")["homophily"]["global"], 4) == 0.9314


def test_homophily_of_flickr_is_the_papers(tmp_path):
    if not (folder := os.environ.get("SIGNA_FLICKR")):
        pytest.skip("set SIGNA_FLICKR to a folder with Flickr's files; feats.npy is not needed")
    graph = signa.import_graph(folder, tmp_path / "flickr")
    assert round(signa.info(graph)["homophily"]["global"], 4) == 0.3195
