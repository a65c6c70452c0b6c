"""Traced and exported encoders against `load_encoder`, on other inputs than the example."""

import json
import logging
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from graphs import V1, planted, planted_arrays, tiny
from torch.export import Dim

import signa_scale as signa
from signa_scale import SignaError

onnxruntime = pytest.importorskip("onnxruntime", reason="it has no build for Python 3.15")

TIMESTAMP = 1_700_000_000
# Every scaling, activation and encoder occurs, and so do sparse features and offsets.
RECIPES = {
    "none": ("dense", {"model.activation": "relu", "model.layer_norm": False}),
    "l1": ("sparse", {"model.activation": "rrelu", "features.binary": True}),
    "l2": ("sparse", {"model.encoder": "gconv", "model.activation": "relu"}),
    "rms": ("dense", {"model.activation": "relu"}),
    "standard": ("sparse", {}),
    "robust": ("offsets", {"model.encoder": "gconv"}),
}


@pytest.fixture(scope="module")
def runs(graph, tmp_path_factory):
    folder, (edges, x, *_) = tmp_path_factory.mktemp("runs"), planted_arrays()
    x[:, 0] += TIMESTAMP
    graphs = {
        "dense": graph,
        "sparse": planted(folder / "sparse", sparse_features=True),
        "offsets": signa.import_graph(edges=edges, features=x, out=folder / "offsets"),
    }
    assert list(graphs["offsets"].schema.offsets) == [0]
    trained = {f"v1-{name}": signa.Run.open(V1 / name) for name in ("mlp", "gconv")}
    for scaling, (kind, settings) in RECIPES.items():
        config = tiny(settings | {"features.scaling": scaling, "train.steps": 2})
        trained[scaling] = signa.train(graphs[kind], folder / scaling, config)
    return trained


def inputs(run, num_nodes, num_edges):
    """With outliers, a row of zeros, a hub, isolated nodes, repeated edges and self-loops."""
    encoder, generator = signa.load_encoder(run), torch.Generator().manual_seed(num_nodes)
    x = torch.randn(num_nodes, len(encoder.scaler.scale), generator=generator)
    x[1::7, -1], x[2::7] = 100, 0
    if run.schema.offsets:
        x = x.double()
        x[:, 0] += TIMESTAMP
    edge_index = torch.randint(
        num_nodes // 2, max(num_nodes, 1), (2, num_edges), generator=generator
    )
    edge_index[1, ::3] = num_nodes - 1
    return (x, edge_index) if encoder.uses_edges else (x,)


def cases(run):
    # With 6,000 nodes, the key of an edge has more digits than float32 holds.
    sizes = [(0, 0), (1, 0), (1, 2), (2, 1), (5, 0), (12, 90), (6000, 900)]
    return [inputs(run, *size) for size in sizes]


def assert_matches(run, outputs):
    encoder = signa.load_encoder(run)
    for case, found in zip(cases(run), outputs, strict=True):
        torch.testing.assert_close(found, encoder(*case), atol=1e-4, rtol=0)


@pytest.fixture(scope="module")
def files(runs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    # Converting to ONNX is slow, so only some runs are exported. All of them are traced.
    names = ["v1-mlp.onnx", "robust.onnx", "robust.pt2", "l1.pt2"]
    return {name: signa.export(runs[Path(name).stem], folder / name) for name in names}


def test_the_files_match_load_encoder_in_a_process_without_this_package(runs, files):
    for file in files.values():
        torch.save(cases(runs[file.stem]), f"{file}.inputs")
    script = Path(__file__).with_name("run_exported.py")
    subprocess.run([sys.executable, script, *files.values()], check=True)
    for file in files.values():
        assert_matches(runs[file.stem], torch.load(f"{file}.outputs"))


@pytest.mark.filterwarnings("ignore:`torch.jit.trace", "error::torch.jit.TracerWarning")
def test_a_users_own_trace_holds_for_other_sizes(runs):
    for run in runs.values():
        traced = torch.jit.trace(signa.load_encoder(run), inputs(run, 4, 6))
        assert_matches(run, [traced(*case) for case in cases(run)])


def test_a_users_own_export_still_refuses_timestamps_in_float32(runs):
    encoder, (own, edge_index) = signa.load_encoder(runs["robust"]), inputs(runs["robust"], 9, 6)
    stored = (own - TIMESTAMP * torch.eye(1, own.shape[1])).float()
    shapes = {0: Dim("nodes")}, {1: Dim("edges")}
    program = torch.export.export(encoder, (stored[:4], edge_index % 4), dynamic_shapes=shapes)
    torch.testing.assert_close(program.module()(stored, edge_index), encoder(stored, edge_index))
    with pytest.raises(RuntimeError, match="float64"):
        program.module()(own.float(), edge_index)


@pytest.mark.parametrize("node", [-1, 5, 50])
def test_an_edge_to_no_node_is_an_error(runs, files, node):
    x, _ = inputs(runs["robust"], 5, 0)
    session = onnxruntime.InferenceSession(files["robust.onnx"])
    with pytest.raises(Exception, match="out of data bounds"):
        session.run(None, {"x": x.numpy(), "edge_index": np.array([[2], [node]])})


def test_the_files_hold_no_paths(runs, files):
    for file in files.values():
        content = file.read_bytes()
        if file.suffix == ".pt2":
            with zipfile.ZipFile(file) as archive:
                content += b"".join(map(archive.read, archive.namelist()))
        for folder in (Path(signa.__file__).parent, sys.prefix, file.parents[1], 'File "'):
            assert str(folder).encode() not in content


def metadata(file):
    if file.suffix == ".onnx":
        found = onnxruntime.InferenceSession(file).get_modelmeta().custom_metadata_map
    else:
        torch.export.load(file, extra_files=(found := {"signa_scale": ""}))
    return json.loads(found["signa_scale"])


def test_the_metadata_describes_the_inputs(files):
    size, colour = metadata(files["v1-mlp.onnx"])["columns"]
    assert (size["name"], size["start"], size["means"]) == ("size", 0, [2.5])
    assert (colour["start"], colour["width"], colour["categories"]) == (1, 2, ["blue", "red"])
    about = metadata(files["robust.onnx"])
    assert about == metadata(files["robust.pt2"])
    assert (about["reads"], about["dtype"], about["takes_edges"]) == ("matrix", "float64", True)
    assert about["equals_embed"]


def test_one_line_says_that_a_default_run_embeds_otherwise(read, tmp_path, capfd, recwarn):
    run = signa.train(read(planted_arrays(40)[0]), tmp_path / "run", settings={"train.steps": 1})
    capfd.readouterr()
    recwarn.clear()
    file = signa.export(run, tmp_path / "out" / "encoder.onnx")
    out, error = capfd.readouterr()
    assert (out, error) == ("", metadata(file)["summary"] + "\n")
    assert "spectrum.npy, not features" in error and "not the mix of channels" in error
    session = onnxruntime.InferenceSession(file)
    assert_matches(
        run, [torch.tensor(session.run(None, {"x": x.numpy()})[0]) for (x,) in cases(run)]
    )
    assert list(file.parent.iterdir()) == [file] and not recwarn
    assert logging.root.manager.disable == logging.NOTSET


def test_a_file_is_replaced_only_when_told_to_and_when_its_replacement_is_whole(
    tmp_path, monkeypatch
):
    for name in ("mine.pt2", "mine.onnx"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(SignaError, match="--overwrite"):
        signa.export(V1 / "mlp", tmp_path / "mine.pt2")
    with pytest.raises(SignaError, match=r"ends in \.onnx or \.pt2"):
        signa.export(V1 / "mlp", tmp_path / "mine.pt")
    monkeypatch.setattr("signa_scale.inference.encoder_file.ONNX_MAX_WEIGHT_BYTES", 10)
    with pytest.raises(SignaError, match="at most 2 GB"):
        signa.export(V1 / "mlp", tmp_path / "mine.onnx", overwrite=True)
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(SignaError, match="pip install onnx onnxscript"):
        signa.export(V1 / "mlp", tmp_path / "mine.onnx", overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine", "mine"]
    assert metadata(signa.export(V1 / "mlp", tmp_path / "mine.pt2", overwrite=True))
