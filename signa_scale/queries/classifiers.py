"""The classifiers that `predict` chooses between, and the choice, made on a fifth of the labels."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from signa_scale.disk.chunks import Array
from signa_scale.evaluation.probe import Probe, probe_rows
from signa_scale.evaluation.splits import Split
from signa_scale.evaluation.tally import decide
from signa_scale.evaluation.tasks import Results
from signa_scale.queries.discriminant import ABSENT_LOGIT, discriminant_weights
from signa_scale.ranking.nearest import nearest
from signa_scale.store.graph import Graph, Role
from signa_scale.tensors.products import affine

VALIDATION_NODES = 4096
# Each class is a problem of its own, so this many of them show which C suits all.
MAX_CLASSES_TO_CHOOSE_COST = 32
MAX_PROBED_CLASSES = 128
SOFTENINGS = (1, 2, 4, 8, 16, 32)
EVERYTHING = (Role.TRAIN, Role.VALIDATION)
NEIGHBOR_COUNTS = (1, 5, 20)
# Neighbours are sought among as many labelled nodes as this many multiplications allow.
MAX_NEIGHBOR_WORK = 10**13
MAX_NEIGHBORS_TRIED = 1 << 16
# Each class's probability is divided by its share of the nodes to one of these powers.
BALANCING_POWERS = [tenths / 10 for tenths in range(11)]
# Giving the commonest answer for nearly every node is of no use, however often it is right. Other
# answers must be given at least this often, as a share of how often they are true.
MIN_UNUSUAL_SHARE = 0.5

# From rows of embeddings to the probability of each class, on the host.
Probabilities = Callable[[Array], Tensor]


class Classifier(NamedTuple):
    name: str
    probabilities: Probabilities
    # Subtracted from each class's log-probability, or log-odds if multi-label, before deciding.
    handicaps: Tensor


class _Candidate(NamedTuple):
    name: str
    on_validation: Tensor
    # Fits it on all the labels.
    finish: Callable[[], Probabilities]


def choose_classifier(results: Results, embeddings: Array) -> Classifier:
    """The kind of classifier that does best on the labels that are set aside."""
    graph, device = results.graph, results.runtime.device
    split, multilabel = Split(graph, 0, has_test=False), graph.manifest.multilabel
    held_out = _some_members(split, [Role.VALIDATION], VALIDATION_NODES)
    rows, targets = embeddings[held_out], _targets(graph, held_out)

    has_many = graph.manifest.num_classes > MAX_PROBED_CLASSES and not multilabel
    fit = _fit_discriminant if has_many else _fit_probe
    linear = fit(results, embeddings, split, rows, targets)
    best_score, handicaps = _best_handicaps(linear.on_validation, targets, multilabel)
    # Neighbours are slower and give coarser probabilities, so they must win by more than chance.
    chance = 0.5 / math.sqrt(1 + _unusual(targets, _usual_answer(targets, multilabel)))
    best_score, best_count = best_score + chance, 0
    limit = min(MAX_NEIGHBOR_WORK // embeddings.size, MAX_NEIGHBORS_TRIED)
    search = _Neighbors(graph, embeddings, _some_members(split, [Role.TRAIN], limit), device)
    nearest = search.nearest(rows, max(NEIGHBOR_COUNTS))
    for count in NEIGHBOR_COUNTS:
        score, its_handicaps = _best_handicaps(
            search.votes(nearest[:, :count]), targets, multilabel
        )
        if score > best_score:
            best_score, best_count, handicaps = score, count, its_handicaps

    if best_count:
        search = _Neighbors(graph, embeddings, _some_members(split, EVERYTHING, limit), device)
        name = (
            "the nearest labelled node"
            if best_count == 1
            else f"the {best_count} nearest labelled nodes"
        )
        return Classifier(name, lambda x: search.votes(search.nearest(x, best_count)), handicaps)
    return Classifier(linear.name, linear.finish(), handicaps)


def _fit_probe(
    results: Results, embeddings: Array, split: Split, rows: Array, targets: Tensor
) -> _Candidate:
    graph, multilabel = results.graph, results.graph.manifest.multilabel
    every = math.ceil(graph.manifest.num_classes / MAX_CLASSES_TO_CHOOSE_COST)
    probe, trial = (
        Probe(embeddings, graph, results.runtime, results.scratch, n) for n in (1, every)
    )
    place, weights = _most_likely(trial.fit(split), rows, targets[:, ::every])
    if every > 1:
        weights = next(probe.fit(split, [Role.TRAIN], [probe.costs[place]]))

    def finish() -> Probabilities:
        # With many classes a fit is too slow to do again for the last fifth of the labels.
        path = probe.fit(split, EVERYTHING, probe.costs[: place + 1]) if every == 1 else [weights]
        final = deque(path, maxlen=1).pop()
        return lambda x: _linear(x, final, multilabel)

    return _Candidate("the linear probe", _linear(rows, weights, multilabel), finish)


def _fit_discriminant(
    _: Results, embeddings: Array, split: Split, rows: Array, targets: Tensor
) -> _Candidate:
    logits = affine(probe_rows(rows), discriminant_weights(embeddings, split, [Role.TRAIN]).T)
    # Its logits are too sure of themselves, so they are softened as far as validation says.
    is_seen = logits[targets] > ABSENT_LOGIT / 2
    softening = min(
        SOFTENINGS, key=lambda t: -float((logits / t).log_softmax(1)[targets][is_seen].sum())
    )

    def finish() -> Probabilities:
        weights = discriminant_weights(embeddings, split, EVERYTHING) / softening
        return lambda x: affine(probe_rows(x), weights.T).softmax(1)

    return _Candidate("linear discriminant analysis", (logits / softening).softmax(1), finish)


def predicted_classes(probabilities: Tensor, handicaps: Tensor, multilabel: bool) -> Tensor:
    return decide(_log_scale(probabilities, multilabel) - handicaps, multilabel)


def _log_scale(probabilities: Tensor, multilabel: bool) -> Tensor:
    return probabilities.logit(1e-7) if multilabel else probabilities.clamp(min=1e-30).log()


def _some_members(split: Split, roles: Sequence[Role], limit: int) -> Array:
    """The labelled nodes in `roles`, evenly thinned out to at most `limit`."""
    stride = max(
        math.ceil(sum(len(nodes) for nodes, _ in split.members(*roles)) / max(limit, 1)), 1
    )
    return np.concatenate([nodes[::stride] for nodes, _ in split.members(*roles)])


def _targets(graph: Graph, nodes: Array) -> Tensor:
    assert graph.labels is not None
    labels = torch.from_numpy(graph.labels[nodes])
    if graph.manifest.multilabel:
        return labels.bool()
    return labels[:, None] == torch.arange(graph.manifest.num_classes)


def _linear(rows: Array, weights: Tensor, multilabel: bool) -> Tensor:
    """With one label a node, each class gets its share of the one-vs-rest probabilities."""
    logits = affine(probe_rows(rows).to(weights.device), weights.T).cpu()
    return logits.sigmoid() if multilabel else functional.logsigmoid(logits).softmax(1)


def _most_likely(path: Iterator[Tensor], rows: Array, targets: Tensor) -> tuple[int, Tensor]:
    """The place on the probe's path with the lowest log-loss, and the weights there.

    Accuracy would not do: with a rare class, it is best for weights that never predict that class.
    """
    x, best_loss, best_place, best = probe_rows(rows), math.inf, 0, torch.empty(0)
    for place, weights in enumerate(path):
        logits = affine(x, weights.cpu().T)
        loss = float(functional.binary_cross_entropy_with_logits(logits, targets.float()))
        if loss < best_loss:
            best_loss, best_place, best = loss, place, weights
        elif place > best_place + 1:
            break
    return best_place, best


def _best_handicaps(
    probabilities: Tensor, targets: Tensor, multilabel: bool
) -> tuple[float, Tensor]:
    """The mean of micro-F1 and macro-F1, with the balancing that makes it highest."""
    shares = (probabilities.sum(0) + 0.5) / (len(probabilities) + 1)
    usual, candidates = _usual_answer(targets, multilabel), []
    for power in BALANCING_POWERS:
        handicaps = power * _log_scale(shares, multilabel)
        predicted = predicted_classes(probabilities, handicaps, multilabel)
        hits, claims = (predicted & targets).sum(0), predicted.sum(0) + targets.sum(0)
        micro = 2 * hits.sum() / claims.sum().clamp(min=1)
        macro = (2 * hits / claims.clamp(min=1)).sum() / (claims > 0).sum().clamp(min=1)
        is_timid = _unusual(predicted, usual) < MIN_UNUSUAL_SHARE * _unusual(targets, usual)
        candidates.append((float(micro + macro) / 2 - is_timid, handicaps))
    return max(candidates, key=lambda candidate: candidate[0])


def _usual_answer(targets: Tensor, multilabel: bool) -> Tensor:
    return decide(targets.float().mean(0) - 0.5, multilabel)


def _unusual(answers: Tensor, usual: Tensor) -> int:
    return int((answers != usual).any(1).sum())


class _Neighbors:
    """Searches some labelled nodes by cosine."""

    def __init__(self, graph: Graph, embeddings: Array, nodes: Array, device: torch.device) -> None:
        self._graph, self._embeddings, self._nodes, self._device = graph, embeddings, nodes, device

    def nearest(self, rows: Array, count: int) -> Array:
        """[rows, count] node numbers, the nearest first."""
        found = nearest(rows, self._embeddings, self._nodes, count, self._device)
        nodes: Array = found.nodes.numpy()
        return nodes

    def votes(self, nearest: Array) -> Tensor:
        """Each class's share of the votes."""
        total = torch.zeros(len(nearest), self._graph.manifest.num_classes)
        for column in nearest.T:
            total += _targets(self._graph, column)
        return total / max(nearest.shape[1], 1)
