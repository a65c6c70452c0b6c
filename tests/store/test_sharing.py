"""A run that others read, and whose graph is copied, corrected or damaged."""

import errno
import hashlib
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from graphs import V1, contents, planted, planted_arrays, store, tiny

import signa_scale as signa
from signa_scale import SignaError
from signa_scale.store import checksums

HALF, BLEND = {"embed.dtype": "fp16"}, {"embed.blend": True}


@pytest.fixture
def run(graph, tmp_path):
    return signa.train(graph, tmp_path / "run", tiny())


def make_read_only(folder, monkeypatch):
    """Permissions do not bind root, so the refusal of a read-only mount is imitated."""
    real = os.open

    def open_for_reading(path, flags, *rest, **options):
        if flags & os.O_ACCMODE and Path(path).is_relative_to(folder):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS), path)
        return real(path, flags, *rest, **options)

    monkeypatch.setattr(os, "open", open_for_reading)


@pytest.mark.parametrize("is_embedded", [False, True])
@pytest.mark.parametrize("obstacle", ["read-only", "busy"])
def test_readers_need_no_lock(run, tmp_path, monkeypatch, request, obstacle, is_embedded):
    twin = shutil.copytree(run.path, tmp_path / "twin")
    if is_embedded:
        signa.embed(run)
    before = contents(run.path)
    if obstacle == "read-only":
        make_read_only(run.path, monkeypatch)
        assert signa.evaluate(run, tasks=["raw"]) == signa.evaluate(twin, tasks=["raw"])
    else:
        (lock := run.lock()).__enter__()
        request.addfinalizer(lambda: lock.__exit__(None, None, None))
    for settings in ({}, BLEND):
        assert signa.similar(run, 3, settings=settings) == signa.similar(twin, 3, settings=settings)
    np.testing.assert_array_equal(signa.embed(run, out=tmp_path / "e.parquet"), signa.embed(twin))
    assert signa.predict(run, tmp_path / "p.csv").exists()
    if is_embedded:
        assert signa.embed(run).path == run.embeddings_file
    for write in (lambda: signa.embed(run, overwrite=True), lambda: signa.report(run)):
        with pytest.raises(SignaError, match=r"Another job|Cannot write in"):
            write()
    assert contents(run.path) == before


def test_fp16_embeddings_are_never_served_as_fp32(run, tmp_path):
    twin = shutil.copytree(run.path, tmp_path / "twin")
    signa.similar(twin, 3, settings=HALF)
    exact = signa.embed(twin).array
    assert exact.dtype == np.float32
    signa.embed(run, settings=HALF)
    signa.evaluate(run, settings=HALF, tasks=["raw"])
    np.testing.assert_array_equal(signa.embed(run, out=tmp_path / "e.csv"), exact)
    np.testing.assert_array_equal(*(signa.embed(path, settings=BLEND) for path in (run, twin)))
    assert signa.similar(run, 3) == signa.similar(twin, 3)
    assert signa.evaluate(run, tasks=["probe"]) == signa.evaluate(twin, tasks=["probe"])
    with pytest.raises(SignaError, match=r"holds fp16.*--overwrite"):
        signa.embed(run)
    np.testing.assert_array_equal(signa.embed(run, overwrite=True), exact)


@pytest.mark.parametrize("settings", [{}, BLEND])
@pytest.mark.parametrize("damage", [np.s_[:-1], np.s_[:, :-1], np.s_[0], "cut"], ids=str)
def test_embeddings_of_the_wrong_shape_are_refused(run, tmp_path, damage, settings):
    file = signa.embed(run, settings=settings).path
    whole = np.load(file)
    os.truncate(file, 500) if damage == "cut" else np.save(file, whole[damage])
    for use in (
        lambda: signa.embed(run, settings=settings),
        lambda: signa.embed(run, out=tmp_path / "e.csv", settings=settings),
        lambda: signa.similar(run, 3, settings=settings),
        lambda: signa.evaluate(run, settings=settings),
    ):
        with pytest.raises(SignaError, match=f"{file.name}.*embed --overwrite"):
            use()
    np.testing.assert_array_equal(signa.embed(run, settings=settings, overwrite=True), whole)


def edit(file):
    if file.suffix == ".json":
        file.write_text(file.read_text().replace("blue", "teal"))
    else:
        np.lib.format.open_memmap(file, "r+").flat[-1] += 1
    os.utime(file, ns=(0, 0))


@pytest.mark.parametrize("always_read", [0, 1 << 22])
def test_an_edit_of_any_file_of_a_store_is_noticed(read, tmp_path, monkeypatch, always_read):
    monkeypatch.setattr(checksums, "ALWAYS_READ_BYTES", always_read)
    nodes = "id,colour,label,split/a,blue,x,train/b,blue,y,test/c,red,y,val"
    new = read("source,target/a,b", nodes, split="split").path
    cases = [(new, file.name) for file in [*new.glob("*.npy"), new / "schema.json"]]
    for number, (path, name) in enumerate([*cases, (V1 / "dense", "x.npy")]):
        graph = signa.Graph.open(shutil.copytree(path, tmp_path / str(number)))
        edit(graph.path / name)
        for stored in (graph, graph.path):
            with pytest.raises(SignaError, match="cannot be edited in place"):
                signa.train(stored, tmp_path / "run", tiny())


def test_large_files_are_read_once_for_a_copy_and_never_for_a_move(tmp_path, monkeypatch):
    planted(tmp_path / "first").path.rename(tmp_path / "moved")
    shutil.copytree(tmp_path / "moved", tmp_path / "copy", copy_function=shutil.copyfile)
    os.utime(tmp_path / "copy" / "x.npy", ns=(0, 0))
    shutil.copytree(V1 / "dense", tmp_path / "old")
    monkeypatch.setattr(checksums, "ALWAYS_READ_BYTES", 0)
    real, read = hashlib.file_digest, []
    monkeypatch.setattr(hashlib, "file_digest", lambda *a: read.append(a[0].name) or real(*a))
    for name, times in {"moved": 0, "copy": 1, "old": 1}.items():
        before = contents(tmp_path / name)
        for _ in range(3):
            checksums._remembered_digests.cache_clear()
            signa.Graph.open(tmp_path / name)
        assert read.count(str(tmp_path / name / "x.npy")) == times
        assert contents(tmp_path / name) == before


def test_a_copy_is_read_once_a_process_without_a_writable_cache(tmp_path, monkeypatch):
    old = shutil.copytree(V1 / "dense", tmp_path / "old")
    make_read_only(tmp_path / "cache", monkeypatch)
    monkeypatch.setattr(checksums, "ALWAYS_READ_BYTES", 0)
    real, read = hashlib.file_digest, []
    monkeypatch.setattr(hashlib, "file_digest", lambda *a: read.append(a[0].name) or real(*a))
    signa.train(old, tmp_path / "run", tiny())
    assert read.count(str(old / "x.npy")) == 1


def test_equal_arrays_with_other_category_names_are_another_graph(read, tmp_path):
    ours, theirs = (read(nodes=f"id,c/1,{x}/2,{y}/3,{x}") for x, y in ("ab", "bc"))
    assert (ours.features == theirs.features).all()
    assert ours.manifest.fingerprint != theirs.manifest.fingerprint
    run = signa.train(ours, tmp_path / "run", tiny())
    b = signa.embed(run)[1]
    for name in ("e.npy", "e.csv"):
        np.testing.assert_allclose(signa.embed(run, theirs, tmp_path / name)[0], b, atol=1e-6)
    with pytest.raises(SignaError, match="not the graph"):
        signa.evaluate(run, graph=theirs)


@pytest.mark.parametrize(
    ("settings", "survives"),
    [
        ({}, {"labels", "splits"}),
        ({"train.inductive": True}, {"labels"}),
        ({"train.validate_every": 50}, set()),
    ],
)
def test_a_run_survives_corrections_of_what_it_never_saw(tmp_path, settings, survives):
    edges, x, labels, roles = planted_arrays()
    parts = {"edges": edges, "x": x, "labels": labels, "splits": roles}
    run = signa.train(store(tmp_path / "g", 211, **parts), tmp_path / "run", tiny(settings))
    for name, values in parts.items():
        store(tmp_path / "g", 211, **parts | {name: np.roll(values, 1)})
        if name in survives:
            assert len(signa.similar(run, 3)) == 10
        else:
            with pytest.raises(SignaError, match="has changed"):
                signa.similar(run, 3)


def test_scores_of_earlier_labels_are_not_reused(tmp_path, capsys):
    edges, x, labels, roles = planted_arrays()
    run = signa.train(planted(tmp_path / "g"), tmp_path / "run", tiny())
    before = signa.evaluate(run, tasks=["raw", "clustering"])
    graph = store(tmp_path / "g", 211, edges, x, labels=np.sort(labels), splits=roles)
    signa.train(graph, run, resume=True)
    signa.info(run)
    assert "labels have changed" in capsys.readouterr().err
    after = signa.evaluate(run, tasks=["raw"])
    assert "clustering" not in after
    assert after["raw"]["micro_f1"] < before["raw"]["micro_f1"]


def test_a_run_of_format_1_survives_corrected_labels(tmp_path):
    folder = shutil.copytree(V1, tmp_path / "v1")
    (tmp_path / "edges.csv").write_text("source,target\na,b\na,c\nb,c\nc,d\nd,e\n")
    old, before = signa.Graph.open(folder / "dense"), signa.similar(folder / "mlp", "a")
    sizes, colours = old.features[:, 0], np.where(old.features[:, 1], "blue", "red")
    for name, labels in [("beside", "yyyxxx"), ("dense", "xxxyyy"), ("dense", "xyyyxx")]:
        rows = map(",".join, zip("abcdef", map(str, sizes), colours, labels, strict=True))
        (tmp_path / "nodes.csv").write_text("\n".join(["id,size,colour,label", *rows]))
        files = {role: tmp_path / f"{role}.csv" for role in ("edges", "nodes")}
        corrected = signa.import_graph(out=folder / name, overwrite=True, **files)
        assert signa.similar(folder / "mlp", "a", graph=corrected) == before
        assert signa.similar(folder / "mlp", "a") == before


@pytest.mark.parametrize("share", [0, 0.5])
def test_cut_scores_and_logs_are_survived(tmp_path, share):
    run = signa.Run.open(shutil.copytree(V1, tmp_path / "v1") / "mlp")
    scores = signa.evaluate(run)
    for file in (run.scores_file, run.metrics_file):
        os.truncate(file, int(share * file.stat().st_size))
    assert signa.info(run)["scores"] is None
    assert signa.report(run).exists()
    assert run.scores() == scores
    signa.train(run.graph(), run, settings={"train.steps": 5}, resume=True)
    assert [record["step"] for record in run.logged()] == [1] * bool(share) + [4, 5]


def test_cut_settings_are_not_completed_with_defaults(run, graph):
    os.truncate(run.config_file, run.config_file.read_text().index("features:"))
    with pytest.raises(SignaError, match=r"config\.yaml is incomplete"):
        signa.embed(run)
    assert signa.train(graph, run, tiny(), overwrite=True).state().finished
