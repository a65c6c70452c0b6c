"""Large, close numbers keep their differences from import to embedding."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from graphs import dense_features, tiny
from scipy import sparse
from torch_geometric.data import Data

import signa_scale as signa
from signa_scale import SignaError

N = 40
RNG = np.random.default_rng(0)
X = np.stack([RNG.integers(9, size=N) / 2, 1_700_000_000 + RNG.integers(60, size=N)], axis=1)
RING = np.stack([np.arange(N), np.roll(np.arange(N), 1)], axis=1)
NODES = pd.DataFrame({"id": np.arange(N), "size": X[:, 0], "seen": X[:, 1].astype(int)})


def restored(graph):
    x = dense_features(graph).double().numpy()
    return x + [graph.schema.offsets.get(n, 0) for n in range(x.shape[1])]


@pytest.mark.parametrize("dtype", ["fp32", "fp16"])
def test_timestamps_survive_every_route(read, tmp_path, dtype):
    long = NODES.set_axis(["node", 0, 1], axis=1).melt("node", var_name="feature")
    forms = [
        *(X, torch.tensor(X), sparse.csr_array(X), NODES, NODES.to_csv(index=False), long),
        pd.DataFrame({"id": NODES.id, "vector": list(X)}),
        json.dumps({n: dict(enumerate(row)) for n, row in enumerate(X.tolist())}),
    ]
    graphs = [read(RING, features=form, feature_dtype=dtype) for form in forms]
    np.savez(tmp_path / "g.npz", edges=RING, x=X)
    graphs.append(signa.import_graph(tmp_path / "g.npz", tmp_path / "g", feature_dtype=dtype))
    for graph in graphs:
        assert list(graph.schema.offsets) == [1]
        assert (restored(graph) == X).all()


@pytest.mark.parametrize("dtype", ["fp32", "fp16"])
def test_storing_costs_little_beside_a_columns_spread(read, monkeypatch, dtype):
    monkeypatch.setattr("signa_scale.disk.chunks.CHUNK_VALUES", 900)
    rng = np.random.default_rng(1)
    centres, spreads = 10 ** rng.uniform(-1, 10, 60), 10 ** rng.uniform(-2, 2, 60)
    x = centres * rng.choice([-1, 1], 60) + spreads * rng.standard_normal((2000, 60))
    errors = abs(restored(read(features=x, feature_dtype=dtype)) - x).max(0)
    assert (errors < spreads * {"fp32": 1e-3, "fp16": 1e-2}[dtype]).all()


def test_ordinary_numbers_are_stored_as_they_are(read):
    x = RNG.standard_normal((N, 4)) * [1, 1e9, 1, 0] + [0, 0, 500, 0.1]
    assert (read(features=x).features == x.astype(np.float32)).all()


def test_gaps_placeholders_and_sparse_rows_do_not_hide_timestamps(read):
    seen = NODES.seen.astype(float).mask(NODES.id < 5, 0).mask(NODES.id == 9)
    graph = read(RING, NODES.assign(seen=seen, town=NODES.id), categorical="town")
    np.testing.assert_allclose(restored(graph)[10:, 1], X[10:, 1], rtol=0, atol=0)


@pytest.mark.parametrize("as_table", [True, False])
def test_new_nodes_and_the_encoder_use_the_runs_offsets(read, tmp_path, as_table):
    def features(rows):
        return NODES.iloc[rows] if as_table else X[rows]

    graph = read(RING, features=features(slice(None)))
    run = signa.train(graph, tmp_path / "run", tiny({"train.steps": 1}))
    expected = np.array(signa.embed(run))
    assert len(np.unique(expected, axis=0)) == len(np.unique(X, axis=0))
    for rows in ([3], [4, 8, 9]):
        new = features(rows)
        whole = new if as_table else Data(torch.tensor(new))
        for source in (whole, read(features=new), read(features=new, like=run)):
            found = signa.embed(run, source, tmp_path / "new.npy", overwrite=True)
            np.testing.assert_allclose(found, expected[rows], atol=1e-5)
    encoder = signa.load_encoder(run)
    for x in (dense_features(graph), torch.tensor(X)):
        np.testing.assert_allclose(encoder(x).detach(), expected, atol=1e-5)
    with pytest.raises(SignaError, match="float64"):
        encoder(x=torch.tensor(X).float())


def test_the_same_distances_from_another_offset_are_another_graph(read, tmp_path):
    graph, later = read(RING, features=X), read(RING, features=X + np.array([0, 86_400]))
    run = signa.train(graph, tmp_path / "run", tiny({"train.steps": 1}))
    assert (graph.features == later.features).all()
    assert not run.trained_on(later)
