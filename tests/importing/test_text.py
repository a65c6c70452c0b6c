import numpy as np
import pandas as pd
import pytest
from graphs import dense_features, tiny

import signa_scale as signa
from signa_scale import SignaError
from signa_scale.importing import text_vectors

EDGES = "source,target/a,b/b,c/c,d"
NODES = "id,title,price/c,Violin strings,3/a,Garden spade,1/d,,4/b,A rake for the garden,2"


def test_text_becomes_the_models_vectors_for_old_and_new_nodes(read, tmp_path, default_text_model):
    graph = read(EDGES, NODES, text="title")
    x = dense_features(graph).numpy()
    assert x.shape == (4, 385) and graph.schema.columns[0].model == default_text_model
    spade, rake, violin, empty = x[:, :384]
    assert spade @ rake > spade @ violin + 0.2 and not empty.any()
    run = signa.train(graph, tmp_path / "run", tiny())
    new = pd.DataFrame({"id": ["z"], "price": [1], "title": ["Garden spade"]})
    np.testing.assert_allclose(
        signa.embed(run, new, tmp_path / "e.npy")[0], signa.embed(run)[0], atol=1e-4
    )


def test_a_model_in_a_folder_is_found_again_from_elsewhere(read, tmp_path, monkeypatch):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import BoW

    monkeypatch.chdir(tmp_path)
    SentenceTransformer(modules=[BoW(["garden", "violin"])]).save("words", create_model_card=False)
    graph = read(EDGES, NODES, text="title", text_model="words", columns="title")
    assert graph.schema.columns[0].model == str(tmp_path / "words")
    assert dense_features(graph).shape == (4, 2)


def test_without_the_extra_the_error_gives_the_install_command(read, monkeypatch):
    monkeypatch.setattr(text_vectors, "find_spec", lambda _: None)
    with pytest.raises(SignaError, match="pip install sentence-transformers"):
        read(EDGES, NODES, text="title", text_model="any")
    with pytest.raises(SignaError, match="--text names"):
        read(EDGES, NODES, text_model="any")


def test_many_sparse_features_stay_sparse_beside_a_text(read, monkeypatch):
    def vectors(texts, _):
        return np.random.default_rng(0).standard_normal((len(texts), 30))

    monkeypatch.setattr(text_vectors, "text_vectors", vectors)
    monkeypatch.setattr("signa_scale.importing.tables.features.text_vectors", vectors)
    nodes = pd.DataFrame(
        {"id": range(900), "title": "x", "city": [f"c{n // 6}" for n in range(900)]}
    )
    graph = read("source,target/0,1", nodes, text="title")
    assert (graph.num_features, graph.manifest.feature_layout) == (180, "sparse")
