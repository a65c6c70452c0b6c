"""The embeddings of a run's own graph: those that the run keeps, or new ones when it must."""

from pathlib import Path

from signa_scale.config import Config
from signa_scale.disk.nfs import is_there
from signa_scale.disk.npy import FLOAT_TYPES, map_array
from signa_scale.errors import SignaError
from signa_scale.inference.channels import BLEND, Mixture
from signa_scale.inference.pipeline import Pipeline, source_widths
from signa_scale.progress import say
from signa_scale.runtime.process import Runtime
from signa_scale.store.graph import Graph
from signa_scale.store.run import Run


class RunEmbeddings:
    """What cannot be kept in the run is written to `scratch`, for the caller's use alone."""

    def __init__(
        self, run: Run, graph: Graph, config: Config, runtime: Runtime, scratch: Path
    ) -> None:
        self._run, self._graph, self._config, self._runtime = run, graph, config, runtime
        self._scratch = scratch
        self.pipeline = Pipeline(run, graph, config, runtime, scratch)
        self._has_runs_channels = (
            config.embed.mixing_settings() == run.config.embed.mixing_settings()
        )

    def file(self, blended: bool, may_keep: bool = False) -> Path:
        """A file of the type that `embed.dtype` asks for. `may_keep` needs the run's lock."""
        kept, dtype = self._kept_file(blended), self._config.embed.dtype
        found = self._kept_dtype(blended)
        if found == dtype:
            return kept
        # A query with settings of its own must not decide what the run holds for others.
        is_as_saved = dtype == self._run.config.embed.dtype and (blended or self._has_runs_channels)
        keeps = may_keep and found is None and is_as_saved
        out = kept if keeps else self._scratch / kept.name
        if not self._runtime.lead(out.exists):
            if found is not None:
                say(
                    f"{kept} holds {found}, so {dtype} embeddings are computed for this command. "
                    f"--set embed.dtype={found} would use the file."
                )
            self._write(out, blended, may_keep)
        return out

    def file_for_query(self) -> Path:
        """Blended if `embed.blend` says so. It locks the run only to add missing embeddings."""
        blended = self._config.embed.blend
        if self._kept_dtype(blended) is not None:
            return self.file(blended)
        with self._runtime.leading(self._run.lock_if_possible()) as is_locked:
            return self.file(blended, may_keep=is_locked)

    def is_kept(self, blended: bool) -> bool:
        return self._kept_dtype(blended) == self._config.embed.dtype

    def keep(self, blended: bool, overwrite: bool) -> Path:
        """The run's own file, written unless it is up to date. Needs the run's lock."""
        kept, dtype = self._kept_file(blended), self._config.embed.dtype
        if not (blended or self._has_runs_channels):
            raise SignaError(
                f"{kept} is for the run's own embed.channels and embed.width. "
                "Name another file with -o."
            )
        found = None if overwrite else self._kept_dtype(blended)
        if found not in (None, dtype):
            raise SignaError(
                f"{kept} holds {found}, and embed.dtype is {dtype}. Pass --overwrite to replace "
                f"it, or --set embed.dtype={found} to use it."
            )
        if blended and overwrite and self._blends_own_file:
            self.keep(blended=False, overwrite=True)
        if found is None:
            self._write(kept, blended, may_keep=True)
        return kept

    def _write(self, out: Path, blended: bool, may_keep: bool) -> None:
        if blended:
            encoder_output = self.file(False, may_keep) if self._blends_own_file else None
            self.pipeline.mix(BLEND, out, encoder_output=encoder_output)
            return
        fitted = self.pipeline.write(out)
        if out == self._run.embeddings_file:
            self.pipeline.keep(fitted)

    @property
    def _blends_own_file(self) -> bool:
        return self._has_runs_channels and self._config.embed.is_encoder_alone

    def _width(self, blended: bool) -> int:
        mixture = (
            BLEND
            if blended or self._config.embed.is_encoder_alone
            else Mixture.of(self._config.embed)
        )
        return mixture.output_width(source_widths(self._graph, self._config, self._run))

    def _kept_file(self, blended: bool) -> Path:
        return self._run.blended_file if blended else self._run.embeddings_file

    def _kept_dtype(self, blended: bool) -> str | None:
        """The type of the run's file, if it has one. Refuses one that this run cannot have made."""
        if not (blended or self._has_runs_channels):
            return None
        file, shape = self._kept_file(blended), (self._graph.num_nodes, self._width(blended))
        way_out = (
            f"Write it again with `embed --overwrite --set embed.blend={str(blended).lower()}`."
        )

        def inspect() -> str | None:
            if not is_there(file):
                return None
            try:
                rows = map_array(file)
            except SignaError as error:
                raise SignaError(f"{error}. {way_out}") from error
            for name, dtype in FLOAT_TYPES.items():
                if (rows.shape, rows.dtype) == (shape, dtype):
                    return name
            raise SignaError(
                f"{file} holds {rows.dtype} of shape {rows.shape}, but the run has {shape[0]:,} "
                f"embeddings of {shape[1]:,} floats. {way_out}"
            )

        return self._runtime.lead(inspect)
