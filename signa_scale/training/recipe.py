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

WIDTH = 512
# The encoder reads the features only if there are this many, and linked nodes agree this much.
MIN_ENCODED_FEATURES = 32
MIN_ENCODED_AGREEMENT = 0.01
# Below this agreement, the channels that come from edges count less, down to the given weight.
FULL_AGREEMENT = 0.05
MIN_EDGE_WEIGHT = 0.4
# Fewer features than this count less, so that a stray column cannot dominate the cosines.
FULL_FEATURES = 16
SAMPLED_EDGES = 4096
SAMPLED_VALUES = 1 << 22
EPOCHS, MIN_STEPS, MAX_STEPS = 10, 200, 600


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
    agreement = feature_agreement(graph) if is_wide else 0.0
    reads_features = is_wide and agreement >= MIN_ENCODED_AGREEMENT
    if chosen_input is not None:
        reads_features = chosen_input == "features"
    edge_weight = 1.0
    if is_wide:
        edge_weight = math.sqrt(max(agreement, 0) / FULL_AGREEMENT)
        edge_weight = min(max(edge_weight, MIN_EDGE_WEIGHT), 1)
    feature_weight = 0.7 * min(math.sqrt(graph.num_features / FULL_FEATURES), 1)
    weights = {"signa": edge_weight, "signa+2": edge_weight, "spectrum": edge_weight}
    if not graph.schema.structural:
        weights["features"] = feature_weight / math.sqrt(edge_weight)
        weights |= dict.fromkeys(["features+1", "features+2"], feature_weight * edge_weight)
    is_bag = reads_features and graph.manifest.feature_layout == "sparse"
    batch_size = min(512, graph.num_nodes)
    steps_per_epoch = math.ceil(graph.num_nodes / batch_size)
    steps = min(max(EPOCHS * steps_per_epoch, MIN_STEPS), MAX_STEPS)
    return Config().updated(
        {
            "model": {
                "encoder": "mlp",
                "dim": 256,
                "dropout": 0.5 if is_bag else 0.1,
                "hidden_dropout_scale": 0.5,
                "projector_hidden": None,
                "projector_out": 128,
            },
            "features": {"input": "features"} if reads_features else SPECTRUM_AS_INPUT,
            "sampler": {"mask_rate": 0.2, "negatives": 512},
            "train": {
                "steps": steps,
                "batch_size": batch_size,
                "lr": 0.006,
                "weight_decay": 0.5,
                "projector_lr_scale": 0.3,
                "vector_lr_scale": 0.1,
            },
            "embed": {"channels": [_spelled(*pair) for pair in weights.items()], "width": WIDTH},
        }
    )


# Only a row's direction says where its node lies. Its length mostly follows the degree.
SPECTRUM_AS_INPUT = {"input": "spectrum", "scaling": "l2", "binary": False}


def _spelled(channel: str, weight: float) -> str:
    weight = round(weight, 1)
    return channel if weight == 1 else f"{weight}*{channel}"


def feature_agreement(graph: Graph) -> float:
    """How much more alike the features of linked nodes are than those of others: 0 to 1."""
    basis, structure = FeatureBasis(graph.num_features), graph.structure
    basis.fit(sample_features(graph))
    values_per_row = max(graph.feature_bytes // (4 * graph.num_nodes), 1)
    count = min(SAMPLED_EDGES, max(SAMPLED_VALUES // values_per_row, 256))
    entries = np.random.default_rng(0).integers(len(structure.indices), size=count)
    ends = structure.indptr.searchsorted(entries, "right") - 1, structure.indices[entries]
    one, other = (basis(sample_features(graph, nodes.astype(np.int64))) for nodes in ends)
    linked = float(functional.cosine_similarity(one, other).mean())
    # Pairing the same ends at random keeps their degrees, which can also make features alike.
    unlinked = float(functional.normalize(one).mean(0) @ functional.normalize(other).mean(0))
    return (linked - unlinked) / max(1 - unlinked, 1e-6)
