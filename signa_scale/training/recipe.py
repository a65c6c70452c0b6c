"""The settings for a graph without a preset. They are chosen without looking at any label."""

import math
from typing import Any

import numpy as np
from torch.nn import functional

from signa_scale.config import Config, ModelConfig
from signa_scale.inference.channels import sample_features
from signa_scale.nn.encoder import encoder_class
from signa_scale.nn.feature_basis import FeatureBasis
from signa_scale.store.graph import Graph

CHANNELS_RECIPE: dict[str, Any] = {
    "model.encoder": "mlp",
    "model.dim": 256,
    "model.hidden_dropout_scale": 0.5,
    "model.projector_hidden": None,
    "model.projector_out": 128,
    "sampler.mask_rate": 0.2,
    "sampler.negatives": 512,
    "train.lr": 0.006,
    "train.weight_decay": 0.5,
    "train.projector_lr_scale": 0.3,
    "train.vector_lr_scale": 0.1,
    "embed.width": 512,
}
# The encoder reads the features only if there are this many, and linked nodes agree this much.
MIN_ENCODED_FEATURES = 32
MIN_ENCODED_AGREEMENT = 0.008
# Below this agreement, the channels that come from edges count less, down to the given weight.
FULL_AGREEMENT = 0.05
MIN_EDGE_WEIGHT = 0.4
# Fewer features than this count less, so that a stray column cannot dominate the cosines.
FULL_FEATURES = 16
SAMPLED_EDGES = 4096
SAMPLED_VALUES = 1 << 22
MIN_STEPS = 200
# Only a row's direction says where its node lies. Its length mostly follows the degree.
SPECTRUM_AS_INPUT = {"input": "spectrum", "scaling": "l2", "binary": False}


def training_length(graph: Graph, batch_size: int, epochs: int, max_steps: int) -> dict[str, int]:
    """So many epochs, within MIN_STEPS and `max_steps` updates, but never less than one epoch."""
    per_epoch = math.ceil(graph.num_nodes / batch_size)
    steps = min(max(epochs * per_epoch, MIN_STEPS), max_steps)
    return {"train.epochs": 1} if per_epoch >= steps else {"train.steps": steps}


def encoder_alone(graph: Graph, encoder: str) -> Config:
    """The recipe when the user names an encoder, or when the channels cannot be used."""
    # Sparse rows have many weak features, so they tolerate far more dropout than dense ones.
    uses_edges = encoder_class(ModelConfig(encoder=encoder)).uses_edges
    is_bag = not uses_edges and graph.manifest.feature_layout == "sparse"
    chosen: dict[str, Any] = {"model.encoder": encoder, "model.dropout": 0.4 if is_bag else 0.1}
    chosen |= {"model.dim": 256, "sampler.fanout": (5, 5)}
    return Config().updated(chosen | {"train.batch_size": min(512, graph.num_nodes)})


def with_channels(graph: Graph, chosen_input: str | None) -> Config:
    """SIGNA's MLP, beside the channels that need no training."""
    is_wide = not graph.schema.structural and graph.num_features >= MIN_ENCODED_FEATURES
    agreement = feature_agreement(graph) if is_wide else None
    reads_features = agreement is not None and agreement >= MIN_ENCODED_AGREEMENT
    if chosen_input is not None:
        reads_features = chosen_input == "features"
    is_bag = reads_features and graph.manifest.feature_layout == "sparse"
    batch_size = min(512, graph.num_nodes)
    chosen = {
        "model.dropout": 0.6 if is_bag else 0.1,
        "features": {"input": "features"} if reads_features else SPECTRUM_AS_INPUT,
        "train.batch_size": batch_size,
        "embed.channels": _channels(graph, agreement),
    }
    length = training_length(graph, batch_size, epochs=10, max_steps=1200)
    return Config().updated(CHANNELS_RECIPE | chosen | length)


def _channels(graph: Graph, agreement: float | None) -> list[str]:
    from_edges = 1.0
    if agreement is not None:
        from_edges = math.sqrt(min(max(agreement / FULL_AGREEMENT, MIN_EDGE_WEIGHT**2), 1))
    weights = {"signa": from_edges, "signa+2": 1.4 * from_edges, "spectrum": 0.8 * from_edges}
    if not graph.schema.structural:
        from_features = 0.7 * math.sqrt(min(graph.num_features / FULL_FEATURES, 1))
        weights["features"] = from_features / math.sqrt(from_edges)
        weights |= dict.fromkeys(["features+1", "features+2"], from_features * from_edges)
    return [_spelled(channel, weight) for channel, weight in weights.items()]


def _spelled(channel: str, weight: float) -> str:
    weight = round(weight, 1)
    return channel if weight == 1 else f"{weight}*{channel}"


def feature_agreement(graph: Graph) -> float:
    """How much more alike the features of linked nodes are than those of others: 0 to 1."""
    basis, structure = FeatureBasis(graph.num_features), graph.structure
    basis.fit(sample_features(graph), graph.schema.feature_groups())
    values_per_row = max(graph.feature_bytes // (4 * graph.num_nodes), 1)
    count = min(SAMPLED_EDGES, max(SAMPLED_VALUES // values_per_row, 256))
    entries = np.random.default_rng(0).integers(len(structure.indices), size=count)
    ends = structure.indptr.searchsorted(entries, "right") - 1, structure.indices[entries]
    one, other = (basis(sample_features(graph, nodes.astype(np.int64))) for nodes in ends)
    linked = float(functional.cosine_similarity(one, other).mean())
    # Pairing the same ends at random keeps their degrees, which can also make features alike.
    unlinked = float(functional.normalize(one).mean(0) @ functional.normalize(other).mean(0))
    return (linked - unlinked) / max(1 - unlinked, 1e-6)
