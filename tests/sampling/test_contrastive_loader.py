"""The public `ContrastiveLoader` and `norm_jsd`, used as a researcher would."""

import itertools
import math

import pytest
import torch
from graphs import CPU, dense_features, edge_index, planted, tiny
from references import dense_loss, every_draw
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.nn import GAT, GCNConv, GraphSAGE

import signa_scale as signa
from signa_scale.sampling.pairs import PairSampler, with_common_sizes
from signa_scale.store.run import TrainingState
from signa_scale.training.job import build_loader
from signa_scale.training.plan import Plan


@pytest.fixture
def data(graph):
    return Data(dense_features(graph), edge_index(graph), y=torch.arange(graph.num_nodes))


def anchors_of(batch):
    return batch.n_id[batch.pairs.anchor_rows].tolist()


def test_the_expected_loss_and_gradient_through_a_gnn_are_the_dense_ones(monkeypatch):
    """Enumerates every draw of the sampler, and makes the loader's batch of each."""
    neighbors, torch_state = [[1], [0, 2, 3], [1], [1], []], torch.manual_seed(0)
    edges = torch.tensor([(u, v) for u, near in enumerate(neighbors) for v in near]).T
    data = Data(torch.randn(5, 3, dtype=torch.float64, generator=torch_state), edges)
    model = GraphSAGE(3, 4, num_layers=2, act="tanh").double()
    config, expected = signa.Config().updated({"sampler.mask_rate": 0.3}).sampler, 0
    loader = signa.ContrastiveLoader(data, 2, [-1, -1], 0.3, self_loops=False)
    for chance, draw in every_draw(neighbors, config, batch_size=2, num_uniform=0):
        monkeypatch.setattr(PairSampler, "_draw", lambda *_, draw=draw: draw)
        batch = next(iter(loader))
        z = model(batch.x, batch.edge_index)[: batch.batch_size]
        expected = expected + chance * signa.norm_jsd(z, batch.pairs)
    reference = dense_loss(model(data.x, data.edge_index), neighbors, 0.3)
    torch.testing.assert_close(expected, reference, rtol=0, atol=1e-6)
    gradients = (torch.autograd.grad(loss, model.parameters()) for loss in (expected, reference))
    torch.testing.assert_close(*gradients, rtol=0, atol=1e-6)


def test_graphs_in_one_data_count_by_their_nodes():
    paths = [
        Data(edge_index=torch.tensor([range(n - 1), range(1, n)]), num_nodes=n) for n in (3, 7)
    ]
    z = torch.randn(10, 3, generator=torch.Generator().manual_seed(0))
    loader = signa.ContrastiveLoader(Batch.from_data_list(paths), 4, fanout=[], mask_rate=0)
    epochs = torch.tensor(
        [[signa.norm_jsd(z[batch.n_id], batch.pairs) for batch in loader] for _ in range(150)]
    ).mean(1)
    reference = sum(
        len(part)
        / 10
        * dense_loss(
            part, [[v for v in (u - 1, u + 1) if 0 <= v < len(part)] for u in range(len(part))], 0
        )
        for part in z.split([3, 7])
    )
    assert abs(epochs.mean() - reference) < 4 * epochs.std() / math.sqrt(len(epochs)) < 0.05


@pytest.mark.parametrize("hops", [1, 2, 3])
def test_edge_weights_give_the_whole_graphs_gcn(data, hops):
    plain, stock = GCNConv(10, 10, normalize=False), GCNConv(10, 10)
    stock.load_state_dict(plain.state_dict())
    loader = signa.ContrastiveLoader(data, 8, [-1] * hops, negatives=16)
    for batch in (next(iter(loader)), loader.whole_graph()):
        h, whole, size = batch.x, data.x, batch.get("batch_size")
        for _ in range(hops):
            h, whole = plain(h, batch.edge_index, batch.edge_weight), stock(whole, data.edge_index)
        torch.testing.assert_close(h[:size], whole[batch.n_id[:size]])


@pytest.mark.parametrize("self_loops", [False, True])
@pytest.mark.parametrize("model_type", [GraphSAGE, GAT])
def test_stock_models_can_trim_each_layer(data, model_type, self_loops):
    batch = next(iter(signa.ContrastiveLoader(data, 8, [3, 2], negatives=8, self_loops=self_loops)))
    model, size = model_type(10, 6, num_layers=2), batch.batch_size
    trimmed = model(
        batch.x,
        batch.edge_index,
        num_sampled_nodes_per_hop=batch.num_sampled_nodes,
        num_sampled_edges_per_hop=batch.num_sampled_edges,
    )
    torch.testing.assert_close(trimmed[:size], model(batch.x, batch.edge_index)[:size])
    assert batch.y.equal(batch.n_id) and batch.x.equal(data.x[batch.n_id]) and batch.validate()


def test_a_pass_is_an_epoch_and_the_next_pass_differs(data):
    loader, state = signa.ContrastiveLoader(data, 50), torch.get_rng_state()
    first, second = ([anchors_of(batch) for batch in loader] for _ in range(2))
    assert len(first) == len(loader) == 5 and first != second
    assert sorted(itertools.chain(*first)) == sorted(itertools.chain(*second)) == list(range(211))
    resumed = signa.ContrastiveLoader(data, 50, num_workers=1)
    resumed.set_epoch(1)
    assert [anchors_of(batch) for batch in resumed] == second
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize("num_ranks", [2, 3])
def test_ranks_share_each_epoch_in_equally_many_batches(data, monkeypatch, num_ranks):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    monkeypatch.setenv("WORLD_SIZE", str(num_ranks))
    shares = []
    for rank in range(num_ranks):
        monkeypatch.setenv("RANK", str(rank))
        shares.append([anchors_of(batch) for batch in signa.ContrastiveLoader(data, 30)])
    batches = list(itertools.chain(*shares))
    assert len(set(map(len, shares))) == 1 and max(map(len, batches)) <= 30
    assert sorted(itertools.chain(*batches)) == list(range(211))


@pytest.mark.parametrize("sparse_features", [False, True])
def test_the_trainer_gets_the_very_same_batches(tmp_path, sparse_features):
    graph = planted(tmp_path / "graph", sparse_features=sparse_features)
    config = tiny({"model.encoder": "gconv", "train.seed": 3})
    ours = build_loader(graph, config, CPU, tmp_path)
    public = signa.ContrastiveLoader(graph, 32, [3, 3], negatives=48, seed=3)
    for batch, step in zip(public, Plan(ours.stream, config.train, TrainingState()), strict=False):
        expected = ours.load(step.span)
        _, pairs = with_common_sizes(batch.n_id[: batch.batch_size], batch.pairs)
        torch.testing.assert_close(pairs._replace(scale=1.0), expected.pairs, rtol=0, atol=0)
        assert batch.n_id.equal(expected.n_id) and batch.x.equal(expected.x.to_dense())
        assert batch.edge_weight.equal(expected.blocks[0].values)


def test_pairs_move_with_their_batch(data):
    batch = next(iter(signa.ContrastiveLoader(data))).to("meta")
    assert batch.pairs.edge_rows.is_meta and batch.pairs.scale == 1 / 211


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": HeteroData()}, "PyG Data"),
        ({"data": Data(x=torch.ones(3, 1))}, "edge_index"),
        ({"data": Data(torch.ones(3, 1), torch.tensor([[0], [3]]))}, "names node 3"),
        ({"fanout": 10}, "fanout cannot be 10"),
        ({"fanout": [10, 0]}, "at least 1"),
        ({"mask_rate": 2}, "mask_rate cannot be 2"),
        ({"batch_size": 0}, "batch_size cannot be 0"),
        ({"shuffle": False}, "takes no shuffle"),
    ],
)
def test_mistakes_are_named(data, arguments, message):
    with pytest.raises(signa.SignaError, match=message):
        signa.ContrastiveLoader(**{"data": data} | arguments)


def test_the_loss_refuses_rows_that_are_not_the_seeds(data):
    batch = next(iter(signa.ContrastiveLoader(data, 8, negatives=8)))
    with pytest.raises(signa.SignaError, match="batch_size"):
        signa.norm_jsd(batch.x, batch.pairs)
