"""We replace or delete only what we wrote, only when told to, and only for a whole replacement."""

import shutil
import stat
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from graphs import V1, contents, logged, planted, same_weights, tiny, train_until

import signa_scale as signa
from signa_scale import SignaError
from signa_scale.importing import builder
from signa_scale.store.ownership import RUN_ENTRIES

SIZE = {"nodes": 50, "edges": 100}


@contextmanager
def refused(message, folder):
    """The block fails with `message`, and leaves `folder` as it was."""
    before = contents(folder)
    with pytest.raises(SignaError, match=message):
        yield
    assert contents(folder) == before


def mine(file, text="mine"):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


@pytest.fixture
def run(graph, tmp_path):
    run = signa.train(graph, tmp_path / "run", tiny())
    signa.embed(run)
    return run


@pytest.fixture
def named(tmp_path):
    """A run whose nodes have names."""
    return signa.Run.open(shutil.copytree(V1, tmp_path / "v1") / "mlp")


@pytest.mark.parametrize("flags", [{}, {"resume": True}, {"overwrite": True}])
@pytest.mark.parametrize("name", RUN_ENTRIES)
def test_training_spares_a_folder_that_is_not_a_run(graph, tmp_path, name, flags):
    mine(tmp_path / name, '{"format_version": 1, "graph": "theirs"}')
    with refused("not a run", tmp_path):
        signa.train(graph, tmp_path, tiny(), **flags)


def test_a_run_shares_its_folders_with_the_users_files(graph, tmp_path):
    folder = tmp_path / "project"
    names = [".scratch/a", ".lock", ".embeddings.npy.partial", ".e.csv.work/a", "notes.txt"]
    files = [mine(folder / name) for name in names]
    run = signa.train(graph, folder, tiny({"train.tensorboard": True}))
    files += [mine(folder / name) for name in ("report/plot.png", "tensorboard/notes.txt")]
    signa.embed(run)
    signa.embed(run, out=folder / "e.csv")
    signa.train(graph, run, settings={"train.steps": 13}, resume=True)
    signa.train(graph, run, tiny({"train.tensorboard": True}), overwrite=True)
    assert [file.read_text() for file in files] == ["mine"] * len(files)
    assert len(list(run.tensorboard_folder.glob("events*"))) == 1
    assert not list(folder.rglob("*.signa.*"))


@pytest.mark.parametrize("is_old", [False, True])
def test_a_run_without_its_checkpoint_needs_overwrite(run, named, is_old):
    run = named if is_old else run
    run.checkpoint_file.unlink()
    run.embeddings_file.unlink()
    for flags in ({}, {"resume": True}):
        with refused("is missing.*--overwrite", run.path):
            signa.train(run.graph(), run, tiny(), **flags)
    assert signa.train(run.graph(), run, tiny(), overwrite=True).state().step == 12


@pytest.mark.parametrize("checkpoint_every", [1, 500])
def test_an_overwrite_that_diverges_keeps_the_old_run(graph, run, checkpoint_every):
    before = contents(run.path)
    changes = {"train.lr": 1e30, "train.checkpoint_every": checkpoint_every, "model.dim": 4}
    with pytest.raises(SignaError, match="not finite"):
        signa.train(graph, run, tiny(changes), overwrite=True)
    assert before.items() <= contents(run.path).items()
    assert signa.embed(run).shape == (211, 16)


def test_an_overwrite_that_stopped_is_resumed(graph, run, tmp_path, monkeypatch):
    config = tiny({"model.dim": 4, "train.checkpoint_every": 3})
    train_until(8, monkeypatch, graph, run, config, overwrite=True)
    assert run.config.model.dim == 16
    signa.train(graph, run, resume=True)
    assert same_weights(run, signa.train(graph, tmp_path / "clean", config))
    assert (len(logged(run)), signa.embed(run).shape) == (12, (211, 4))
    assert not run.replacement.path.exists()


@pytest.mark.parametrize("copies_done", range(4))
def test_a_crash_while_runs_are_switched_never_shows_a_mixture(
    graph, run, monkeypatch, copies_done
):
    real, calls = shutil.copyfile, iter(range(copies_done, -1, -1))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(shutil, "copyfile", lambda *files: 1 / next(calls) and real(*files))
        signa.train(graph, run, tiny({"model.dim": 4}), overwrite=True)
    with pytest.raises(SignaError, match="being replaced"):
        signa.embed(run)
    assert signa.embed(signa.train(graph, run, resume=True)).shape == (211, 4)


def test_embed_overwrite_keeps_the_old_results_until_it_succeeds(run, monkeypatch):
    mine(run.scores_file)
    usage = shutil.disk_usage(run.path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with refused("free", run.path):
        signa.embed(run, overwrite=True)


def test_import_replaces_only_what_a_manifest_of_ours_lists(tmp_path):
    mine(tmp_path / "theirs" / "graph.json", '{"format_version": 1, "nodes": []}')
    mine(tmp_path / "theirs" / "x.npy")
    sparse = shutil.copytree(V1 / "sparse", tmp_path / "sparse")
    added = mine(sparse / "x.npy")
    for folder in (tmp_path / "theirs", sparse):
        with refused("not part of a graph store", tmp_path):
            signa.generate(folder, **SIZE, overwrite=True)
    added.unlink()
    assert signa.generate(sparse, **SIZE, overwrite=True).num_nodes == 50


def test_a_file_added_during_an_import_is_kept(tmp_path, monkeypatch):
    store, real = signa.generate(tmp_path / "g", **SIZE).path, builder.write_structure
    monkeypatch.setattr(builder, "write_structure", lambda *a: mine(store / "late") and real(*a))
    with pytest.raises(SignaError, match="holds late"):
        signa.generate(store, **SIZE, overwrite=True)
    assert (store / "late").exists()


def test_a_store_comes_back_if_its_replacement_cannot_be_moved_in(tmp_path, monkeypatch):
    before, real = signa.generate(tmp_path / "g", **SIZE).manifest, Path.rename
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Path, "rename", lambda *a: 1 / 0 if a[0].suffix == ".partial" else real(*a))
        signa.generate(tmp_path / "g", **SIZE, seed=1, overwrite=True)
    assert signa.Graph.open(tmp_path / "g").manifest == before


def test_an_output_never_replaces_an_input_a_store_or_a_run(named, tmp_path):
    nodes = mine(tmp_path / "new" / "nodes.csv", "id,size,colour\nz,1,red\n")
    listed = mine(tmp_path / "e.ids.csv", nodes.read_text())
    (tmp_path / "link.npy").symlink_to(tmp_path / "v1" / "dense" / "x.npy")
    (tmp_path / "link.csv").symlink_to(nodes)
    mine(tmp_path / "ogb" / "raw" / "edge.csv")
    for graph, out, message in [
        (nodes, "new/nodes.csv", "an input"),
        (nodes.parent, "link.csv", "an input"),
        (listed, "e.npy", "an input"),
        (tmp_path / "ogb", "ogb/raw/edge.csv", "an input"),
        (None, "e.npy", "not signa-scale's own"),
        (None, "v1/dense/x.npy", "belongs to the store"),
        (None, "v1/sparse/labels.npy", "belongs to the store"),
        (None, "link.npy", "belongs to the store"),
        (None, "v1/gconv/embeddings.npy", "belongs to the run"),
        (None, "v1/gconv/embeddings-blended.npy", "belongs to the run"),
    ]:
        with refused(message, tmp_path):
            signa.embed(named, graph, tmp_path / out, overwrite=True)
    for _ in range(2):
        assert len(signa.embed(named, nodes.parent, nodes.parent / "e.npy", overwrite=True)) == 1


def test_a_list_of_ids_goes_with_its_matrix_only_if_it_is_ours(run, named, tmp_path):
    signa.embed(named, out=tmp_path / "e.npy")
    signa.embed(run, out=tmp_path / "e.npy", overwrite=True)
    assert not (tmp_path / "e.ids.csv").exists()
    theirs = mine(tmp_path / "e.ids.csv")
    signa.embed(run, out=tmp_path / "e.npy", overwrite=True)
    assert theirs.read_text() == "mine"


@pytest.mark.parametrize("name", ["e.npy", "e.parquet"])
def test_a_replaced_file_keeps_its_permissions_and_links(run, tmp_path, name):
    target = mine(tmp_path / "disk" / name)
    target.chmod(0o640)
    (tmp_path / name).symlink_to(target)
    signa.embed(run, out=tmp_path / name, overwrite=True)
    assert (tmp_path / name).is_symlink()
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    np.testing.assert_array_equal(signa.Embeddings(target), signa.embed(run))
    assert list(target.parent.iterdir()) == [target]


def test_a_replaced_store_or_run_keeps_its_permissions_and_links(graph, run, tmp_path):
    store = planted(tmp_path / "disk" / "g").path
    modes = {store: 0o750, store / "x.npy": 0o600, run.checkpoint_file: 0o600}
    for path, mode in modes.items():
        path.chmod(mode)
    (tmp_path / "link").symlink_to(store)
    signa.generate(tmp_path / "link", **SIZE, overwrite=True)
    signa.train(graph, run, tiny(), overwrite=True)
    assert signa.Graph.open(store).num_nodes == 50
    assert {path: stat.S_IMODE(path.stat().st_mode) for path in modes} == modes


def test_a_report_replaces_only_its_own_files(named, monkeypatch):
    theirs = mine(named.report_folder / "index.html")
    with refused(r"index\.html would be replaced", named.path):
        signa.report(named)
    theirs = theirs.rename(theirs.with_name("mine.html"))
    with monkeypatch.context() as first_release:
        first_release.setattr("signa_scale.reporting.figures.FIGURE_MARK", "Matplotlib")
        signa.report(named)
    signa.report(named)
    edited = mine(named.report_folder / "tsne.png")
    signa.train(named.graph(), named, settings={"train.steps": 4}, resume=True)
    assert set(named.report_folder.iterdir()) == {theirs, edited}


@pytest.mark.parametrize("name", ["sweep.csv", "sweep.png"])
def test_a_sweep_spares_the_users_table_and_figure(graph, tmp_path, name):
    mine(tmp_path / name)
    with refused(name, tmp_path):
        signa.sweep(graph, tmp_path, {"model.dim": [2]}, tiny())


def test_a_sweep_of_another_length_equals_a_fresh_one_and_loses_nothing(
    graph, tmp_path, monkeypatch
):
    def sweep(folder, steps):
        (row,) = signa.sweep(graph, tmp_path / folder, {}, tiny({"train.steps": steps}))
        return row | {"seconds": None}

    with monkeypatch.context() as first_release:
        first_release.setattr("signa_scale.reporting.figures.FIGURE_MARK", "Matplotlib")
        short = sweep("again", 5)
    first = signa.Run(tmp_path / "again" / "base" / "seed-0")
    signa.embed(first)
    first.scores_file.unlink()
    assert sweep("again", 30) == sweep("fresh", 30)
    (longer,) = (tmp_path / "again" / "base").glob("seed-0-*")
    assert same_weights(signa.Run(longer), signa.Run(tmp_path / "fresh" / "base" / "seed-0"))
    assert sweep("again", 5) == short
    assert first.embeddings_file.exists()
