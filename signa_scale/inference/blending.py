"""Blending each embedding with its neighbours': `h + Â²h`, with unit rows at every stage."""

from pathlib import Path

from torch import Tensor
from torch.nn.functional import normalize

from signa_scale.config import EmbedConfig
from signa_scale.disk.npy import map_array
from signa_scale.inference.streaming import NodeStream
from signa_scale.runtime.process import Runtime
from signa_scale.store.graph import Graph
from signa_scale.tensors.propagation import Stage
from signa_scale.tensors.rows import as_tensor


def blend(source: Path, out: Path, graph: Graph, config: EmbedConfig, runtime: Runtime) -> None:
    """Write the blend of the embeddings in `source` to `out`."""
    embeddings = as_tensor(map_array(source))
    stream, width = NodeStream(graph, config.batch_size, runtime, out), embeddings.shape[1]

    def own(rows: slice, _: Tensor) -> Tensor:
        return normalize(embeddings[rows].to(runtime.device).float())

    def blended() -> Stage:
        near = stream.propagate("Blending, hop 1", width, own)
        far = stream.propagate("Blending, hop 2", width, lambda *chunk: normalize(near(*chunk)))
        return lambda *chunk: normalize(own(*chunk).add_(normalize(far(*chunk))))

    stream.write("Blending", blended, width, config.dtype, disk_needed=2 * 4 * embeddings.numel())
