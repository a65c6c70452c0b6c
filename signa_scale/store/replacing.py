"""Where training goes, so that a run stays whole until its replacement has finished."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from signa_scale.disk.atomic import atomic
from signa_scale.disk.scratch import clean_up, remove
from signa_scale.errors import SignaError
from signa_scale.progress import say
from signa_scale.store.ownership import check_run_folder, is_run, tensorboard_files
from signa_scale.store.run import Run
from signa_scale.store.schema import SCHEMA


class Destination(NamedTuple):
    run: Run  # the run that was named, or its replacement
    resuming: bool


def choose_destination(run: Run, resume: bool, overwrite: bool) -> Destination:
    """Refuses to replace anything unasked. It only reads."""
    check_run_folder(run.path)
    if not is_run(run.path):
        return Destination(run, resuming=False)
    # A run that never reached a checkpoint has nothing to lose.
    has_work = run.manifest().get("checkpointed", True) or run.has_checkpoint() or run.results()
    if not has_work:
        return Destination(run, resuming=False)
    if overwrite:
        return Destination(run.replacement, resuming=False)
    latest = run.replacement if run.replacement.has_checkpoint() else run
    if not latest.has_checkpoint():
        raise SignaError(
            f"{run.checkpoint_file} is missing, and training afresh would replace the rest of the "
            "run. Restore it, or pass --overwrite."
        )
    if not resume:
        raise SignaError(
            f"{run.path} already holds a run. Pass --resume to continue it, or --overwrite "
            "to replace it."
        )
    return Destination(latest, resuming=True)


@contextmanager
def training_into(run: Run, resume: bool, overwrite: bool) -> Iterator[Destination]:
    """Lock `run`, and put its replacement, if that is what was trained, in its place at the end."""
    replacement = run.replacement
    with run.lock():
        destination = choose_destination(run, resume, overwrite)
        if replacement.is_finished():
            # A crash cut the last switch short, so the old run is no longer whole.
            _switch(run)
            destination = choose_destination(run, resume, overwrite)
        is_replacing = destination.run.path == replacement.path
        if is_replacing and destination.resuming:
            say(f"Continuing the new run in {replacement.path}, which will replace {run.path}.")
        else:
            _drop(replacement)
        try:
            yield destination
        except BaseException as failure:
            if replacement.has_checkpoint():
                say(
                    f"The earlier run in {run.path} is unchanged. --resume continues the new one; "
                    f"delete {replacement.path} to give it up."
                )
            else:
                clean_up(replacement.path, failure)
            raise
        if is_replacing:
            _switch(run)


def _drop(replacement: Run) -> None:
    # Without its checkpoint, whatever a crash leaves of the folder is ignored.
    replacement.checkpoint_file.unlink(missing_ok=True)
    remove(replacement.path)


def _switch(run: Run) -> None:
    """The files are copied, not moved, so that the switch can be done again after a crash."""
    new = run.replacement
    run.forget_results()
    run.forget_tensorboard()
    optional = [new.best_file, *new.prepared_files()]
    for file in optional:
        if not file.exists():
            (run.path / file.name).unlink(missing_ok=True)
    files = [new.config_file, new.path / SCHEMA, new.metrics_file, *optional]
    files += [*tensorboard_files(new.tensorboard_folder), new.checkpoint_file]
    for file in filter(Path.exists, files):
        with atomic(run.path / file.relative_to(new.path)) as partial:
            shutil.copyfile(file, partial)
    manifest = new.manifest()
    graph_from_run = os.path.relpath(manifest["graph"], run.path.resolve())
    run.amend_manifest(**manifest | {"graph_from_run": graph_from_run})
    new.checkpoint_file.unlink()
    clean_up(new.path)
