"""The losses as the paper states them, dense and over every mask, and every draw of a batch."""

import itertools
import math

import torch

from signa_scale.sampling.pairs import Draw


def every_mask(neighbors, mask_rate):
    """Each node with each set of neighbours that its mask can keep, and the chance of that."""
    for u, near in enumerate(neighbors):
        for masked in itertools.product([False, True], repeat=len(near)):
            chance = math.prod(mask_rate if m else 1 - mask_rate for m in masked)
            yield u, [v for v, m in zip(near, masked, strict=True) if not m], chance


def cosines(z):
    return torch.cosine_similarity(z[:, None], z[None], dim=2)


def dense_loss(z, neighbors, mask_rate, estimator="norm_jsd", weights=None):
    """Equations 12 and 13. A node is its own positive, which adds only to the count.

    With a matrix of `weights`, each positive counts by its weight over the node's mean weight.
    """
    score, epsilon = (
        ((cosines(z) + 1) / 2, 1e-6) if estimator == "norm_jsd" else ((z @ z.T).sigmoid(), 0)
    )
    total = 0 * z.sum()
    for u, kept, chance in every_mask(neighbors, mask_rate):
        negatives = [v for v in range(len(z)) if v != u and v not in kept]
        relative = 1 if weights is None else weights[u, kept] / weights[u, neighbors[u]].mean()
        loss = -(relative * (score[u, kept] + epsilon).log()).sum() / (len(kept) + 1)
        if negatives:
            loss = loss - (1 - score[u, negatives] + epsilon).log().mean()
        total = total + chance * loss
    return total / len(z)


def dense_info_nce(z, neighbors, mask_rate, temperature):
    """Cross-entropy of each kept neighbour among all other nodes, less log |Q|."""
    logits, total = cosines(z) / temperature, 0
    for u, kept, chance in every_mask(neighbors, mask_rate):
        others = [v for v in range(len(z)) if v != u]
        log_chances = logits[u, kept] - logits[u, others].logsumexp(0)
        log_chances = log_chances + math.log(max(len(others) - len(kept), 1))
        total = total - chance * log_chances.sum() / (len(kept) + 1)
    return total / len(z)


def every_draw(neighbors, config, batch_size, num_uniform, weights=None):
    """Every outcome of a batch's random draws, with its probability."""
    nodes, keep = range(len(neighbors)), 1 - config.mask_rate
    for anchors in itertools.combinations(nodes, batch_size):
        degrees = [len(neighbors[u]) for u in anchors]
        options = [neighbors[u] or [u] for u in anchors] * config.positives
        outcomes = math.comb(len(nodes), batch_size) * math.prod(map(len, options))
        for kept in itertools.product(*(range(d + 1) for d in degrees)):
            chance = math.prod(
                math.comb(d, k) * keep**k * (1 - keep) ** (d - k)
                for d, k in zip(degrees, kept, strict=True)
            )
            uniforms = list(itertools.product(nodes, repeat=num_uniform))
            for positives, uniform in itertools.product(itertools.product(*options), uniforms):
                parts = (torch.tensor(p).long() for p in (anchors, kept, positives, uniform))
                draw = Draw(*parts)
                favour = math.prod(
                    float(weights[u, v] / weights[u, neighbors[u]].mean())
                    for u, v in zip(anchors * config.positives, positives, strict=True)
                    if weights is not None and u != v
                )
                if chance:
                    yield (
                        favour * chance / outcomes / len(uniforms),
                        draw._replace(kept=draw.kept.double()),
                    )
