"""The files that hold a graph's spectrum."""

from pathlib import Path
from typing import NamedTuple

from signa_scale.disk.nfs import is_there

SPECTRUM_FILES = ("spectrum.npy", "spectrum-values.npy")


class Spectrum(NamedTuple):
    """A file with a row for each node, and one of the eigenvalues."""

    file: Path
    values_file: Path

    @classmethod
    def within(cls, folder: Path) -> "Spectrum":
        return cls(*(folder / name for name in SPECTRUM_FILES))

    def exists(self) -> bool:
        return is_there(self.file) and is_there(self.values_file)
