"""Top-k, walks and the link metrics, against dense matrices."""

import numpy as np
import pytest
import torch
from graphs import CPU, adjacency, planted_arrays, store
from sklearn.metrics import ndcg_score
from sklearn.preprocessing import normalize

from signa_scale.evaluation.tasks.links import rank_scores
from signa_scale.ranking import baselines
from signa_scale.ranking.nearest import nearest
from signa_scale.ranking.top_k import largest
from signa_scale.ranking.walks import Walks
from signa_scale.store.schema import Schema


@pytest.mark.parametrize("seed", range(12))
def test_largest_equals_a_full_sort(seed):
    rng = np.random.default_rng(seed)
    scores = torch.tensor(rng.standard_normal((rng.integers(1, 3000), 5))).round(decimals=seed % 4)
    count = int(rng.integers(1, 40))
    best = largest(scores, count, first_node=7)
    assert torch.equal(best.scores, scores.T.sort(descending=True).values[:, :count])
    assert torch.equal(scores.T.gather(1, best.nodes - 7), best.scores)
    assert all(len(set(row)) == len(row) for row in best.nodes.tolist())


@pytest.mark.parametrize("num_queries", [3, 40])
def test_nearest_equals_a_full_sort_across_blocks(monkeypatch, num_queries):
    monkeypatch.setattr("signa_scale.ranking.nearest.MAX_BLOCK_VALUES", 8 * 130)
    x, own = (
        np.random.default_rng(0).standard_normal((500, 8), np.float32),
        9 * np.arange(num_queries),
    )
    cosines = normalize(x[own]) @ normalize(x).T
    cosines[np.arange(num_queries), own] = -2
    found = nearest(x[own], x, range(10, 450), 5, CPU.device, own)
    assert found.nodes.tolist() == (10 + np.argsort(-cosines[:, 10:450])[:, :5]).tolist()
    np.testing.assert_allclose(found.scores, -np.sort(-cosines[:, 10:450])[:, :5], atol=1e-6)


def two_sided(path):
    edges = np.random.default_rng(0).integers((0, 20), (20, 50), (150, 2))
    return store(path, 51, edges, schema=Schema(kinds=["a", "b"], num_first_kind=20))


@pytest.mark.parametrize("kind", ["plain", "weighted", "bipartite", "bipartite, reversed"])
def test_polynomials_equal_the_dense_recurrence(tmp_path, kind):
    edges = planted_arrays()[0]
    weights = 1 + np.arange(len(edges)) % 7 if kind == "weighted" else None
    is_two_sided = "bipartite" in kind
    graph = (
        two_sided(tmp_path / "g")
        if is_two_sided
        else store(tmp_path / "g", 211, edges, weights=weights)
    )
    sources, targets = graph.sides[::-1] if "reversed" in kind else graph.sides
    a = adjacency(graph.structure).toarray()
    degree = (a > 0).sum(1)
    real_share = degree / (degree + degree.mean())
    mean = real_share[:, None] * normalize(a, "l1") / np.average(real_share, weights=degree)
    expected = [np.eye(len(mean)), mean]
    for _ in range(10):
        expected.append(2 * mean @ expected[-1] - expected[-2])
    walks, nodes = Walks(graph.structure, sources, targets, CPU), [sources[0], sources[-1]]
    for length, found in zip(walks.lengths, walks.polynomials(torch.tensor(nodes)), strict=True):
        np.testing.assert_allclose(found, expected[length][targets][:, nodes], atol=1e-5)


def test_the_baselines_follow_their_definitions(graph, tmp_path):
    a, nodes = adjacency(graph.structure).toarray(), torch.arange(5)
    found = baselines.adamic_adar(Walks(graph.structure, *graph.sides, CPU))(nodes)
    np.testing.assert_allclose(found, (a / np.log(a.sum(1).clip(2))) @ a[:, :5], rtol=1e-5)
    sided = two_sided(tmp_path / "g")
    r = adjacency(sided.structure).toarray()[:20, 20:]
    found = baselines.item_cosine(Walks(sided.structure, *sided.sides, CPU))(nodes)
    np.testing.assert_allclose(found.T, r[:5] @ normalize(r.T) @ normalize(r.T).T, rtol=1e-5)


def test_the_metrics_rank_each_held_out_edge_among_all_unlinked_nodes(tmp_path):
    graph = store(tmp_path / "g", 211, planted_arrays()[0], holdout=0.3)
    held = np.zeros((211, 211), bool)
    held[np.arange(211).repeat(np.diff(graph.held_out.indptr)), graph.held_out.indices] = True
    scores = np.random.default_rng(0).standard_normal((211, 211)) + held
    nodes, walks = np.flatnonzero(held.any(1)), Walks(graph.structure, *graph.sides, CPU)
    found = rank_scores(
        lambda some: torch.tensor(scores[some].T.copy()), walks, graph, torch.tensor(nodes), ""
    )
    scores[adjacency(graph.structure).toarray() + np.eye(211) > 0] = -99
    listed = np.take_along_axis(held, np.argsort(-scores)[:, :20], 1)
    ranks = [1 + (scores[u, ~held[u]] > scores[u, v]).sum() for u, v in np.argwhere(held)]
    assert found == pytest.approx(
        {
            "recall_at_20": (listed.sum(1)[nodes] / held.sum(1)[nodes]).mean(),
            "ndcg_at_20": ndcg_score(held[nodes], scores[nodes], k=20),
            "mrr": np.mean(1 / np.array(ranks)),
        }
    )
