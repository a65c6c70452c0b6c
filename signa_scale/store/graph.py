"""The graph store: a versioned manifest beside plain, memory-mapped `.npy` arrays."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from signa_scale.disk.chunks import Array
from signa_scale.disk.nfs import is_there
from signa_scale.disk.npy import map_array
from signa_scale.disk.paths import PathLike
from signa_scale.disk.records import parse_versioned, write_json
from signa_scale.errors import SignaError
from signa_scale.store.adjacency import STRUCTURE_FILES, WEIGHT_FILES, Structure
from signa_scale.store.checksums import CHECKSUMS, Checksums, Digests, current_digests, fingerprint
from signa_scale.store.held_out import HELD_OUT_FILES, HeldOut
from signa_scale.store.labels import UNLABELLED as UNLABELLED, SparseLabels
from signa_scale.store.schema import SCHEMA, Schema

FORMAT_VERSION = 2
MANIFEST = "graph.json"
FEATURE_FILES = {"dense": ("x.npy",), "sparse": ("x_indptr.npy", "x_indices.npy", "x_values.npy")}
ID_FILES = ("id_offsets.npy", "id_bytes.npy")
LABELS, SPLITS = "labels.npy", "splits.npy"
ARRAY_FILES = (
    *(*STRUCTURE_FILES, *FEATURE_FILES["dense"], *FEATURE_FILES["sparse"]),
    *(*ID_FILES, *WEIGHT_FILES, *HELD_OUT_FILES, LABELS, SPLITS),
)
MAX_NODES = 2**31 - 1


class Role(IntEnum):
    NONE = 0
    TRAIN = 1
    VALIDATION = 2
    TEST = 3


class Manifest(BaseModel, frozen=True):
    dataset: str | None
    fingerprint: str
    num_nodes: int
    num_edges: int
    num_features: int
    feature_layout: Literal["dense", "sparse"]
    feature_dtype: Literal["fp32", "fp16"]
    num_graphs: int
    num_classes: int
    num_labelled: int
    multilabel: bool
    label_layout: Literal["dense", "sparse"] = "dense"
    num_splits: int
    inductive: bool
    weighted: bool = False
    num_held_out: int = 0

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        file = folder / MANIFEST
        if not (is_there(file) and file.is_file()):
            raise SignaError(f"{folder} is not a graph store. Make one with `signa-scale import`.")
        try:
            return cls(**parse_versioned(file.read_bytes(), file, FORMAT_VERSION))
        except ValidationError as error:
            raise SignaError(f"{file} is damaged. Import the graph into a new folder.") from error

    def file_names(self, folder: Path) -> set[str]:
        """The files that hold the graph."""
        names = {SCHEMA, *STRUCTURE_FILES, *FEATURE_FILES[self.feature_layout]}
        names |= {LABELS} if self.num_classes else set()
        names |= {SPLITS} if self.num_splits else set()
        names |= set(WEIGHT_FILES) if self.weighted else set()
        names |= set(HELD_OUT_FILES) if self.num_held_out else set()
        return names | {name for name in ID_FILES if (folder / name).exists()}

    def write(self, folder: Path) -> None:
        write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, **self.model_dump()})


class SparseFeatures(NamedTuple):
    """Feature rows in CSR form."""

    indptr: Array
    indices: Array
    values: Array

    @classmethod
    def open(cls, folder: Path) -> "SparseFeatures":
        return cls(*(map_array(folder / f"x_{name}.npy") for name in cls._fields))


@dataclass(frozen=True, repr=False, eq=False)
class Graph:
    """A graph on disk. Opening one reads none of its large files, unless they may have changed."""

    path: Path
    manifest: Manifest
    structure: Structure
    features: Array | SparseFeatures
    # A class for each node, or a row of 0 and 1 when multi-label; UNLABELLED where unknown.
    labels: Array | SparseLabels | None
    # A Role for each node (rows) in each stored split (columns).
    splits: Array | None
    schema: Schema
    held_out: HeldOut | None = None

    @classmethod
    def open(cls, path: PathLike) -> "Graph":
        folder = Path(path)
        manifest = Manifest.read(folder)
        sparse = manifest.feature_layout == "sparse"
        labels: Any = map_array(folder / LABELS) if manifest.num_classes else None
        if manifest.label_layout == "sparse":
            labels = SparseLabels(labels, (manifest.num_nodes, manifest.num_classes))
        graph = cls(
            folder,
            manifest,
            Structure.open(folder, manifest.weighted),
            SparseFeatures.open(folder) if sparse else map_array(folder / "x.npy"),
            labels,
            map_array(folder / SPLITS) if manifest.num_splits else None,
            Schema.read(folder),
            HeldOut.open(folder) if manifest.num_held_out else None,
        )
        graph._check_lengths()
        graph.verified_digests()
        return graph

    def verified_digests(self) -> Digests:
        """The digest of each file, once they are known to be those that were imported."""
        recorded = Checksums.read(self.path / CHECKSUMS)
        digests = current_digests(self.path, self.manifest.file_names(self.path), recorded)
        changed = [name for name, digest in recorded.digests.items() if digests.get(name) != digest]
        if changed or not self._has_fingerprint(digests, self.manifest.fingerprint):
            raise SignaError(
                f"{self.path / min(changed, default='')} has changed since it was imported or "
                "opened. A store cannot be edited in place: restore it, or import it again."
            )
        return digests

    def _has_fingerprint(self, digests: Digests, wanted: str) -> bool:
        # Version 1 left the schema out of its fingerprints.
        arrays = {name: digest for name, digest in digests.items() if name != SCHEMA}
        with_schema = arrays | {SCHEMA: self.schema.digest()}
        return wanted in (fingerprint(files, self.num_features) for files in (with_schema, arrays))

    def is_version(self, wanted: str) -> bool:
        """Whether the store as it is now, labels included, has this fingerprint."""
        return self._has_fingerprint(self.verified_digests(), wanted)

    def digests_behind(self, wanted: str) -> Digests | None:
        """The digests that give this fingerprint: the store's own, or with its earlier labels."""
        digests = self.verified_digests()
        unlabelled = {name: digests[name] for name in digests.keys() - {LABELS, SPLITS}}
        earlier = Checksums.read(self.path / CHECKSUMS).replaced_labels
        versions = [digests, *(unlabelled | labels for labels in earlier)]
        return next((files for files in versions if self._has_fingerprint(files, wanted)), None)

    def _check_lengths(self) -> None:
        x = self.features
        per_node = [x.indptr[1:] if isinstance(x, SparseFeatures) else x, self.labels, self.splits]
        per_node += [self.structure.indptr[1:], self.structure.reach]
        lengths = {len(array) for array in per_node if array is not None}
        if lengths != {self.num_nodes} or len(self.structure.indices) != 2 * self.num_edges:
            raise SignaError(f"The arrays in {self.path} do not match {MANIFEST}. Import it again.")

    @property
    def num_nodes(self) -> int:
        return self.manifest.num_nodes

    @property
    def num_edges(self) -> int:
        """Undirected pairs."""
        return self.manifest.num_edges

    @property
    def num_features(self) -> int:
        return self.manifest.num_features

    @property
    def sides(self) -> tuple[range, range]:
        """The nodes of each kind if the graph is bipartite, and else all nodes twice."""
        if not self.schema.kinds:
            return range(self.num_nodes), range(self.num_nodes)
        return range(self.schema.num_first_kind), range(self.schema.num_first_kind, self.num_nodes)

    @property
    def feature_arrays(self) -> tuple[Array, ...]:
        return self.features if isinstance(self.features, SparseFeatures) else (self.features,)

    @property
    def feature_bytes(self) -> int:
        return sum(array.nbytes for array in self.feature_arrays)

    def is_labelled(self, nodes: slice | Array) -> Array:
        if self.labels is None:
            raise SignaError(f"{self.path} has no labels.")
        if isinstance(self.labels, SparseLabels):
            return self.labels.is_known(nodes)
        labelled: Array = (
            self.labels[nodes, 0] if self.labels.ndim == 2 else self.labels[nodes]
        ) >= 0
        return labelled

    def describe(self) -> dict[str, Any]:
        size = sum(file.stat().st_size for file in self.path.glob("*.npy"))
        return {
            "kind": "graph",
            "path": str(self.path),
            **self.manifest.model_dump(),
            "bytes": size,
        }

    def __repr__(self) -> str:
        return (
            f"Graph({self.path}: {self.num_nodes:,} nodes, {self.num_edges:,} edges, "
            f"{self.num_features:,} features)"
        )
