"""One function for each verb. Under torchrun, every rank makes the same calls.

Torch, DuckDB and matplotlib are imported inside the verbs that need them: each takes a while.
"""

from signa_scale.api.experiments import reproduce, sweep
from signa_scale.api.graphs import generate, import_graph, info
from signa_scale.api.results import evaluate, predict, report, similar
from signa_scale.api.runs import embed, load_encoder, train
from signa_scale.config import Config
from signa_scale.embeddings import Embeddings
from signa_scale.errors import SignaError
from signa_scale.graph import Graph
from signa_scale.run import Run

__all__ = [
    "Config",
    "Embeddings",
    "Graph",
    "Run",
    "SignaError",
    "embed",
    "evaluate",
    "generate",
    "import_graph",
    "info",
    "load_encoder",
    "predict",
    "report",
    "reproduce",
    "similar",
    "sweep",
    "train",
]
