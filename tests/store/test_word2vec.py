import numpy as np
import pandas as pd
import pytest
from graphs import tiny

import signa_scale as signa


@pytest.mark.parametrize(
    "ids", [[3, 10, -2], ["New York", "New%20York", "5%", "é\u00a0\nx", "007"]]
)
def test_word2vec_text_has_one_word_for_each_id_and_reads_back(read, tmp_path, ids):
    run = signa.train(read(pd.DataFrame({"s": ids[:-1], "d": ids[1:]})), tmp_path / "run", tiny())
    plain, written = signa.embed(run), signa.embed(run, out=tmp_path / "x.emb")
    first, *rows = (line.split() for line in written.path.read_text("utf-8").splitlines())
    assert tuple(map(int, first)) == plain.shape
    assert np.array_equal(np.array([row[1:] for row in rows], np.float32), plain)
    assert np.array_equal(written.array, plain)
    assert written.ids.tolist() == plain.ids.tolist() == sorted(ids)
    assert np.array_equal(written.lookup(ids), plain.lookup(ids))


def test_a_bipartite_id_is_written_with_its_kind(read, tmp_path):
    run = signa.train(read("user,item/7,7/8,7", bipartite=True), tmp_path / "run", tiny())
    written = signa.embed(run, out=tmp_path / "x.emb")
    assert written.ids.tolist() == ["user:7", "user:8", "item:7"]
    assert np.array_equal(written.lookup("item:7"), signa.embed(run)[2])
