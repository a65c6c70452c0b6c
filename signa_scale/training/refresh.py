"""Starting from an earlier run, so that the new one's embeddings stay in its space.

The encoder goes on from the earlier weights, briefly and at a low rate. The spectrum is brought up
to date and mapped onto the earlier one. What the channels fitted is kept as it was.
"""

import fnmatch
from pathlib import Path

import torch
from torch import Tensor

from signa_scale.config import Config
from signa_scale.disk.npy import map_array
from signa_scale.disk.scratch import scratch_folder
from signa_scale.errors import SignaError
from signa_scale.importing.alignment import WAY_OUT, matching_features, needs_aligning
from signa_scale.inference.channels import Fitted
from signa_scale.inference.new_graphs import check_new_graph
from signa_scale.inference.pipeline import Pipeline, save_fitted
from signa_scale.inference.spectrum import carry_spectrum
from signa_scale.nn.model import Signa
from signa_scale.progress import say
from signa_scale.runtime.process import Runtime
from signa_scale.store.graph import Graph
from signa_scale.store.run import Run

STEP_SHARE, MIN_STEPS = 0.125, 20
RATE_SHARE = 0.2
WARMUP_STEPS = 5
# These settings define the space.
FIXED = ("model.*", "features.*", "embed.channels", "embed.width")
FREE = ("model.noise", "model.dropout", "model.hidden_dropout_scale")
# The tensors that have a row for each feature, by how their names end.
BY_FEATURE = ("scaler.shift", "scaler.scale", "linears.0.weight", "column_weight", "directions")


def refreshing_config(earlier: Run) -> Config:
    """The earlier run's settings, shorter and gentler unless it was a refresh itself."""
    config = earlier.config
    if earlier.manifest().get("started_from"):
        return config
    steps = max(round(STEP_SHARE * earlier.state().step), MIN_STEPS)
    gentler = {"lr": RATE_SHARE * config.train.lr, "warmup_steps": WARMUP_STEPS, "steps": steps}
    return config.updated({"train": gentler})


def check_refresh(earlier: Run, graph: Graph, config: Config) -> None:
    for key, (before, after) in earlier.config.differences(config).items():
        if key not in FREE and any(fnmatch.fnmatch(key, pattern) for pattern in FIXED):
            raise SignaError(
                f"--from keeps the space of {earlier.path}, so {key} stays {before} and cannot be "
                f"{after}. Leave out the setting, or --from."
            )
    if earlier.schema.structural and not graph.schema.structural:
        raise SignaError(
            f"{graph.path} has features, and {earlier.path} was trained without any. "
            "Train without --from to use them."
        )
    check_new_graph(earlier, graph)
    if not earlier.schema.structural:
        needs_aligning(graph, earlier.schema, earlier.manifest()["num_features"], any_means=True)


def inherit_space(earlier: Run, graph: Graph, run: Run, config: Config, runtime: Runtime) -> None:
    """Write the new run's spectrum, and what its channels would otherwise fit."""

    def write(folder: Path) -> None:
        pipeline = Pipeline(earlier, graph, earlier.config, runtime, folder)
        if config.uses_spectrum:
            known, rows = pipeline.own_spectrum(), map_array(pipeline.known_rows_file())
            # Inductive training fits nothing on nodes outside it, so there they are only placed.
            out, is_updated = run.spectrum, not config.train.inductive
            carry_spectrum(known, rows, graph, runtime, out, folder if is_updated else None)
        if not config.embed.is_encoder_alone:
            fitted = _for_new_features(pipeline.runs_fitted(), earlier, graph, "robust")
            runtime.lead(lambda: save_fitted(fitted, run.inherited_file))

    with runtime.leading(scratch_folder(run.scratch / "earlier")) as folder:
        write(folder)


def inherited_model(earlier: Run, graph: Graph, inputs: Graph, config: Config) -> Signa:
    """`inputs` is the graph as the encoder sees it."""
    model, weights = (
        Signa(inputs.num_features, config),
        earlier.tensors("model.", earlier.weights_file),
    )
    if config.features.input != "spectrum":
        weights = _for_new_features(weights, earlier, graph, config.features.scaling)
    model.load_state_dict(weights)
    say(f"Starting from {earlier.path}, and staying in its space.")
    return model


def _for_new_features(tensors: Fitted, earlier: Run, graph: Graph, scaling: str) -> Fitted:
    """The same maps for a graph whose features are in another order. New ones get zeros."""
    if earlier.schema.structural:
        return tensors
    pairs = matching_features(graph, earlier.schema)
    new, old = torch.from_numpy(pairs).T
    old_offsets, new_offsets = earlier.schema.offsets, graph.schema.offsets
    moved = torch.tensor([old_offsets.get(o, 0.0) - new_offsets.get(n, 0.0) for n, o in pairs])
    is_centred = scaling == "standard" or (
        scaling == "robust" and graph.manifest.feature_layout == "dense"
    )
    if moved.any() and not is_centred:
        raise SignaError(f"{graph.path} stores large numbers with other offsets. {WAY_OUT}")

    def reordered(name: str, values: Tensor) -> Tensor:
        rows = values.new_zeros(graph.num_features, *values.shape[1:])
        rows[new] = values[old] + moved if name.endswith("scaler.shift") else values[old]
        return rows

    return {
        name: reordered(name, values) if name.endswith(BY_FEATURE) else values
        for name, values in tensors.items()
    }
