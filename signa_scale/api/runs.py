"""The verbs that train an encoder and apply it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from signa_scale.config import Recipe, Settings
from signa_scale.disk.paths import PathLike
from signa_scale.store.embeddings import Embeddings
from signa_scale.store.run import Run

if TYPE_CHECKING:
    import torch


def train(
    graph: Any,
    out: PathLike,
    config: Recipe = None,
    settings: Settings | None = None,
    *,
    start_from: PathLike | None = None,
    resume: bool = False,
    keep_settings: bool = True,
    overwrite: bool = False,
) -> Run:
    """Train into the folder `out`.

    `graph` is a store or its path, a data set's name, or anything in memory that `import_graph`
    reads whole: a networkx graph, a PyG `Data`, a data frame of edges or a SciPy matrix.
    `config` is a `Config`, or one or several presets and YAML files; by default, the data set's own
    preset. `settings`, such as `{"model.dim": 256}`, apply on top. A resumed run starts from its
    saved settings unless `keep_settings` is false. `start_from` is an earlier run, on an earlier
    version of the graph, whose space the new one keeps.
    """
    from signa_scale.training.start import check_arguments, train_run

    check_arguments(graph, out, config, settings)
    run, earlier = Run(out), None if start_from is None else Run.open(start_from)
    options = {"resume": resume, "keep_settings": keep_settings, "overwrite": overwrite}
    train_run(graph, run, config, settings or {}, earlier=earlier, **options)
    return run


def embed(
    run: PathLike,
    graph: Any = None,
    out: PathLike | None = None,
    settings: Settings | None = None,
    *,
    overwrite: bool = False,
) -> Embeddings:
    """Embed the run's graph, or a new `graph`, into a `.npy`, `.parquet`, `.csv` or `.emb` file.

    `graph` is a store, or anything `import_graph` reads whole. By default the result is
    `embeddings.npy` in the run (`embeddings-blended.npy` with `embed.blend`), which is reused while
    it is up to date.
    """
    from signa_scale.inference.output import write_embeddings

    return write_embeddings(run, graph, out, settings, overwrite)


def load_encoder(run: PathLike) -> "torch.nn.Module":
    """The trained encoder, feature scaling included, on the CPU and in evaluation mode."""
    from signa_scale.inference.trained import encoder_for_users

    return encoder_for_users(Run.open(run))


def export(run: PathLike, out: PathLike, overwrite: bool = False) -> Path:
    """Write `load_encoder`'s module to an `.onnx` or `.pt2` file, which runs without this package.

    The file takes any number of nodes and edges, and its metadata describes its input columns.
    """
    from signa_scale.inference.encoder_file import export_encoder

    export_encoder(run, Path(out), overwrite)
    return Path(out)
