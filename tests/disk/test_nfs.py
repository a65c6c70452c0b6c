"""A cluster's disks. The first tests mean most when `os` removes open files as NFS does."""

import errno
import fcntl
import os
import zipfile
from pathlib import Path

import layouts
import numpy as np
import pandas as pd
import pytest
from graphs import planted, store, tiny, train_until

import signa_scale as signa
from signa_scale import SignaError
from signa_scale.disk.npy import map_array
from signa_scale.disk.row_file import RowFile
from signa_scale.disk.scratch import scratch_folder

GCONV = {"model.encoder": "gconv", "train.inductive": True, "train.steps": 4}


@pytest.fixture
def tidy(tmp_path, monkeypatch, capsys):
    """Call it to check that no scratch file, and no file still in use, has been left."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))

    def check():
        left = [path for path in tmp_path.rglob(".*") if path.suffix != ".queue"]
        assert [path for path in left if not path.name.endswith(".lock")] == []
        assert list((tmp_path / "tmp").glob("signa*")) == []
        assert "Could not remove" not in capsys.readouterr().err

    return check


def test_every_verb_leaves_nothing_behind(graph, tmp_path, tidy):
    run = signa.train(graph, tmp_path / "run", tiny(GCONV | {"train.validate_every": 2}))
    other = {"embed.blend": True, "embed.dtype": "fp16"}
    for verb in (
        lambda: signa.evaluate(run, settings={"embed.blend": True}),
        lambda: signa.embed(run, overwrite=True),
        lambda: signa.embed(run, out=tmp_path / "e.npy", settings=other),
        lambda: signa.embed(run, out=tmp_path / "e.parquet", settings=other),
        lambda: signa.predict(run, tmp_path / "p.csv", settings=other),
        lambda: signa.similar(run, 3, settings=other),
        lambda: signa.evaluate(run, settings=other, tasks=["blended"]),
        lambda: signa.report(run),
        lambda: signa.train(graph, run, tiny(GCONV), overwrite=True),
    ):
        verb()
        tidy()


def test_links_weights_and_refreshing_leave_nothing_behind(read, tmp_path, tidy):
    edges = pd.DataFrame(np.random.default_rng(0).integers(1, 60, (400, 3)), columns=list("uvw"))
    graph = read(edges, weight="w", holdout=0.2)
    run = signa.train(graph, tmp_path / "run", settings={"model.dim": 8, "train.steps": 2})
    new = pd.DataFrame({"u": [99], "v": [3], "w": [2]})
    for verb in (
        lambda: read(edges, holdout=edges[:9]),
        lambda: signa.train(graph, tmp_path / "next", start_from=run),
        lambda: signa.evaluate(run),
        lambda: signa.recommend(run, out=tmp_path / "r.csv"),
        lambda: signa.recommend(run, graph=new),
        lambda: signa.similar(run, graph=new, out=tmp_path / "s.csv"),
    ):
        verb()
        tidy()


def test_tables_and_new_nodes_leave_nothing_behind(read, tmp_path, tidy):
    nodes = pd.DataFrame({"id": list("abcd"), "size": [1, 2, 3, 5], "colour": list("rgrg")})
    run = signa.train(read("a,b/b,c/c,d", nodes, header=False), tmp_path / "run", tiny())
    read("1,2/2,3", features="node,feature,value/1,0,2/2,1,3/3,1,1", header=False)
    tidy()
    for new in (nodes[:2], read(nodes=nodes.assign(colour=list("rrbb")))):
        signa.embed(run, new, tmp_path / "new.npy", overwrite=True)
        tidy()


def test_a_zipped_data_set_leaves_nothing_behind(tmp_path, monkeypatch, tidy):
    (folder := tmp_path / "raw" / "ppi").mkdir(parents=True)
    with zipfile.ZipFile(folder / "ppi.zip", "w") as archive:
        for name, content in layouts.ppi().items():
            archive.writestr(name, content)
    monkeypatch.setenv("SIGNA_RAW", str(folder.parent))
    assert signa.import_graph(dataset="ppi").manifest.multilabel
    tidy()


def test_a_failure_is_reported_as_itself_and_leaves_nothing(graph, tmp_path, monkeypatch, tidy):
    with pytest.raises(SignaError, match="not a finite"):
        store(tmp_path / "g", 2, [(0, 1)], np.array([[1], [np.nan]]))
    train_until(2, monkeypatch, graph, tmp_path / "run", tiny(GCONV))
    run = signa.train(graph, tmp_path / "run", tiny(GCONV))
    monkeypatch.setattr("signa_scale.sampling.neighbor_sums.sum_rows", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        signa.evaluate(run)
    tidy()


def test_files_that_someone_still_maps_can_be_replaced(tmp_path, tidy):
    old = planted(tmp_path / "g")
    assert planted(tmp_path / "g", 50).num_nodes == 50
    with scratch_folder(tmp_path / "scratch") as folder:
        np.save(folder / "x.npy", old.labels)
        held = map_array(folder / "x.npy")
    assert not folder.exists()
    assert (held == old.labels).all()
    del old, held
    tidy()


def test_a_failed_clean_up_keeps_the_result(graph, tmp_path, monkeypatch, capsys):
    def busy(path):
        raise OSError(errno.EBUSY, "Busy", str(path))

    run = signa.train(graph, tmp_path / "run", tiny(GCONV))
    monkeypatch.setattr(Path, "rmdir", busy)
    assert signa.embed(run, out=tmp_path / "e.npy").shape == (211, 16)
    assert "Could not remove" in capsys.readouterr().err
    assert signa.evaluate(run, tasks=["raw"]) == run.scores()


def test_shared_rows_are_written_in_place_and_synchronously(tmp_path, monkeypatch):
    rows, real, flags = np.arange(21, dtype=np.float32).reshape(7, 3), os.pwrite, set()

    def short_write(descriptor, content, position):
        flags.add(fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_DSYNC | os.O_ACCMODE))
        return real(descriptor, content[:5], position)

    monkeypatch.setattr(os, "pwrite", short_write)
    file = RowFile.create(tmp_path / "x.npy", rows.shape, np.float32, is_shared=True)
    for first, last in ((4, 7), (0, 1), (1, 4)):
        file.write(first, rows[first:last])
    assert (np.load(file.path) == rows).all()
    assert flags == {os.O_DSYNC | os.O_WRONLY}


def test_a_client_that_remembers_no_such_file_looks_again(graph, tmp_path, monkeypatch):
    run = signa.train(graph, tmp_path / "run", tiny())
    signa.embed(run)
    hidden, real_stat, real_scandir = set(), os.stat, os.scandir

    def stat(path, **options):
        if isinstance(path, Path) and hidden & {path, *path.parents}:
            raise FileNotFoundError(errno.ENOENT, "No such file", path)
        return real_stat(path, **options)

    def scandir(folder):
        hidden.difference_update([path for path in hidden if path.parent == folder])
        return real_scandir(folder)

    monkeypatch.setattr(os, "stat", stat)
    monkeypatch.setattr(os, "scandir", scandir)
    for path, use in [
        (run.path, run.check_shared),
        (run.path, lambda: signa.Run.open(run)),
        (run.checkpoint_file, run.state),
        (run.embeddings_file, lambda: map_array(run.embeddings_file)),
        (graph.path, lambda: signa.Graph.open(graph.path)),
    ]:
        hidden.add(path)
        use()
        assert not hidden


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_disk_without_locks_is_named_and_can_still_be_read(graph, tmp_path, monkeypatch, code):
    def unsupported(*_):
        raise OSError(code, os.strerror(code))

    run = signa.train(graph, tmp_path / "run", tiny())
    monkeypatch.setattr(fcntl, "flock", unsupported)
    with pytest.raises(SignaError, match="does not support locks"):
        signa.train(graph, tmp_path / "other", tiny())
    assert len(signa.similar(run, 3)) == 10
