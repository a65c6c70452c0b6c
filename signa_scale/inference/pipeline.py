"""From a run and a graph to a file of embeddings: the spectrum, the encoder, and the channels."""

import dataclasses
from functools import partial
from pathlib import Path

import safetensors.torch

from signa_scale.config import Config
from signa_scale.disk.atomic import atomic
from signa_scale.disk.nfs import is_there
from signa_scale.disk.npy import FLOAT_TYPES, map_array
from signa_scale.disk.scratch import scratch
from signa_scale.errors import SignaError
from signa_scale.inference.channels import BLEND, Fitted, Mixer, Mixture, feature_width
from signa_scale.inference.embedder import Embedder, disk_needed
from signa_scale.inference.known_nodes import write_known_rows
from signa_scale.inference.spectrum import extend_spectrum, spectrum_width, write_spectrum
from signa_scale.inference.trained import load_encoder
from signa_scale.nn.feature_basis import basis_rank
from signa_scale.runtime.process import Runtime
from signa_scale.store.graph import Graph
from signa_scale.store.run import Run
from signa_scale.store.spectrum import Spectrum


def with_features(graph: Graph, file: Path) -> Graph:
    """The same graph with the matrix in `file` as its features."""
    features = map_array(file)
    changes = {"num_features": features.shape[1], "feature_layout": "dense"}
    return dataclasses.replace(
        graph, manifest=graph.manifest.model_copy(update=changes), features=features
    )


def source_widths(graph: Graph, config: Config, run: Run | None = None) -> dict[str, int]:
    """A `run` that started from an earlier one has that one's widths."""
    spectrum, features = spectrum_width(graph.num_nodes), basis_rank(graph.num_features)
    if run and run.spectrum.exists():
        spectrum = len(map_array(run.spectrum.values_file))
    if run and is_there(run.inherited_file):
        features = feature_width(graph, _read_fitted(run.inherited_file))
    return {"signa": config.model.dim, "spectrum": spectrum, "features": features}


def embedding_disk_needed(graph: Graph, config: Config) -> int:
    needed = disk_needed(graph, config, graph.num_nodes)
    if config.embed.is_encoder_alone:
        return needed
    mixture, widths = Mixture.of(config.embed), source_widths(graph, config)
    row_bytes = mixture.output_width(widths) * FLOAT_TYPES[config.embed.dtype].itemsize
    return needed + mixture.disk_needed(widths, graph.num_nodes, graph.num_nodes * row_bytes)


class Pipeline:
    """Embeds the run's own graph, or a new one in the same space. `folder` is scratch."""

    def __init__(
        self, run: Run, graph: Graph, config: Config, runtime: Runtime, folder: Path
    ) -> None:
        self._run, self._graph, self._config = run, graph, config
        self._runtime, self._folder = runtime, folder
        self._is_own_graph = runtime.lead(lambda: run.trained_on(graph))

    def write(self, out: Path, trained: bool = True, labelled_only: bool = False) -> Fitted:
        """The embeddings that the `embed` settings describe. Returns what their channels fitted."""
        if self._config.embed.is_encoder_alone:
            self.write_encoder_output(out, trained, labelled_only)
            return {}
        return self.mix(Mixture.of(self._config.embed), out, trained, labelled_only)

    def write_encoder_output(
        self, out: Path, trained: bool = True, labelled_only: bool = False
    ) -> None:
        inputs = self._graph
        if self._config.features.input == "spectrum":
            inputs = with_features(inputs, self._spectrum_file())
        encoder = load_encoder(self._run, trained)
        embedder = Embedder(encoder, inputs, self._config, self._runtime)
        embedder.write(out, labelled_only, self._is_scratch(out))

    def mix(
        self,
        mixture: Mixture,
        out: Path,
        trained: bool = True,
        labelled_only: bool = False,
        encoder_output: Path | None = None,
    ) -> Fitted:
        """`encoder_output` is that file, if the caller has it already."""
        files = {"spectrum": self._spectrum_file()} if "spectrum" in mixture.sources else {}
        fitted = self._fitted_before(mixture) if trained else {}
        with self._runtime.leading(scratch(self._folder / "encoded.npy")) as encoded:
            if "signa" in mixture.sources:
                if encoder_output is None:
                    self.write_encoder_output(encoded, trained)
                files["signa"] = encoder_output or encoded
            mixer = Mixer(mixture, self._graph, files, fitted, self._runtime)
            mixer.write(out, self._config.embed, labelled_only, self._is_scratch(out))
        return fitted

    def _is_scratch(self, file: Path) -> bool:
        return file.parent == self._folder

    def write_as_asked(self, out: Path) -> None:
        """Blended if `embed.blend` says so."""
        if self._config.embed.blend:
            self.mix(BLEND, out)
        else:
            self.write(out)

    def known_rows_file(self) -> Path:
        """For each node of a new graph, its row in the run's graph, or -1."""
        file = self._folder / "known-rows.npy"
        if not self._runtime.lead(file.exists):
            self._runtime.lead(lambda: write_known_rows(self._run, self._graph, file))
        return file

    def keep(self, fitted: Fitted) -> None:
        """Save what the run's own channels have fitted. Needs the run's lock."""
        if fitted:
            self._runtime.lead(lambda: save_fitted(fitted, self._run.channels_file))

    def runs_fitted(self) -> Fitted:
        """What the run's own channels have fitted, or would fit."""
        return self._fitted_before(Mixture.of(self._run.config.embed), must_exist=True)

    def _fitted_before(self, mixture: Mixture, must_exist: bool = False) -> Fitted:
        """Nothing is ever fitted on a new graph, which would put it in a space of its own."""
        run, runtime = self._run, self._runtime
        is_the_runs = mixture == Mixture.of(run.config.embed)
        for file in (run.inherited_file, run.channels_file) if is_the_runs else ():
            if runtime.lead(partial(is_there, file)):
                return runtime.lead(partial(_read_fitted, file))
        if is_the_runs and run.manifest().get("started_from"):
            raise SignaError(f"{run.inherited_file} is missing. Restore it, or train again.")
        if (self._is_own_graph or mixture.is_sum) and not must_exist:
            return {}
        own = Pipeline(run, run.graph(), self._config, runtime, self._folder)
        with runtime.leading(scratch(self._folder / "own.npy")) as unused:
            return own.mix(mixture, unused)

    def own_spectrum(self) -> Spectrum:
        """The one that training saved, or else one that is computed for this command."""
        kept, temporary = self._run.spectrum, Spectrum.within(self._folder)
        if self._runtime.lead(kept.exists):
            return kept
        if self._config.features.input == "spectrum":
            raise SignaError(
                f"{kept.file} and {kept.values_file.name} are the encoder's input, and one is "
                "missing. Restore it, or train again with --overwrite."
            )
        if not self._runtime.lead(temporary.exists):
            write_spectrum(
                self._graph if self._is_own_graph else self._run.graph(), self._runtime, temporary
            )
        return temporary

    def _spectrum_file(self) -> Path:
        runtime, known, out = self._runtime, self.own_spectrum(), self._folder / "placed.npy"
        if self._is_own_graph:
            return known.file
        if not runtime.lead(out.exists):
            extend_spectrum(known, map_array(self.known_rows_file()), self._graph, runtime, out)
        return out


def save_fitted(fitted: Fitted, file: Path) -> None:
    with atomic(file) as unfinished:
        unfinished.write_bytes(safetensors.torch.save(fitted))


def _read_fitted(file: Path) -> Fitted:
    try:
        return safetensors.torch.load(file.read_bytes())
    except safetensors.SafetensorError as error:
        raise SignaError(f"{file} is damaged. Restore it, or delete it and embed again.") from error
