"""What a CPU can show of the GPU's path. tests/test_on_device.py has what needs the card."""

import contextlib

import pytest
import torch
from graphs import CPU, adjacency, tiny, topology
from torch.utils._python_dispatch import TorchDispatchMode

import signa_scale as signa
from signa_scale.nn.losses import build_loss
from signa_scale.nn.model import Signa
from signa_scale.runtime.replay import Replayer
from signa_scale.sampling.neighborhoods import NeighborhoodSampler
from signa_scale.store.run import TrainingState
from signa_scale.tensors.nested import map_tensors
from signa_scale.tensors.rows import select_rows
from signa_scale.training.job import build_loader
from signa_scale.training.plan import Plan

READS = {"_local_scalar_dense", "nonzero", "masked_select", "bincount", "_unique2", "equal"}


class Reads(TorchDispatchMode):
    """Counts the operations whose result's size or value a GPU would have to report."""

    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.overloadpacket.__name__, kwargs or {}
        is_masked = name.startswith("index") and isinstance(args[1], list | tuple)
        is_masked = is_masked and any(i is not None and i.dtype == torch.bool for i in args[1])
        is_unsized = name == "repeat_interleave" and kwargs.get("output_size") is None
        self.count += name in READS or is_masked or is_unsized
        return function(*args, **kwargs)


def padded(graph, config, scratch):
    loader = build_loader(graph, config, CPU, scratch)
    loader.pads = True
    return loader, Plan(loader.stream, config.train, TrainingState())


@pytest.mark.parametrize("inductive", [False, True])
@pytest.mark.parametrize(
    ("encoder", "fanout", "reads"), [("mlp", 3, 0), ("gconv", 3, 0), ("gconv", -1, 4)]
)
def test_only_an_unlimited_fanout_needs_operations_of_unknown_size(
    graph, tmp_path, encoder, fanout, reads, inductive
):
    changes = {"model.encoder": encoder, "sampler.fanout": fanout, "train.inductive": inductive}
    loader, plan = padded(graph, tiny(changes), tmp_path)
    with Reads() as seen:
        loader.load(next(iter(plan)).span)
    assert seen.count == reads


@pytest.mark.parametrize("negatives", [48, 200])
@pytest.mark.parametrize("encoder", ["mlp", "gconv"])
def test_both_passes_run_on_tensors_that_have_no_values(
    graph, tmp_path, monkeypatch, encoder, negatives
):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    config = tiny({"model.encoder": encoder, "sampler.negatives": negatives})
    loader, plan = padded(graph, config, tmp_path)
    batch = map_tensors(loader.load(next(iter(plan)).span), lambda tensor: tensor.to("meta"))
    model = Signa(graph.num_features, config).to("meta")
    build_loss(config.loss)(model(batch.x, batch.blocks), batch.pairs).backward()
    assert all(parameter.grad.is_meta for parameter in model.parameters())


def test_padded_batches_have_so_few_shapes_that_each_is_recorded(graph, tmp_path):
    loader, plan = padded(graph, tiny({"train.steps": 30}), tmp_path)
    assert len({map_tensors(loader.load(step.span), lambda t: t.shape) for step in plan}) == 1


@pytest.mark.parametrize("encoder", ["mlp", "gconv"])
def test_a_cpus_matrix_products_have_few_shapes_so_its_kernel_cache_stays_small(tmp_path, encoder):
    graph = signa.generate(tmp_path / "graph", nodes=5000, edges=40_000, features=4)
    config = tiny({"model.encoder": encoder, "train.batch_size": 512, "train.steps": 100})
    loader = build_loader(graph, config, CPU, tmp_path)
    batches = [
        loader.load(step.span) for step in Plan(loader.stream, config.train, TrainingState())
    ]
    num_rows = {batch.pairs.num_rows for batch in batches}
    num_rows |= {block.num_rows for batch in batches for block in batch.blocks}
    assert len(num_rows) <= 8


def test_padded_neighborhoods_sum_to_the_full_convolution_on_average(graph):
    config, x = tiny({"model.encoder": "gconv"}), torch.tensor(graph.features)
    sampler, generator = (
        NeighborhoodSampler(topology(graph), config.sampler.fanout, config.sampler.backend),
        torch.Generator(),
    )
    seeds, sums = torch.tensor([0, 0, 4, 5, 5, 210]), []
    for _ in range(300):
        n_id, (inner, outer) = sampler.begin_padded(seeds, generator, Replayer(CPU.device))()
        sums.append(outer.to_dense() @ x[n_id[: inner.num_rows]])
        assert n_id[: len(seeds)].equal(seeds)
    links = torch.tensor(adjacency(graph.structure).toarray()).float() + torch.eye(len(x))
    norm = links.sum(1).rsqrt()
    expected, sums = (norm[:, None] * links * norm)[seeds] @ x, torch.stack(sums)
    assert ((sums.mean(0) - expected).abs() <= 4 * sums.std(0) / len(sums) ** 0.5 + 1e-5).all()


def test_repeated_seeds_get_the_same_full_convolution(graph):
    config = tiny({"model.encoder": "gconv", "sampler.fanout": -1})
    encoder, x = Signa(10, config).encoder.eval(), torch.tensor(graph.features)
    seeds = torch.tensor([0, 0, 4, 5, 5, 5, 210])
    n_id, blocks = NeighborhoodSampler(
        topology(graph), config.sampler.fanout, config.sampler.backend
    ).sample(seeds, 0)
    whole = encoder(x, torch.tensor([*map(list, adjacency(graph.structure).nonzero())]))
    torch.testing.assert_close(encoder.encode(select_rows(x, n_id), blocks), whole[seeds])
