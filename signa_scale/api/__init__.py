"""One function for each verb. Under torchrun, every rank makes the same calls.

Torch, DuckDB and matplotlib are imported inside the verbs that need them: each takes a while.
"""

from signa_scale.api.experiments import reproduce as reproduce, sweep as sweep
from signa_scale.api.graphs import generate as generate, import_graph as import_graph, info as info
from signa_scale.api.queries import predict as predict, recommend as recommend, similar as similar
from signa_scale.api.results import evaluate as evaluate, report as report
from signa_scale.api.runs import (
    embed as embed,
    export as export,
    load_encoder as load_encoder,
    train as train,
)
from signa_scale.config import Config as Config
from signa_scale.errors import SignaError as SignaError
from signa_scale.store.embeddings import Embeddings as Embeddings
from signa_scale.store.graph import Graph as Graph
from signa_scale.store.run import Run as Run
