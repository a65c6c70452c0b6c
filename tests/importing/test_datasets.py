"""The named data sets: their readers, the cache, and downloads from a server on this machine."""

import dataclasses
import gzip
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import layouts
import numpy as np
import pytest
from graphs import adjacency

import signa_scale as signa
from signa_scale import SignaError
from signa_scale.importing.catalog import DATASETS
from signa_scale.importing.download import download

LAYOUTS = [
    ("photo", layouts.photo()),
    ("flickr", layouts.flickr()),
    ("wikics", layouts.wikics()),
    ("ppi", layouts.ppi()),
    ("ppi", {"ppi.zip": layouts.zipped(layouts.ppi())}),
    ("ogbn-arxiv", layouts.ogb("")),
    ("ogbn-arxiv", layouts.ogb("arxiv/")),
    ("ogbn-products", {"products.zip": layouts.zipped(layouts.ogb("products/"))}),
    ("ogbn-papers100m", {"papers100M-bin.zip": layouts.zipped(layouts.ogb("p/", binary=True))}),
]


@pytest.fixture
def provide(tmp_path, monkeypatch):
    def put(name, files):
        layouts.write(tmp_path / "raw" / name, files)
        monkeypatch.setenv("SIGNA_RAW", str(tmp_path / "raw"))

    return put


@pytest.mark.parametrize(("name", "files"), LAYOUTS, ids=[name for name, _ in LAYOUTS])
def test_each_layout_gives_the_same_graph(provide, name, files):
    provide(name, files)
    graph = signa.import_graph(dataset=name)
    pairs = {(u, v) for u, v in zip(*adjacency(graph.structure).nonzero(), strict=True) if u < v}
    assert pairs == {(0, 1), (1, 2), (4, 5), (6, 7), (7, 8), (9, 11)}
    assert (graph.features == layouts.X).all()
    known = graph.is_labelled(slice(None))
    assert np.flatnonzero(~known).tolist() == ([4] if name in ("ppi", "ogbn-papers100m") else [])
    classes = graph.labels.argmax(1) if name == "ppi" else graph.labels
    assert (classes == layouts.LABELS)[known].all()
    assert graph.manifest.num_splits == {"photo": 0, "wikics": 2}.get(name, 1)
    assert name == "photo" or graph.splits[:, 0].tolist() == [1] * 6 + [2] * 3 + [3] * 3
    assert graph.structure.graph_ptr.tolist() == ([0, 4, 6, 9, 12] if name == "ppi" else [0, 12])
    assert graph.manifest.inductive == (name in ("flickr", "ppi"))


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("photo", (7_650, 119_081, 745, 8)),
        ("computers", (13_752, 245_861, 767, 10)),
        ("cs", (18_333, 81_894, 6_805, 15)),
        ("physics", (34_493, 247_962, 8_415, 5)),
        ("ppi", (56_944, 793_632, 50, 121)),
    ],
)
def test_the_published_files_have_the_papers_sizes(published, name, sizes):
    published(name)
    graph = signa.import_graph(dataset=name)
    assert (
        graph.num_nodes,
        graph.num_edges,
        graph.num_features,
        graph.manifest.num_classes,
    ) == sizes


@pytest.mark.parametrize(
    ("name", "file", "content", "message"),
    [
        ("flickr", "feats.npy", b"<html>", r"raw/flickr/feats\.npy is not a complete"),
        ("flickr", "feats.npy", layouts.saved(np.save, np.array([{}])), r"feats\.npy"),
        ("flickr", "feats.npy", layouts.saved(np.save, layouts.X[:5]), "features for 5 nodes"),
        ("flickr", "adj_full.npz", b"PK", r"raw/flickr/adj_full\.npz is damaged"),
        ("flickr", "role.json", b'{"tr": []}', r"role\.json .* has no 'va'"),
        ("flickr", "role.json", b'{"tr": [1], "va": [1], "te": []}', "Node 1 is in two parts"),
        (
            "ogbn-arxiv",
            "raw/edge.csv.gz",
            gzip.compress(b"0,1\n2\n", mtime=0),
            r"edge\.csv\.gz is damaged",
        ),
        (
            "ogbn-arxiv",
            "raw/edge.csv.gz",
            gzip.compress(b"0,1\n", mtime=0)[:-6],
            r"edge\.csv\.gz is damaged",
        ),
    ],
)
def test_a_bad_local_file_is_named_and_kept(provide, tmp_path, name, file, content, message):
    provide(name, dict(LAYOUTS)[name] if name == "flickr" else layouts.ogb(""))
    provide(name, {file: content})
    with pytest.raises(SignaError, match=message):
        signa.import_graph(dataset=name)
    assert (tmp_path / "raw" / name / file).read_bytes() == content


def test_the_cache_follows_the_raw_files(provide):
    provide("flickr", layouts.flickr())
    first = signa.import_graph(dataset="flickr")
    assert signa.import_graph(dataset="flickr").path == first.path
    provide("flickr", {"feats.npy": layouts.saved(np.save, layouts.X[:, :2])})
    assert signa.import_graph(dataset="flickr").num_features == 2


@pytest.fixture
def server(monkeypatch):
    """Serves Flickr's layout. Its `files` can be changed, and `promised` lengths falsified.

    Each of `faults` spoils one answer: a status to fail with, or a share of the body to send.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path[1:]
            httpd.requests.append(name)
            fault = httpd.faults.pop(0) if httpd.faults else 1.0
            if name not in httpd.files or isinstance(fault, int):
                return self.send_error(fault if name in httpd.files else 404)
            content = httpd.files[name]
            asked = self.headers.get("Range", "0") if httpd.takes_ranges else "0"
            start, size = int(asked.strip("bytes=-")), httpd.promised.get(name, len(content))
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(size - start))
            self.send_header("ETag", f'"{zlib.crc32(content)}"')
            if start:
                self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
            self.end_headers()
            body = content[start : start + int(fault * size)]
            httpd.bytes_sent += len(body)
            return self.wfile.write(body)

    monkeypatch.setattr("signa_scale.importing.download.RETRY_SECONDS", (0, 0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.files, httpd.promised, httpd.requests = layouts.flickr(), {}, []
        httpd.faults, httpd.takes_ranges, httpd.bytes_sent = [], False, 0
        urls = {name: f"http://127.0.0.1:{httpd.server_port}/{name}" for name in httpd.files}
        served = dataclasses.replace(DATASETS["flickr"], urls=urls, num_nodes=12, num_features=3)
        monkeypatch.setitem(DATASETS, "flickr", served)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield httpd
        httpd.shutdown()


@pytest.mark.parametrize(
    ("file", "fault", "message"),
    [
        ("feats.npy", "page", "sent a web page"),
        ("role.json", "page", "sent a web page"),
        ("feats.npy", "cut", "cut-off"),
        ("adj_full.npz", "cut", "cut-off"),
        ("class_map.json", "cut", "cut-off"),
        ("feats.npy", "hang up", "connection closed after"),
        ("feats.npy", "missing", "404"),
        ("feats.npy", "other shape", "3 features, but the files hold 12 and 2"),
    ],
)
def test_a_bad_download_is_rejected_and_a_retry_works(server, tmp_path, file, fault, message):
    good = server.files.pop(file)
    if fault != "missing":
        page, narrower = (
            b"<!DOCTYPE html><p>Quota exceeded",
            layouts.saved(np.save, layouts.X[:, :2]),
        )
        server.files[file] = {"page": page, "other shape": narrower}.get(fault, good[:-9])
    server.promised = {file: len(good)} if fault == "hang up" else {}
    with pytest.raises(SignaError, match=message):
        signa.import_graph(dataset="flickr")
    assert not list(tmp_path.rglob(f"*{file}*"))
    server.files[file] = good
    assert signa.import_graph(dataset="flickr").num_nodes == 12


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_download_outlasts_passing_faults(server, tmp_path, monkeypatch, capsys, takes_ranges):
    monkeypatch.setattr("signa_scale.progress.PLAIN_LINE_SECONDS", 0)
    server.takes_ranges, content = takes_ranges, server.files["feats.npy"]
    server.faults = [503, 0.1, 429, *[0.1] * (5 if takes_ranges else 1)]
    download(DATASETS["flickr"].urls["feats.npy"], tmp_path / "to" / "feats.npy")
    assert [path.read_bytes() for path in (tmp_path / "to").iterdir()] == [content]
    assert (server.bytes_sent == len(content)) == takes_ranges
    assert "MB" in capsys.readouterr().err


@pytest.mark.parametrize("has_changed", [False, True])
def test_the_next_call_continues_a_download_of_the_same_file(server, tmp_path, has_changed):
    url, path = DATASETS["flickr"].urls["feats.npy"], tmp_path / "feats.npy"
    server.takes_ranges, server.faults = True, [0.8, 503, 503, 503]
    with pytest.raises(SignaError, match="503"):
        download(url, path)
    assert not path.exists()
    if has_changed:
        server.files["feats.npy"] = layouts.saved(np.save, layouts.X + 1)
    download(url, path)
    assert path.read_bytes() == server.files["feats.npy"]
    assert (server.bytes_sent == path.stat().st_size) != has_changed


def test_what_is_at_hand_is_not_downloaded(server, provide, tmp_path):
    provide("flickr", {"feats.npy": server.files.pop("feats.npy")})
    for name in "ab":
        signa.import_graph(dataset="flickr", out=tmp_path / name)
    assert sorted(server.requests) == sorted(server.files)


def test_without_a_network_the_message_says_which_files_to_put_where(server, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(SignaError, match="SIGNA_RAW") as raised:
        signa.import_graph(dataset="flickr")
    folder = tmp_path / "cache" / "raw" / "flickr"
    assert all(
        text in str(raised.value) for text in [str(folder), *DATASETS["flickr"].urls.values()]
    )
    layouts.write(folder, server.files)
    assert signa.import_graph(dataset="flickr").num_nodes == 12
