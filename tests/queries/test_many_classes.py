import numpy as np
import pandas as pd
import pytest
from graphs import tiny

import signa_scale as signa


@pytest.mark.parametrize("multilabel", [False, True])
def test_predict_finds_each_of_many_classes(tmp_path, multilabel):
    rng, classes = np.random.default_rng(0), np.arange(1600) % 200
    x = rng.standard_normal((200, 32))[classes] + 0.05 * rng.standard_normal((1600, 32))
    labels = [f"c{n}|g{n % 2}" if multilabel else f"c{n}" for n in classes]
    graph = signa.import_graph(features=x, labels=labels, out=tmp_path / "g")
    assert graph.manifest.label_layout == ("sparse" if multilabel else "dense")
    run = signa.train(graph, tmp_path / "run", tiny({"model.dim": 128}))
    assert (
        pd.read_parquet(signa.predict(run, tmp_path / "p.parquet")).label == labels
    ).mean() > 0.9
