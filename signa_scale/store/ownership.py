"""What may be replaced or deleted.

The rule: only what we can show we wrote, only when told to, and only once its replacement is
complete. This module answers the first two, and `files.atomic` sees to the third. The one
exception is an output file that the user names together with --overwrite.
"""

import base64
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from signa_scale.disk.locks import sole_writer
from signa_scale.disk.nfs import LINGERING, is_there
from signa_scale.errors import SignaError
from signa_scale.store.checksums import CHECKSUMS
from signa_scale.store.graph import ARRAY_FILES, MANIFEST, Manifest
from signa_scale.store.schema import SCHEMA
from signa_scale.store.spectrum import SPECTRUM_FILES

RUN_MANIFEST = "run.json"
# These names are ours in a folder with our run.json. Its folders may hold the user's files too.
RUN_ENTRIES = (
    *(RUN_MANIFEST, "config.yaml", SCHEMA, "checkpoint.safetensors", "best.safetensors"),
    *("metrics.jsonl", "embeddings.npy", "embeddings-blended.npy", "scores.json"),
    *(*SPECTRUM_FILES, "channels.safetensors", "inherited.safetensors", "report", "tensorboard"),
)
PAGE = "index.html"
PAGE_MARK = "signa-scale report"
FIGURE_MARK = "signa-scale figure"
REPORT_FIGURES = ("training", "tsne", "similarity-neighbours", "similarity-labels", "homophily")
SWEEP_TABLE, SWEEP_FIGURE = "sweep.csv", "sweep.png"
SWEEP_COLUMNS = b"validation_micro_f1,micro_f1,micro_f1_std,untrained_micro_f1,seconds,seeds"
HEAD_BYTES = 4096


def _head(file: Path) -> bytes:
    if not file.is_file():
        return b""
    with file.open("rb") as content:
        return content.read(HEAD_BYTES)


def _first_line(file: Path) -> bytes:
    return _head(file).partition(b"\n")[0].rstrip()


def _is_manifest(file: Path, *keys: str) -> bool:
    try:
        record = json.loads(file.read_bytes()) if is_there(file) and file.is_file() else None
    except ValueError:
        return False
    return isinstance(record, dict) and {"format_version", "fingerprint", *keys} <= record.keys()


def is_run(folder: Path) -> bool:
    return _is_manifest(folder / RUN_MANIFEST, "graph_from_run", "num_features")


def is_store(folder: Path) -> bool:
    return _is_manifest(folder / MANIFEST, "feature_layout", "num_nodes")


def _refuse_foreign(files: Iterable[Path], ours: Iterable[Path], way_out: str) -> None:
    for file in sorted(set(files) - set(ours)):
        if os.path.lexists(file):
            raise SignaError(f"{file} would be replaced, and is not signa-scale's own. {way_out}")


def _require_overwrite(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise SignaError(f"{path} already exists. Pass --overwrite to replace it.")


def check_run_folder(folder: Path) -> None:
    """Training may go into a run, or into a folder that has none of a run's names."""
    if folder.exists() and not folder.is_dir():
        raise SignaError(f"{folder} is a file. A run is a folder: choose another path.")
    if is_run(folder):
        return
    for name in RUN_ENTRIES:
        if os.path.lexists(folder / name):
            raise SignaError(
                f"{folder} is not a run, and training would replace its {name}. "
                "Choose another folder."
            )


def check_store_folder(folder: Path, overwrite: bool) -> None:
    """A store replaces its whole folder, which must hold nothing but what its manifest lists."""
    if not is_there(folder):
        return
    if not folder.is_dir():
        raise SignaError(f"{folder} is a file. A graph store is a folder: choose another path.")
    if folder.samefile("."):
        raise SignaError("A graph store replaces its folder: name a new one, not the current one.")
    entries = [entry for entry in folder.iterdir() if not entry.name.startswith(LINGERING)]
    ours = set[str]()
    if is_store(folder):
        ours = {MANIFEST, CHECKSUMS, *Manifest.read(folder).file_names(folder)}
    if foreign := [entry.name for entry in entries if entry.name not in ours or entry.is_dir()]:
        raise SignaError(
            f"{folder} holds {min(foreign)}, which is not part of a graph store. "
            "Choose another folder."
        )
    if entries and not overwrite:
        raise SignaError(f"{folder} already holds a graph. Pass --overwrite to replace it.")


@contextmanager
def new_output(
    path: Path, suffixes: tuple[str, ...], overwrite: bool, inputs: Iterable[Path] = ()
) -> Iterator[None]:
    """Claim a file that the user has named. --overwrite spares `inputs`, stores and runs."""
    if path.suffix.lower() not in suffixes or (path.exists() and not path.is_file()):
        raise SignaError(f"Cannot write {path}: name a file that ends in {' or '.join(suffixes)}.")
    _refuse_protected(path, inputs)
    with sole_writer(path):
        _require_overwrite(path, overwrite)
        yield


def _refuse_protected(path: Path, inputs: Iterable[Path]) -> None:
    if path.exists() and any(map(path.samefile, inputs)):
        raise SignaError(f"{path} is an input of this command. Name another file.")
    for place in (path, path.resolve()):
        if place.name in (MANIFEST, SCHEMA, CHECKSUMS, *ARRAY_FILES) and is_store(place.parent):
            raise SignaError(f"{path} belongs to the store {place.parent}. Name another file.")
        if place.name in RUN_ENTRIES and is_run(place.parent):
            raise SignaError(f"{path} belongs to the run {place.parent}. Name another file.")


def is_id_list(file: Path) -> bool:
    return _first_line(file) in (b'"id"', b'"id","kind"')


def check_id_list(file: Path, overwrite: bool, inputs: Iterable[Path]) -> None:
    """The user did not name this file, so --overwrite replaces it only if it is ours."""
    _refuse_protected(file, inputs)
    _refuse_foreign([file], filter(is_id_list, [file]), "Move it, or name another output.")
    _require_overwrite(file, overwrite)


def _is_marked_figure(file: Path) -> bool:
    return FIGURE_MARK.encode() in _head(file)


def _report_names(folder: Path) -> list[Path]:
    return [*(folder / f"{name}.png" for name in REPORT_FIGURES), folder / PAGE]


def report_files(folder: Path) -> list[Path]:
    """Our files in a report's folder, the page last. A figure that the page embeds is ours."""
    *figures, page = _report_names(folder)
    html = page.read_bytes() if f"{PAGE_MARK}</title>".encode() in _head(page) else b""

    def is_embedded(figure: Path) -> bool:
        return figure.is_file() and b'base64,%s"' % base64.b64encode(figure.read_bytes()) in html

    ours = [figure for figure in figures if _is_marked_figure(figure) or is_embedded(figure)]
    return [*ours, page] if html else ours


def check_report_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise SignaError(f"{folder} is a file, where the report's folder goes. Move it.")
    _refuse_foreign(_report_names(folder), report_files(folder), "Move it.")


def tensorboard_files(folder: Path) -> list[Path]:
    return list(folder.glob("events.out.tfevents.*"))


def check_sweep_folder(folder: Path) -> None:
    table, figure = folder / SWEEP_TABLE, folder / SWEEP_FIGURE
    ours = [table] if _first_line(table).endswith(SWEEP_COLUMNS) else []
    # The first release left no mark: its figure is a Matplotlib one of 110 dpi beside our table.
    is_unmarked = all(part in _head(figure) for part in (b"Matplotlib", b"pHYs\0\0\x10\xeb"))
    if _is_marked_figure(figure) or (ours and is_unmarked):
        ours.append(figure)
    _refuse_foreign([table, figure], ours, "Move it, or choose another folder.")
