"""The verbs that answer questions about nodes. Each embeds first if it has to.

Their `graph` is new nodes, as for `embed`, or the run's own graph, should it have moved.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from signa_scale.config import Settings
from signa_scale.disk.paths import PathLike
from signa_scale.errors import SignaError

Records = list[dict[str, Any]]


def predict(
    run: PathLike,
    out: PathLike,
    graph: Any = None,
    settings: Settings | None = None,
    *,
    probabilities: bool = False,
    overwrite: bool = False,
) -> Path:
    """Write every node's id, predicted label and confidence to a `.csv` or `.parquet` file.

    `probabilities` adds a column `p_CLASS` for each class.
    """
    from signa_scale.inference.results import open_query
    from signa_scale.queries.predict import write_predictions

    with open_query(run, graph, settings, Path(out), overwrite) as results:
        write_predictions(results, Path(out), probabilities)
    return Path(out)


def similar(
    run: PathLike,
    ids: Any = None,
    k: int = 10,
    graph: Any = None,
    settings: Settings | None = None,
    *,
    kind: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> Records | Path:
    """The `k` nodes nearest to each of `ids`, or to every node. `kind` is that of the matches.

    It returns records of `query`, `rank`, `id` and `cosine`. Or it writes `out`, a `.csv` or
    `.parquet` file of `id`, `rank`, `match` and `score`.
    """
    from signa_scale.queries.similar import similar_nodes, similar_records

    return _match(
        similar_nodes, similar_records, run, ids, k, graph, settings, kind, out, overwrite
    )


def recommend(
    run: PathLike,
    ids: Any = None,
    k: int = 10,
    graph: Any = None,
    settings: Settings | None = None,
    *,
    kind: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> Records | Path:
    """The `k` best nodes that each of `ids`, or every node, is not yet linked to.

    It returns records of `id`, `rank`, `match` and `score`, or writes them to `out`. In a bipartite
    graph the matches are of the edge table's second column, unless `kind` names the first.
    """
    from signa_scale.queries.recommend import recommended_nodes, recommended_records

    return _match(
        recommended_nodes, recommended_records, run, ids, k, graph, settings, kind, out, overwrite
    )


def _match(
    search: Callable[..., Any],
    as_records: Callable[..., Records],
    run: PathLike,
    ids: Any,
    k: int,
    graph: Any,
    settings: Settings | None,
    kind: str | None,
    out: PathLike | None,
    overwrite: bool,
) -> Records | Path:
    from signa_scale.inference.results import RunResults, open_query
    from signa_scale.queries.matches import match_tables
    from signa_scale.queries.population import population_of
    from signa_scale.store.exporting import write_table
    from signa_scale.store.ids import as_id_list

    wanted, path = None if ids is None else as_id_list(ids), None if out is None else Path(out)
    if k < 1 or wanted == []:
        raise SignaError("Give a -k of 1 or more, and at least one id, or none for every node.")

    def answer(results: RunResults) -> Records | Path:
        among = population_of(results)

        def on_first_rank() -> Records | Path:
            found = search(results, among, wanted, min(k, among.graph.num_nodes), kind)
            if path is None:
                return as_records(among.graph, found, wanted)
            write_table(path, match_tables(among.graph, found))
            return path

        return results.runtime.lead(on_first_rank)

    with open_query(run, graph, settings, path, overwrite) as results:
        return answer(results)
