"""Small graphs and settings that the tests share."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import sparse

import signa_scale as signa
from signa_scale import Config
from signa_scale.importing.builder import StoreOptions, build
from signa_scale.importing.source import GraphSource, ListedEdges
from signa_scale.runtime.process import Runtime
from signa_scale.sampling.topology import Topology
from signa_scale.store.graph import SparseFeatures
from signa_scale.store.ids import NodeIds
from signa_scale.store.schema import Schema
from signa_scale.training.learner import Learner

V1 = Path(__file__).parent / "fixtures" / "v1"
CPU = Runtime(torch.device("cpu"))
TINY = {
    "model.dim": 16,
    "model.projector_hidden": 8,
    "model.projector_out": 8,
    "sampler.negatives": 48,
    "sampler.fanout": [3, 3],
    "train.batch_size": 32,
    "train.steps": 12,
    "train.warmup_steps": 2,
    "train.precision": "fp32",
}
COMMAND = [sys.executable, "-m", "signa_scale"]


def tiny(changes=None):
    return Config().updated(TINY).updated(changes or {})


def set_flags(changes=None):
    settings = tiny(changes).flat()
    return [f"--set={key}={json.dumps(settings[key])}" for key in {**TINY, **(changes or {})}]


def cli(*arguments, launcher=COMMAND, **options):
    command = [*launcher, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def store(path, num_nodes, edges, x=None, dtype="fp32", weights=None, **rest):
    if x is None:
        x = np.random.default_rng(0).standard_normal((num_nodes, 6))
    edges = np.array(edges, np.int64).reshape(-1, 2)
    if weights is not None:
        edges = ListedEdges(edges, np.array(weights, float))
        rest["schema"] = Schema(weight_column="weight")
    return build(GraphSource(num_nodes, [edges], [x], **rest), path, StoreOptions(dtype))


def planted_arrays(num_nodes=211, seed=0):
    """Edges, features, labels and split roles. Node 0 is a hub, and the last node has no edge."""
    rng = np.random.default_rng(seed)
    labels = np.arange(num_nodes) % 3
    edges = rng.integers(num_nodes - 1, size=(8 * num_nodes, 2))
    edges = edges[(labels[edges[:, 0]] == labels[edges[:, 1]]) | (rng.random(len(edges)) < 0.1)]
    hub = [(0, node) for node in range(1, num_nodes - 1, 4)]
    x = rng.standard_normal((num_nodes, 10)) + 1.5 * np.eye(3, 10)[labels]
    roles = rng.choice([1, 2, 3], (num_nodes, 1), p=[0.5, 0.2, 0.3])
    return np.concatenate([edges, hub]), x, labels, roles


def planted(path, num_nodes=211, sparse_features=False):
    edges, x, labels, roles = planted_arrays(num_nodes)
    if sparse_features:
        x = sparse.random(num_nodes, 90, density=0.04, format="csr", random_state=0)
    return store(path, num_nodes, edges, x, labels=labels, splits=roles)


def topology(graph):
    return Topology.of(graph.structure, CPU.device)


def adjacency(structure):
    values = np.ones(len(structure.indices))
    if structure.weights is not None:
        values = structure.weights.values.astype(float)
    shape = (structure.num_nodes,) * 2
    return sparse.csr_array((values, structure.indices, structure.indptr), shape)


def edge_index(graph):
    return torch.tensor(np.array(adjacency(graph.structure).nonzero())).long()


def ids_of(graph):
    return [str(i) for i in NodeIds(graph).columns(np.arange(graph.num_nodes))["id"].to_pylist()]


def links(graph):
    """The edges by the user's ids, as sorted strings like `a-b`."""
    ids = ids_of(graph)
    return sorted(f"{ids[u]}-{ids[v]}" for u, v in edge_index(graph).T.tolist() if u < v)


def dense_features(graph):
    x = graph.features
    if isinstance(x, SparseFeatures):
        shape = graph.num_nodes, graph.num_features
        x = sparse.csr_array((x.values.astype(np.float32), x.indices, x.indptr), shape).toarray()
    return torch.tensor(x).float()


def same_weights(one, other):
    ours, theirs = one.tensors(), other.tensors()
    return ours.keys() == theirs.keys() and all(torch.equal(ours[k], theirs[k]) for k in ours)


def logged(run):
    return [json.loads(line) for line in run.metrics_file.read_text().splitlines()]


def wait_for_step(run, step):
    deadline = time.monotonic() + 90
    while not run.metrics_file.exists() or run.metrics_file.read_bytes().count(b"\n") < step:
        assert time.monotonic() < deadline
        time.sleep(0.002)


def train_until(step, monkeypatch, *arguments, **keywords):
    """Train, and crash in the given step."""
    real = Learner.train_step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Learner, "train_step", lambda *a: 1 / 0 if a[1].number == step else real(*a))
        signa.train(*arguments, **keywords)


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != ".lock")
    return {file.relative_to(folder): file.read_bytes() for file in files}
