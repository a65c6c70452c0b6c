"""Importing a named data set, from `SIGNA_RAW` or from its publisher."""

import dataclasses
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from signa_scale.disk.locks import locked
from signa_scale.disk.nfs import is_there
from signa_scale.disk.paths import cache_folder, hidden_sibling
from signa_scale.disk.scratch import scratch_folder
from signa_scale.errors import DiskFull, SignaError, Unavailable, suggestion
from signa_scale.importing.builder import StoreOptions, import_store
from signa_scale.importing.catalog import DATASETS, Dataset
from signa_scale.importing.download import download
from signa_scale.importing.inputs import Inputs, open_source
from signa_scale.importing.options import TableOptions
from signa_scale.importing.readers.common import unpack
from signa_scale.importing.source import GraphSource
from signa_scale.progress import say
from signa_scale.store.graph import MANIFEST, Graph
from signa_scale.tensors.permutation import derive_seed


def _raw_folder(name: str) -> Path | None:
    raw = os.environ.get("SIGNA_RAW")
    if not raw:
        return None
    if not Path(raw).expanduser().is_dir():
        raise SignaError(f"SIGNA_RAW is {raw}, which is not a folder.")
    folder = Path(raw).expanduser().resolve() / name
    return folder if folder.is_dir() else None


def import_dataset(
    name: str,
    out: Path,
    feature_dtype: str = "fp32",
    overwrite: bool = False,
    holdout: float | None = None,
) -> Graph:
    if name not in DATASETS:
        raise SignaError(f"There is no data set named {name}. {suggestion(name, DATASETS)}")
    # Without some of its edges it is another graph, to which no published score applies.
    options = StoreOptions(feature_dtype, None if holdout else name, DATASETS[name].inductive)

    @contextmanager
    def opened() -> Iterator[GraphSource]:
        with _open_source(name, hidden_sibling(out, "unpacked")) as source:
            yield dataclasses.replace(source, holdout=holdout)

    return import_store(opened, out, options, overwrite)


def cached_dataset(name: str) -> Graph:
    """The data set's store in the cache, imported by whichever process asks first."""
    path = cache_folder() / "graphs" / f"{name}{_origin_tag(name)}"
    if not (path / MANIFEST).exists():
        with locked(hidden_sibling(path, "queue")):
            if not is_there(path / MANIFEST):
                import_dataset(name, path)
    return Graph.open(path)


def cached_in_memory(data: Any) -> Graph:
    """A store in the cache for a graph held in memory, named after its content."""
    folder = cache_folder() / "graphs"
    queue, work = (hidden_sibling(folder / "memory", suffix) for suffix in ("queue", "work"))
    with locked(queue), scratch_folder(work):
        source = partial(open_source, Inputs(data), TableOptions(), work / "reading")
        made = import_store(source, work / "store", StoreOptions(), overwrite=False).manifest
        path = folder / f"memory-{made.fingerprint}"
        if not is_there(path):
            (work / "store").rename(path)
    return Graph.open(path)


def _origin_tag(name: str) -> str:
    """Keeps stores made from different `SIGNA_RAW` files apart, and apart from the download's."""
    folder = _raw_folder(name)
    if folder is None:
        return ""
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    stamps = [f"{file}:{file.stat().st_size}:{file.stat().st_mtime_ns}" for file in files]
    return f"-{derive_seed(*stamps) % 16**8:08x}"


def _find_unpacked(folder: Path | None, dataset: Dataset) -> Path | None:
    if folder is None or dataset.landmark is None:
        return None
    candidates = [folder, *sorted(folder.glob("*/"))]
    return next((root for root in candidates if (root / dataset.landmark).exists()), None)


@contextmanager
def _open_source(name: str, scratch: Path) -> Iterator[GraphSource]:
    dataset, raw = DATASETS[name], _raw_folder(name)
    folder = _find_unpacked(raw, dataset)
    files, fetched = ({}, []) if folder else _gather(name, raw)
    say(f"Importing {name}")
    with scratch_folder(scratch):
        if folder is None:
            folder = _lay_out(files, dataset, scratch / name)
        try:
            source = dataset.read(folder, scratch)
            is_download = any(file.is_relative_to(cache_folder()) for file in files.values())
            yield _with_shape_check(source, name) if is_download else source
            # The source maps the unpacked files, which are removed next.
            del source
        except SignaError as error:
            raise SignaError(_explain(error, files, folder, fetched)) from error


def _explain(error: SignaError, files: dict[str, Path], folder: Path, fetched: list[Path]) -> str:
    """The error with the user's own paths in it. A bad download is dropped, so a retry works."""
    message = str(error)
    for file_name, file in files.items():
        message = message.replace(str(folder / file_name), str(file))
    if fetched and not isinstance(error, DiskFull):
        for file in fetched:
            file.unlink()
        return f"{message} The download was discarded; run the command again."
    origins = sorted({str(file.parent) for file in files.values()}) or [str(folder)]
    return message if origins[0] in message else f"{message} (Read from {', '.join(origins)}.)"


def _lay_out(files: dict[str, Path], dataset: Dataset, folder: Path) -> Path:
    """One folder with everything the reader needs, wherever each file came from."""
    folder.mkdir()
    if dataset.landmark is None:
        for name, file in files.items():
            (folder / name).symlink_to(file.absolute())
        return folder
    (archive,) = files.values()
    root = _find_unpacked(unpack(archive, folder), dataset)
    if root is None:
        raise SignaError(f"{archive} has no {dataset.landmark} in it. Delete it and try again.")
    return root


def _gather(name: str, raw: Path | None) -> tuple[dict[str, Path], list[Path]]:
    """Where each of the data set's files is, and those that had to be downloaded."""
    urls, downloads = DATASETS[name].urls, cache_folder() / "raw" / name
    files = {
        file: raw / file if raw and (raw / file).exists() else downloads / file for file in urls
    }
    fetched = []
    for file in urls:
        if files[file].exists():
            continue
        with locked(hidden_sibling(downloads, "lock")):
            # Another job may have fetched it while this one waited.
            if is_there(files[file]):
                continue
            try:
                download(urls[file], files[file])
            except (OSError, SignaError) as error:
                missing = {file: urls[file] for file in urls if not files[file].exists()}
                raise Unavailable(_fetch_by_hand(name, error, missing, downloads)) from error
        fetched.append(files[file])
    return files, fetched


def _fetch_by_hand(name: str, error: Exception, missing: dict[str, str], downloads: Path) -> str:
    listing = "".join(f"\n  {file}  from  {url}" for file, url in missing.items())
    return (
        f"Could not download {next(iter(missing))}: {error}. Run the command again, "
        f"or put these files in {downloads}, or in DIR/{name} with SIGNA_RAW=DIR:{listing}"
    )


def _with_shape_check(source: GraphSource, name: str) -> GraphSource:
    dataset = DATASETS[name]

    def checked(pieces: Iterable[Any]) -> Iterator[Any]:
        for piece in pieces:
            if (source.num_nodes, piece.shape[1]) != (dataset.num_nodes, dataset.num_features):
                raise SignaError(
                    f"{name} has {dataset.num_nodes:,} nodes and {dataset.num_features:,} "
                    f"features, but the files hold {source.num_nodes:,} and {piece.shape[1]:,}."
                )
            yield piece

    return dataclasses.replace(source, features=checked(source.features or ()))
