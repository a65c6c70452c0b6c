"""A library call leaves its caller's process as it found it."""

import os
import random
import signal
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
import threadpoolctl
import torch
from graphs import planted_arrays, tiny

import signa_scale as signa


def global_state():
    return {
        "generators": (
            random.getstate(),
            str(np.random.get_state()),
            torch.get_rng_state().tolist(),
        ),
        "threads": (torch.get_num_threads(), torch.get_num_interop_threads()),
        "pools": {
            pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()
        },
        "TF32": (torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.fp32_precision),
        "torch modes": (torch.is_grad_enabled(), torch.get_default_dtype()),
        "NumPy errors": np.geterr(),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "environment": dict(os.environ),
        "matplotlib": str(matplotlib.rcParams),
        "warnings": list(warnings.filters),
    }


@pytest.mark.parametrize("encoder", ["mlp", "gconv"])
def test_no_verb_changes_generators_flags_or_threads(tmp_path, encoder):
    edges, x, labels, _ = planted_arrays(60)
    nodes = pd.DataFrame(x).add_prefix("x").assign(id=range(60), label=labels)
    config = tiny({"model.encoder": encoder, "train.precision": "bf16", "probe.splits": 1})

    def use_everything(folder):
        graph = signa.import_graph(
            edges=pd.DataFrame(edges, columns=["source", "target"]),
            nodes=nodes,
            out=folder / "graph",
        )
        run = signa.train(graph, folder / "run", config)
        signa.embed(run, out=folder / "embeddings.parquet", settings={"embed.blend": True})
        signa.evaluate(run)
        signa.predict(run, folder / "labels.csv")
        signa.similar(run, 0)
        signa.load_encoder(run)
        list(signa.ContrastiveLoader(graph))

    # Importing a library may itself set things up, so the second round is the one that counts.
    use_everything(tmp_path / "first")
    before = global_state()
    use_everything(tmp_path / "second")
    assert global_state() == before
