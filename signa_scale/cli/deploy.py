"""The command that takes a trained encoder out of this package."""

from pathlib import Path
from typing import Annotated

import signa_scale as signa
from signa_scale.cli.common import Overwrite, RunArgument, output, show


def export(
    run: RunArgument,
    out: Annotated[Path, output("An .onnx file, or a .pt2 file for torch.export.load.")],
    overwrite: Overwrite = False,
) -> None:
    """Write the encoder, feature scaling included, to run without signa-scale."""
    show(signa.export(run, out, overwrite))
