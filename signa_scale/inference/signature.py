"""What an exported encoder takes and gives, for someone who has the file and not the run."""

from dataclasses import asdict, dataclass
from typing import Any

from signa_scale.nn.encoder import Encoder
from signa_scale.store.run import Run
from signa_scale.store.schema import Column

MEANINGS = {
    "columns": "the columns that its metadata lists",
    "matrix": "the features in the order of the imported matrix",
    "spectrum": "rows of the run's spectrum.npy, not features",
    "structural": "rows of the structural features in the graph's store",
}


@dataclass(frozen=True)
class Signature:
    reads: str  # a key of MEANINGS
    dtype: str
    num_inputs: int
    takes_edges: bool
    takes_weights: bool
    num_outputs: int
    equals_embed: bool
    columns: list[dict[str, Any]]

    @classmethod
    def of(cls, run: Run, encoder: Encoder) -> "Signature":
        config, schema = run.config, run.schema
        if config.features.input == "spectrum":
            reads = "spectrum"
        elif schema.structural:
            reads = "structural"
        else:
            reads = "columns" if schema.columns else "matrix"
        # The numbers that offsets are taken from have more digits than float32 holds.
        has_offsets = reads != "spectrum" and bool(schema.offsets)
        return cls(
            reads=reads,
            dtype="float64" if has_offsets else "float32",
            num_inputs=len(encoder.scaler.scale),
            takes_edges=encoder.uses_edges,
            takes_weights=encoder.uses_edges and schema.weight_column is not None,
            num_outputs=config.model.dim,
            equals_embed=config.embed.is_encoder_alone and not config.embed.blend,
            columns=_placed(schema.columns) if reads == "columns" else [],
        )

    @property
    def summary(self) -> str:
        x = f"x, {self.dtype} [nodes, {self.num_inputs}] ({MEANINGS[self.reads]})"
        edges = " and edge_index, int64 [2, edges]," if self.takes_edges else ""
        edges += " and edge_weight, float32 [edges]," if self.takes_weights else ""
        caveat = (
            "the vectors that `embed` writes"
            if self.equals_embed
            else "the encoder's output alone, not the mix of channels that `embed` writes"
        )
        h = f"float32 [nodes, {self.num_outputs}]"
        return f"The file takes {x}{edges} and gives {h}: {caveat}."

    def metadata(self) -> dict[str, Any]:
        return {"summary": self.summary, **asdict(self)}


def _placed(columns: list[Column]) -> list[dict[str, Any]]:
    """Each of the user's columns, with the first column of `x` that it fills."""
    placed, start = [], 0
    for column in columns:
        described = column.model_dump(exclude={"num_missing"})
        placed.append(described | {"start": start, "width": column.width})
        start += column.width
    return placed
