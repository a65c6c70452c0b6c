"""The nodes that a query is about, and those among which their matches are sought."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from signa_scale.disk.chunks import Array, row_chunks
from signa_scale.disk.npy import ArrayWriter, map_array
from signa_scale.disk.space import require_space
from signa_scale.errors import SignaError
from signa_scale.inference.results import RunResults
from signa_scale.progress import say
from signa_scale.store.adjacency import EdgeChunk
from signa_scale.store.graph import Graph
from signa_scale.store.ids import NodeIds, write_ids
from signa_scale.store.structure import write_structure


class Population(NamedTuple):
    graph: Graph
    embeddings: Array
    # The sorted nodes that a query without ids is about, unless those are all of them.
    newcomers: Array | None = None

    def everyone_in(self, nodes: range) -> range | Array:
        if self.newcomers is None:
            return nodes
        inside: Array = self.newcomers[
            (nodes.start <= self.newcomers) & (self.newcomers < nodes.stop)
        ]
        return inside


def population_of(results: RunResults) -> Population:
    """The run's graph, or a new one. One that only adds a few nodes is joined to the run's."""
    if (new := results.new_nodes()) is None:
        return Population(results.graph, results.query_embeddings())
    old_rows = map_array(new.pipeline.known_rows_file())
    num_known = int((old_rows >= 0).sum())
    is_unrelated = num_known == 0 and new.graph.num_edges > 0
    if is_unrelated or 2 * num_known >= results.graph.num_nodes:
        say("Matches are sought within the new graph.")
        return Population(new.graph, new.embeddings)
    if bool(results.graph.schema.kinds) != bool(new.graph.schema.kinds):
        raise SignaError("Only one of the two graphs is bipartite. Import the new one with --like.")
    say(f"Matches are sought in the new graph and {results.graph.path} together.")
    old = Population(results.graph, results.query_embeddings())
    folder = results.scratch / f"joined-{results.runtime.rank}"
    return _joined(old, Population(new.graph, new.embeddings), old_rows, folder)


def _joined(old: Population, new: Population, old_rows: Array, folder: Path) -> Population:
    """One graph of the nodes and edges of both. Each kind's added nodes follow its old ones."""
    old_first, new_first = len(old.graph.sides[0]), len(new.graph.sides[0])
    (added,) = np.nonzero(old_rows < 0)
    added_first, added_second = added[added < new_first], added[added >= new_first]
    num_nodes = old.graph.num_nodes + len(added)

    def place_of_old(nodes: Array) -> Array:
        places: Array = nodes + len(added_first) * (nodes >= old_first)
        return places

    place_of_new = place_of_old(old_rows.astype(np.int64))
    place_of_new[added_first] = np.arange(old_first, old_first + len(added_first))
    place_of_new[added_second] = np.arange(num_nodes - len(added_second), num_nodes)
    width = old.embeddings.shape[1]

    def in_order() -> Iterator[tuple[Population, Array]]:
        sides = (
            (range(old_first), added_first),
            (range(old_first, old.graph.num_nodes), added_second),
        )
        for old_nodes, new_nodes in sides:
            for rows in row_chunks(len(old_nodes), width):
                yield old, old_nodes.start + np.arange(rows.start, rows.stop)
            yield new, new_nodes

    def edges() -> Iterator[EdgeChunk]:
        for chunk in old.graph.structure.edges():
            yield chunk._replace(ends=place_of_old(chunk.ends))
        for ends, weights in new.graph.structure.edges():
            yield EdgeChunk(place_of_new[ends], weights if old.graph.manifest.weighted else None)

    folder.mkdir()
    require_space(
        folder, old.embeddings.nbytes + 4 * old.graph.structure.nbytes, "Joining the graphs"
    )
    with ArrayWriter(folder / "embeddings.npy", old.embeddings.dtype, (width,)) as writer:
        for part, nodes in in_order():
            writer.append(part.embeddings[nodes])
    write_ids(folder, (NodeIds(part.graph).columns(nodes)["id"] for part, nodes in in_order()))
    structure = write_structure(
        folder, edges(), np.array([0, num_nodes]), old.graph.manifest.weighted
    )
    sizes = {"num_nodes": num_nodes, "num_edges": len(structure.indices) // 2}
    ids = {
        "num_first_kind": old_first + len(added_first),
        "integer_ids": old.graph.schema.integer_ids and new.graph.schema.integer_ids,
    }
    graph = dataclasses.replace(
        old.graph,
        path=folder,
        structure=structure,
        manifest=old.graph.manifest.model_copy(update=sizes),
        schema=old.graph.schema.model_copy(update=ids),
    )
    # Old nodes are named in the new graph as the other ends of edges, and are not asked about.
    newcomers = place_of_new[added] if len(added) else place_of_new
    return Population(graph, map_array(folder / "embeddings.npy"), np.sort(newcomers))
