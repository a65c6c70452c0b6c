"""Tables 3 and 10: MLP against GConv, for inference and for training, at the paper's widths."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import signa_scale as signa
from benchmarks.common import heading, side_by_side, training_step
from signa_scale.config import load_config
from signa_scale.inference.embedder import Embedder
from signa_scale.nn.model import Signa
from signa_scale.runtime.process import Runtime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+")
    heading("MLP against GConv: embedding every node to disk, and one step of the Table 9 preset")
    for name in parser.parse_args().datasets:
        graph, embed, train = signa.import_graph(dataset=name), {}, {}
        with tempfile.TemporaryDirectory() as scratch:
            for encoder in ("mlp", "gconv"):
                config = load_config(f"paper/{name}").updated({"model.encoder": encoder})
                model = Signa(graph.num_features, config).encoder.eval()
                embedder = Embedder(model, graph, config, Runtime.start("cpu"))
                embed[encoder] = partial(embedder.write, Path(scratch, "out.npy"))
                train[encoder] = training_step(graph, config, Path(scratch))
            for verb, contenders in (("inference", embed), ("training", train)):
                mlp, gconv = side_by_side(contenders, rounds=5).values()
                times = f"MLP {1e3 * mlp:5.0f} ms, GConv {1e3 * gconv:5.0f} ms"
                print(f"  {name:10}{verb:10} {times}: {gconv / mlp:.2f}×")


if __name__ == "__main__":
    main()
