"""The plain Jensen-Shannon estimator of Table 7."""

from torch import Tensor
from torch.nn.functional import logsigmoid

from signa_scale.nn.losses.similarity import inner_products
from signa_scale.tensors.batch import Pairs


def jsd(z: Tensor, pairs: Pairs) -> Tensor:
    """`norm_jsd` with D(u, v) = sigmoid(z_u · z_v), and as unbiased."""
    pool, edges = inner_products(z, pairs)
    negatives = (pairs.pool_weight * logsigmoid(-pool)).sum()
    negatives = negatives + (pairs.edge_negative_weight * logsigmoid(-edges)).sum()
    positives = (pairs.edge_positive_weight * logsigmoid(edges)).sum()
    return -(positives + negatives) * pairs.scale
