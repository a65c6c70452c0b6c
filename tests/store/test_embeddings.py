"""The ids of `Embeddings`, whichever file holds them."""

import numpy as np
import pandas as pd
import pytest
import torch
from graphs import tiny

import signa_scale as signa

IDS = {
    "text": ["007", "7", "a,b", 'say "hi"', "=1+1", "two\nlines", "user:1", "NA"],
    "integers": [40, -3, 2**53 + 1, 7],
    "row numbers": [0, 1, 2, 3],
}


def ring(read, ids):
    edges = pd.DataFrame({"source": ids, "target": ids[1:] + ids[:1]})
    return read(edges, pd.DataFrame({"id": ids, "size": np.arange(len(ids)) + 0.5}))


@pytest.mark.parametrize("out", [None, "x.npy", "x.parquet", "x.csv"])
@pytest.mark.parametrize("ids", IDS.values(), ids=IDS)
def test_rows_are_found_by_the_users_ids(read, tmp_path, ids, out):
    run = signa.train(ring(read, ids), tmp_path / "run", tiny({"train.steps": 2}))
    expected = signa.load_encoder(run)(torch.arange(len(ids))[:, None] + 0.5).detach().numpy()
    written = signa.embed(run, out=out and tmp_path / out)
    for embeddings in (written, signa.Embeddings(str(written.path))):
        assert sorted(embeddings.ids.tolist()) == sorted(ids)
        np.testing.assert_allclose(embeddings.lookup(ids[::-1]), expected[::-1], atol=1e-5)
        np.testing.assert_allclose(embeddings.lookup(ids[2]), expected[2], atol=1e-5)
        frame = embeddings.to_pandas()
        np.testing.assert_allclose(frame.loc[ids], expected, atol=1e-5)
        assert (frame.index.name, frame.columns[0]) == ("id", "e0")
        with pytest.raises(signa.SignaError, match="no node with the id 'nobody'"):
            embeddings.lookup([ids[0], "nobody"])


@pytest.mark.parametrize("out", [None, "x.npy", "x.csv"])
def test_an_id_on_both_sides_needs_its_kind(read, tmp_path, out):
    graph = read("user,film/1,1/1,2/5,2", bipartite=True)
    run = signa.train(graph, tmp_path / "run", tiny({"train.steps": 2}))
    embeddings = signa.embed(run, out=out and tmp_path / out)
    frame = embeddings.to_pandas()
    np.testing.assert_array_equal(
        embeddings.lookup(["film:1", 5]), frame.loc[[("film", 1), ("user", 5)]]
    )
    with pytest.raises(signa.SignaError, match="Write user:1 or film:1"):
        embeddings.lookup(1)
    with pytest.raises(signa.SignaError, match="lookup"):
        embeddings["film:1"]
