"""Writing a run's encoder as one file that runs without this package: ONNX or torch.export."""

import io
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import torch
from torch.export import Dim, ExportedProgram

from signa_scale.disk.atomic import atomic
from signa_scale.disk.paths import PathLike
from signa_scale.errors import SignaError
from signa_scale.inference.signature import Signature
from signa_scale.inference.trained import encoder_for_users, open_trained
from signa_scale.nn.encoder import Encoder
from signa_scale.progress import say
from signa_scale.runtime.process import Runtime
from signa_scale.store.ownership import new_output

METADATA_KEY = "signa_scale"
# The oldest that torch's exporter writes without converting, so that most runtimes can read it.
ONNX_OPSET = 18
# Protobuf cannot hold 2 GiB. This leaves room for the graph and the metadata beside the weights.
ONNX_MAX_WEIGHT_BYTES = 2_000_000_000
DYNAMIC_AXES = {"x": {0: "nodes"}, "edge_index": {1: "edges"}, "edge_weight": {0: "edges"}}


def export_encoder(path: PathLike, out: Path, overwrite: bool) -> None:
    run, _ = open_trained(path, None)

    def write() -> None:
        with new_output(out, tuple(FORMATS), overwrite):
            encoder = encoder_for_users(run).requires_grad_(False)
            signature = Signature.of(run, encoder)
            with _quiet_exporters():
                content = FORMATS[out.suffix.lower()](encoder, signature)
            with atomic(out) as partial:
                partial.write_bytes(content)
        say(signature.summary)

    Runtime.start("cpu").lead(write)


@contextmanager
def _quiet_exporters() -> Iterator[None]:
    """They warn of their own internals, and of packages that the encoder does not use."""
    disabled_before = logging.root.manager.disable
    logging.disable(max(disabled_before, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled_before)


def _trace(encoder: Encoder, signature: Signature) -> ExportedProgram:
    # Torch takes a size of 0 or 1 in an example to be fixed.
    example = {"x": torch.zeros(3, signature.num_inputs, dtype=getattr(torch, signature.dtype))}
    if signature.takes_edges:
        example["edge_index"] = torch.tensor([[0, 0, 1, 2], [1, 2, 2, 0]])
    if signature.takes_weights:
        example["edge_weight"] = torch.ones(4)
    sizes = {size: Dim(size) for size in ("nodes", "edges")}
    shapes = {
        name: {axis: sizes[size] for axis, size in DYNAMIC_AXES[name].items()} for name in example
    }
    program = torch.export.export(encoder, tuple(example.values()), dynamic_shapes=shapes)
    for node in program.graph.nodes:
        # A stack trace holds this machine's paths.
        node.meta.pop("stack_trace", None)
    return program


def _as_pt2(encoder: Encoder, signature: Signature) -> bytes:
    content, extra_files = io.BytesIO(), {METADATA_KEY: json.dumps(signature.metadata())}
    torch.export.save(_trace(encoder, signature), content, extra_files=extra_files)
    return content.getvalue()


def _as_onnx(encoder: Encoder, signature: Signature) -> bytes:
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise SignaError(
            "Writing ONNX needs two more packages: pip install onnx onnxscript. "
            "A .pt2 file needs none."
        )
    if sum(weight.nbytes for weight in encoder.state_dict().values()) > ONNX_MAX_WEIGHT_BYTES:
        raise SignaError("One ONNX file holds at most 2 GB of weights. Name a .pt2 file instead.")
    program = _trace(encoder, signature)
    converted = torch.onnx.export(
        program,
        dynamo=True,
        dynamic_shapes={name: DYNAMIC_AXES[name] for name in program.graph_signature.user_inputs},
        output_names=["h"],
        opset_version=ONNX_OPSET,
        verbose=False,
    )
    assert converted is not None
    for node in converted.model.graph.all_nodes():
        # The conversion has added stack traces of its own.
        node.metadata_props.clear()
    converted.model.doc_string = signature.summary
    converted.model.metadata_props[METADATA_KEY] = json.dumps(signature.metadata())
    content: bytes = converted.model_proto.SerializeToString()
    return content


FORMATS = {".onnx": _as_onnx, ".pt2": _as_pt2}
