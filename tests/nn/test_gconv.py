"""Sampled and streamed GConv against PyG's `GCNConv` on the whole graph."""

import sys

import numpy as np
import pytest
import torch
import torch_geometric.typing
from graphs import CPU, dense_features, edge_index, planted, same_weights, store, tiny, topology
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GCNConv

import signa_scale as signa
from signa_scale.inference.embedder import Embedder
from signa_scale.nn.model import Signa
from signa_scale.sampling.neighborhoods import NeighborhoodSampler
from signa_scale.tensors.products import sparse_product
from signa_scale.tensors.rows import feature_tensors, select_rows

N = 61
GCONV = {"model.encoder": "gconv", "model.dropout": 0, "features.scaling": "l2"}


@pytest.fixture(params=["dense", "sparse"])
def small(request, tmp_path):
    graph = planted(tmp_path / "g", N, sparse_features=request.param == "sparse")
    assert graph.manifest.feature_layout == request.param
    return graph


def random_encoder(graph, config):
    encoder = Signa(graph.num_features, config).encoder
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for parameter in encoder.parameters():
            parameter += 0.2 * torch.randn(parameter.shape, generator=generator)
    return encoder


def whole_graph(encoder, graph):
    h = torch.nn.functional.normalize(dense_features(graph))
    for linear, norm in zip(encoder.linears, encoder.norms, strict=True):
        weights = {"lin.weight": linear.weight.T, "bias": linear.bias}
        h = torch.func.functional_call(
            GCNConv(*linear.weight.shape), weights, (h, edge_index(graph))
        )
        h = norm(torch.prelu(h, encoder.slope))
    return h


@pytest.mark.parametrize("batch_size", [1, 7, N])
def test_full_fanout_training_equals_gcnconv(small, backend, batch_size):
    config = tiny(GCONV | {"sampler.fanout": -1, "sampler.backend": backend})
    encoder = random_encoder(small, config).train()
    sampler = NeighborhoodSampler(topology(small), config.sampler.fanout, config.sampler.backend)
    features = feature_tensors(small.features, small.num_features)
    order, outputs = torch.randperm(N, generator=torch.Generator().manual_seed(0)), []
    for seeds in order.split(batch_size):
        n_id, blocks = sampler.sample(seeds, seed=0)
        outputs.append(encoder.encode(select_rows(features, n_id), blocks))
    ours, theirs = torch.cat(outputs), whole_graph(encoder, small)[order]
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)
    gradients = (torch.autograd.grad(h.sin().sum(), encoder.parameters()) for h in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("batch_size", [1, 7, N])
@pytest.mark.parametrize("expansion", [0.5, 2])
def test_streamed_inference_equals_gcnconv(small, tmp_path, backend, batch_size, expansion):
    changes = {"embed.batch_size": batch_size, "model.expansion": expansion}
    config = tiny(GCONV | changes | {"sampler.backend": backend})
    encoder = random_encoder(small, config).eval()
    Embedder(encoder, small, config, CPU).write(tmp_path / "out.npy")
    ours = torch.from_numpy(np.load(tmp_path / "out.npy"))
    torch.testing.assert_close(ours, whole_graph(encoder, small).detach(), atol=1e-5, rtol=1e-4)


def test_degrees_are_the_graphs_not_the_samples(tmp_path, backend):
    graph = store(tmp_path / "g", 10, [(0, 1)] + [(1, leaf) for leaf in range(2, 10)])
    sampler = NeighborhoodSampler(topology(graph), (3, 3), backend)
    _, (_, last) = sampler.sample(torch.tensor([0]), seed=0)
    assert last.values.sum().item() == pytest.approx(0.724, abs=1e-3)


def test_sampled_aggregation_is_unbiased(tmp_path, backend):
    # The hub's leaves all have one neighbour, the hub, so each has its own share of the second hop.
    edges = [(0, node) for node in range(1, 9)] + [(1, node) for node in range(9, 15)] + [(2, 3)]
    graph, seeds = store(tmp_path / "g", 15, edges), torch.tensor([0, 9])
    config = tiny({"sampler.backend": backend, "sampler.fanout": [3, 2]})
    sampler, x = (
        NeighborhoodSampler(topology(graph), config.sampler.fanout, config.sampler.backend),
        dense_features(graph),
    )
    draws = []
    for seed in range(600):
        n_id, (inner, outer) = sampler.sample(seeds, seed)
        hidden = sparse_product(inner, x[n_id])
        # Node 1 is node 9's only neighbour, so it is always expanded, at the second hop.
        draws.append(
            torch.cat([sparse_product(outer, x[n_id]), hidden[n_id.tolist().index(1)][None]])
        )
    conv = GCNConv(6, 6, bias=False).requires_grad_(False)
    conv.lin.weight.copy_(torch.eye(6))
    exact, draws = conv(x, edge_index(graph))[[0, 9, 1]], torch.stack(draws)
    standard_error = draws.std(0) / len(draws) ** 0.5
    assert (standard_error[[0, 2]] > 1e-3).all()
    assert ((draws.mean(0) - exact).abs() < 4 * standard_error + 1e-6).all()


def test_training_goes_through_neighborloader_and_repeats(graph, tmp_path, backend, monkeypatch):
    calls, collate = [], NeighborLoader.collate_fn
    monkeypatch.setattr(NeighborLoader, "collate_fn", lambda *a: calls.append(1) or collate(*a))
    config = tiny({"model.encoder": "gconv", "sampler.backend": backend, "train.inductive": True})
    runs = [signa.train(graph, tmp_path / name, config) for name in "ab"]
    assert len(calls) == 2 * config.train.steps
    assert same_weights(*runs)


@pytest.mark.parametrize("state", ["is not installed", "is broken: undefined symbol"])
def test_an_unusable_extension_says_how_to_install_one(graph, tmp_path, monkeypatch, state):
    for flag in ("WITH_PYG_LIB", "WITH_TORCH_SPARSE"):
        monkeypatch.setattr(torch_geometric.typing, flag, False)
    monkeypatch.setitem(sys.modules, "pyg_lib", None)
    if "broken" in state:
        monkeypatch.delitem(sys.modules, "pyg_lib")
        (tmp_path / "pyg_lib.py").write_text("raise OSError('undefined symbol')")
        monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(signa.SignaError, match=f"pyg_lib {state}.*pip install.*data.pyg.org"):
        signa.train(graph, tmp_path / "run", tiny(GCONV | {"sampler.backend": "pyg"}))
    assert signa.train(graph, tmp_path / "run", tiny(GCONV)).state().finished
