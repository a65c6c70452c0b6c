"""The default embedding: its channels against dense versions, its choices, and new nodes."""

import numpy as np
import pandas as pd
import pytest
import torch
from graphs import adjacency, dense_features, planted_arrays, same_weights, store, train_until
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import signa_scale as signa
from signa_scale.inference.spectrum import REGULARISATION, write_spectrum
from signa_scale.runtime.process import Runtime
from signa_scale.store.spectrum import Spectrum
from signa_scale.training.settings import choose_config

QUICK = {"train.steps": 30, "train.precision": "fp32", "probe.splits": 2}
SMALL = QUICK | {"model.dim": 24}


def communities(num_nodes=600, seed=0, noise=0.1):
    """Edges that mostly join nodes of one of four classes, and those classes."""
    random, labels = np.random.default_rng(seed), np.arange(num_nodes) % 4
    edges = random.integers(num_nodes, size=(16 * num_nodes, 2))
    is_within = labels[edges[:, 0]] == labels[edges[:, 1]]
    return edges[is_within | (random.random(len(edges)) < noise / 3)], labels


def features_of(kind, labels):
    random = np.random.default_rng(1)
    if kind == "bag of words":
        is_typical = np.arange(400) % 4 == labels[:, None]
        return sparse.csr_array(random.random(is_typical.shape) < 0.005 + 0.06 * is_typical).astype(
            float
        )
    noise = random.standard_normal((len(labels), 1 if kind == "one noisy column" else 40))
    return {"none": None, "dense": noise + 4 * np.eye(4, noise.shape[1])[labels]}.get(kind, noise)


def imported(path, edges, labels, kind="none"):
    matrix = sparse.coo_array((np.ones(len(edges)), edges.T), (len(labels),) * 2)
    return signa.import_graph(
        edges=matrix, features=features_of(kind, labels), labels=labels, out=path
    )


def normalised(graph, added_degree=0):
    links = adjacency(graph.structure).toarray() + np.eye(graph.num_nodes)
    return links / np.sqrt(np.outer(*[links.sum(1) + added_degree] * 2))


@pytest.mark.parametrize("is_on_disk", [False, True])
def test_the_spectrum_holds_the_leading_eigenvectors(tmp_path, monkeypatch, is_on_disk):
    if is_on_disk:
        monkeypatch.setattr("signa_scale.inference.node_tables.MAX_TABLE_BYTES_IN_MEMORY", 0)
        monkeypatch.setattr("signa_scale.inference.spectrum.CHUNK_NODES", 250)
    graph, out = imported(tmp_path / "graph", *communities()), Spectrum.within(tmp_path)
    write_spectrum(graph, Runtime.start("cpu"), out)
    values, vectors = np.linalg.eigh(normalised(graph, REGULARISATION * graph.num_edges / 300))
    np.testing.assert_allclose(np.load(out.values_file)[:4], values[:-5:-1], atol=1e-4)
    cosines = (normalize(np.load(out.file)[:, :4], axis=0) * vectors[:, :-5:-1]).sum(0)
    np.testing.assert_allclose(abs(cosines), 1, atol=1e-3)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "graph",
        *sorted(file.name for file in out),
    ]


@pytest.mark.parametrize("is_on_disk", [False, True])
def test_the_full_channels_are_the_documented_columns(tmp_path, monkeypatch, is_on_disk):
    if is_on_disk:
        monkeypatch.setattr("signa_scale.inference.node_tables.MAX_TABLE_BYTES_IN_MEMORY", 0)
    graph = imported(tmp_path / "graph", *communities(), "dense")
    run = signa.train(graph, tmp_path / "run", settings=SMALL)
    full = signa.embed(run, out=tmp_path / "full.npy", settings={"embed.width": None}).array
    h, far, spectrum, own, near, further = np.split(full, np.cumsum([24, 24, 37, 40, 40]), axis=1)
    links = normalised(graph)
    encoded = normalize(signa.load_encoder(run)(dense_features(graph)).detach())
    np.testing.assert_allclose(h, encoded, atol=1e-5)
    np.testing.assert_allclose(far, 1.4 * normalize(links @ normalize(links @ encoded)), atol=1e-5)
    np.testing.assert_allclose(spectrum, 0.8 * normalize(np.load(run.spectrum.file)), atol=1e-5)
    np.testing.assert_allclose(near, 0.7 * normalize(links @ own), atol=1e-5)
    np.testing.assert_allclose(further, 0.7 * normalize(links @ near), atol=1e-5)
    # The reduced embedding is the best one of its width.
    reduced, singular = signa.embed(run).array, np.linalg.svd(full, compute_uv=False)
    np.testing.assert_allclose(np.linalg.svd(reduced, compute_uv=False), singular[:24], rtol=1e-3)
    with pytest.raises(signa.SignaError, match="Name another file"):
        signa.embed(run, settings={"embed.width": None})


@pytest.mark.parametrize(
    ("kind", "noise", "reads"),
    [
        ("none", 0.1, "spectrum"),
        ("one noisy column", 0.1, "spectrum"),
        ("many noisy columns", 0.1, "spectrum"),
        ("dense", 0.1, "features"),
        ("bag of words", 0.1, "features"),
        ("dense", 3, "spectrum"),
    ],
)
def test_the_default_finds_the_signal_in_the_edges_or_the_features(tmp_path, kind, noise, reads):
    graph = imported(tmp_path / "graph", *communities(noise=noise), kind)
    run = signa.train(graph, tmp_path / "run", settings=QUICK)
    scores = signa.evaluate(run, tasks=["probe", "baseline"])
    assert run.config.features.input == reads
    assert scores["probe"]["micro_f1"] > max(0.85, scores["baseline"]["micro_f1"] - 0.02)
    assert 256 <= signa.embed(run).shape[1] <= 512


def test_the_choice_uses_no_labels(tmp_path):
    edges, labels = communities()
    x = features_of("dense", labels)
    with_labels, without = (
        store(tmp_path / f"{y is None}", 600, edges, x, labels=y) for y in (labels, None)
    )
    assert choose_config(with_labels, None, {}, None) == choose_config(without, None, {}, None)


@pytest.mark.parametrize(
    ("settings", "encoder"),
    [
        ({"model.encoder": "mlp"}, "mlp"),
        ({"model.encoder": "gconv"}, "gconv"),
        ({"sampler.fanout": 3}, "gconv"),
        ({"train.inductive": True}, "gconv"),
    ],
)
def test_asking_for_an_encoder_gives_it_alone(graph, settings, encoder):
    config = choose_config(graph, None, settings, None)
    assert (config.model.encoder, config.embed.channels) == (encoder, ("signa",))


@pytest.mark.parametrize("edges", [[(0, 1)], [(0, 1), (2, 3), (4, 5), (5, 6)]])
@pytest.mark.parametrize("spare_nodes", [0, 40])
def test_tiny_graphs_isolated_nodes_and_many_components_embed(tmp_path, edges, spare_nodes):
    labels = np.arange(np.max(edges) + 1 + spare_nodes) % 2
    run = signa.train(
        imported(tmp_path / "g", np.array(edges), labels), tmp_path / "run", settings=SMALL
    )
    assert np.isfinite(signa.embed(run).array).all()


def frames(edges, labels, nodes, kind):
    """The part of the graph on the first `nodes` nodes, with text ids, in a shuffled order."""
    name = "n{}".format
    links = pd.DataFrame(edges[(edges < nodes).all(1)], columns=["source", "target"]).map(name)
    if kind == "none":
        return {"edges": links.sample(frac=1, random_state=nodes)}
    table = pd.DataFrame(features_of(kind, labels)[:nodes]).add_prefix("x")
    return {
        "edges": links,
        "nodes": table.assign(id=[*map(name, range(nodes))]).sample(frac=1, random_state=nodes),
    }


@pytest.mark.parametrize("is_embedded_first", [False, True])
@pytest.mark.parametrize("kind", ["none", "one noisy column", "dense"])
def test_a_classifier_of_the_old_nodes_works_on_new_ones(tmp_path, kind, is_embedded_first):
    edges, labels = communities()
    old = signa.import_graph(**frames(edges, labels, 500, kind), out=tmp_path / "old")
    run = signa.train(old, tmp_path / "run", settings=SMALL)
    if is_embedded_first:
        signa.embed(run)
    grown = signa.import_graph(**frames(edges, labels, 600, kind), like=run, out=tmp_path / "grown")
    before, after = signa.embed(run), signa.embed(run, grown, tmp_path / "grown.parquet")
    new_ids = np.setdiff1d(after.ids, before.ids)
    old_labels, new_labels = (labels[[int(i[1:]) for i in ids]] for ids in (before.ids, new_ids))
    model = LogisticRegression().fit(before, old_labels)
    assert len(new_ids) >= 100 and model.score(after.lookup(new_ids), new_labels) > 0.95


def test_a_new_node_without_edges_is_embedded_by_its_features(tmp_path):
    edges, labels = communities()
    old = signa.import_graph(**frames(edges, labels, 500, "dense"), out=tmp_path / "old")
    run = signa.train(old, tmp_path / "run", settings=SMALL)
    table = frames(edges, labels, 600, "dense")["nodes"].sort_index()
    new = signa.embed(run, table[500:], tmp_path / "new.npy")
    model = LogisticRegression().fit(signa.embed(run).lookup(table.id[:500]), labels[:500])
    assert model.score(new.lookup(table.id[500:]), labels[500:]) > 0.8


def test_an_unrelated_graph_with_the_same_ids_is_not_taken_for_the_old_one(tmp_path):
    run = signa.train(imported(tmp_path / "old", *communities()), tmp_path / "run", settings=SMALL)
    with pytest.raises(signa.SignaError, match="shares no node"):
        signa.embed(run, imported(tmp_path / "new", *communities(seed=1)), tmp_path / "new.npy")


def test_an_inductive_run_fits_its_spectrum_on_the_training_nodes_only(tmp_path):
    edges, _, labels, roles = planted_arrays()
    is_held_out, runs = roles[:, 0] != 1, []
    extra = np.stack([np.flatnonzero(is_held_out)[:50], np.arange(50)], axis=1)
    for name, links in (("one", edges), ("other", np.concatenate([edges, extra]))):
        graph = store(tmp_path / name, 211, links, labels=labels, splits=roles)
        settings = SMALL | {"train.inductive": True, "features.input": "spectrum", "train.steps": 4}
        runs.append(signa.train(graph, tmp_path / f"{name}-run", settings=settings))
    assert same_weights(*runs)
    with pytest.raises(signa.SignaError, match="holds out"):
        signa.embed(runs[0], out=tmp_path / "x.npy", settings={"embed.channels": "signa,features"})


def test_a_resumed_run_embeds_as_an_unbroken_one(graph, tmp_path, monkeypatch):
    settings = SMALL | {"train.checkpoint_every": 5}
    train_until(12, monkeypatch, graph, tmp_path / "broken", settings=settings)
    resumed = signa.train(
        graph, tmp_path / "broken", settings=settings, resume=True, keep_settings=False
    )
    whole = signa.train(graph, tmp_path / "whole", settings=settings)
    np.testing.assert_array_equal(signa.embed(resumed), signa.embed(whole))
    signa.train(graph, whole, settings={"embed.channels": "signa+1,spectrum"}, resume=True)
    assert not whole.embeddings_file.exists() and not whole.channels_file.exists()
    signa.train(graph, whole, settings=SMALL | {"model.encoder": "mlp"}, overwrite=True)
    assert not any(file.exists() for file in whole.spectrum)


def test_an_encoder_of_the_spectrum_says_what_it_takes(graph, tmp_path):
    run = signa.train(graph, tmp_path / "run", settings=SMALL)
    alone = signa.embed(run, out=tmp_path / "h.npy", settings={"embed.channels": "signa"})
    encoder = signa.load_encoder(run)
    np.testing.assert_allclose(
        encoder(torch.tensor(np.load(run.spectrum.file))).detach(), alone, atol=1e-5
    )
    with pytest.raises(signa.SignaError, match=r"spectrum\.npy"):
        encoder(dense_features(graph))


def test_only_results_are_forced_to_the_disk(tmp_path, monkeypatch):
    graph = imported(tmp_path / "graph", *communities(), "dense")
    run, forced = signa.train(graph, tmp_path / "run", settings=SMALL), []
    monkeypatch.setattr("signa_scale.disk.atomic.synchronise", forced.append)
    signa.evaluate(run)
    signa.embed(run, out=tmp_path / "out.npy")
    matrices = [path.name for path in forced if ".npy" in path.name]
    assert matrices == [".embeddings.npy.signa.partial", ".out.npy.signa.partial"]
