"""Blending each embedding with its neighbours': `h + Â²h`, with unit rows at every stage."""

from pathlib import Path

from torch import Tensor
from torch.nn.functional import normalize

from signa_scale.batch import as_tensor
from signa_scale.config import EmbedConfig
from signa_scale.files import map_array
from signa_scale.graph import Graph
from signa_scale.runtime import Runtime
from signa_scale.streaming import NodeStream


def blend(source: Path, out: Path, graph: Graph, config: EmbedConfig, runtime: Runtime) -> None:
    """Write the blend of the embeddings in `source` to `out`."""
    embeddings, stream = as_tensor(map_array(source)), NodeStream(graph, config.batch_size, runtime)
    width = embeddings.shape[1]

    def own(rows: slice, _: Tensor) -> Tensor:
        return normalize(embeddings[rows].to(runtime.device).float())

    with stream.writing(out, 2 * 4 * embeddings.numel()) as (partial, folder):
        near = stream.propagate("Blending, hop 1", folder / "1.npy", width, own)
        far = stream.propagate(
            "Blending, hop 2", folder / "2.npy", width, lambda *chunk: normalize(near(*chunk))
        )

        def blended(rows: slice, nodes: Tensor) -> Tensor:
            return normalize(own(rows, nodes).add_(normalize(far(rows, nodes))))

        stream.fill("Blending", partial, (graph.num_nodes, width), config.dtype, blended)
