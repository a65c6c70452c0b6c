"""What a CPU can show of the GPU's path. tests/test_on_device.py has what needs the card."""

import contextlib
import itertools

import pytest
import torch
from graphs import CPU, adjacency, tiny, topology
from torch.utils._python_dispatch import TorchDispatchMode

from signa_scale.batch import map_tensors, select_rows
from signa_scale.nn.loss import contrastive_loss
from signa_scale.nn.model import Signa
from signa_scale.run import TrainingState
from signa_scale.sampling.neighborhoods import NeighborhoodSampler
from signa_scale.training import replay
from signa_scale.training.job import build_loader, build_model
from signa_scale.training.learner import Learner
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
    ("encoder", "fanout", "reads"), [("mlp", 3, 0), ("gconv", 3, 4), ("gconv", -1, 4)]
)
def test_loading_reads_from_the_device_only_twice_a_hop(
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
    contrastive_loss(model(batch.x, batch.blocks), batch.pairs, config.loss).backward()
    assert all(parameter.grad.is_meta for parameter in model.parameters())


def test_padded_batches_have_the_shapes_that_a_recording_keeps(graph, tmp_path):
    loader, plan = padded(graph, tiny({"train.steps": 30}), tmp_path)
    shapes = {repr(map_tensors(loader.load(step.span), lambda t: t.shape)) for step in plan}
    assert len(shapes) == replay.MAX_RECORDINGS


def test_repeated_seeds_get_the_same_full_convolution(graph):
    config = tiny({"model.encoder": "gconv", "sampler.fanout": -1})
    encoder, x = Signa(10, config).encoder.eval(), torch.tensor(graph.features)
    seeds = torch.tensor([0, 0, 4, 5, 5, 5, 210])
    n_id, blocks = NeighborhoodSampler(topology(graph), config.sampler).sample(seeds, 0)
    whole = encoder(x, torch.tensor([*map(list, adjacency(graph.structure).nonzero())]))
    torch.testing.assert_close(encoder.encode(select_rows(x, n_id), blocks), whole[seeds])


def test_replaying_gives_the_weights_of_plain_steps(graph, tmp_path, monkeypatch):
    config, learners = tiny(), []
    loader, plan = padded(graph, config, tmp_path)

    def record(work, _):
        """As a CUDA graph does, a replay writes to the tensors that the recording made."""
        parameters = list(learners[1].model.parameters())
        kept = [work(), *(parameter.grad for parameter in parameters)]

        def again():
            torch._foreach_copy_(kept, [work(), *(parameter.grad for parameter in parameters)])
            for parameter in parameters:
                parameter.grad = None

        return again, kept[0]

    monkeypatch.setattr(replay, "record", record)
    for how in ("none", "cuda_graphs"):
        learners.append(Learner(build_model(graph, config, loader, CPU), config, CPU))
        learners[-1].accelerate(how)
    other_loader, other_plan = padded(graph, tiny({"train.batch_size": 9}), tmp_path)
    batches = [(step, loader.load(step.span)) for step in plan]
    batches += [(step, other_loader.load(step.span)) for step in itertools.islice(other_plan, 2)]
    losses = [[learner.train_step(*pair) for pair in batches + batches] for learner in learners]
    torch.testing.assert_close(*losses, rtol=0, atol=0)
    torch.testing.assert_close(*(learner.tensors() for learner in learners), rtol=0, atol=0)
