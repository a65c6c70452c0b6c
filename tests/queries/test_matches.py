"""`recommend`, `similar` for every node, the links task, and queries about new nodes."""

import numpy as np
import pandas as pd
import pytest
from graphs import store, tiny

import signa_scale as signa
from signa_scale import SignaError
from signa_scale.store.adjacency import csr_edges

QUICK = {"train.steps": 30, "model.dim": 24, "train.precision": "fp32"}


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    """Viewers and films share ids, and each viewer sticks to the films of their id modulo 5."""
    folder, random = tmp_path_factory.mktemp("films"), np.random.default_rng(0)
    viewer = random.integers(200, size=2500)
    table = pd.DataFrame(
        {"viewer": viewer, "film": viewer % 5 + 5 * random.integers(40, size=2500)}
    )
    graph = signa.import_graph(table, folder / "graph", bipartite=True, holdout=0.1)
    return signa.train(graph, folder / "run", settings=QUICK), table


def pairs(indptr, indices):
    return {(u, v - 200) for u, v in np.concatenate([*csr_edges(indptr, indices)]) if u < 200}


def test_the_file_has_only_new_links_and_gives_the_recall_that_evaluate_reports(films, tmp_path):
    run, graph = films[0], films[0].graph()
    table = pd.read_csv(signa.recommend(run, k=20, out=tmp_path / "links.csv"))
    assert list(table) == ["id", "rank", "match", "score", "kind", "match_kind"]
    assert table["rank"].tolist() == list(range(1, 21)) * 200
    assert (table.groupby("id").score.diff().dropna() <= 0).all()
    assert (set(table.kind), set(table.match_kind)) == ({"viewer"}, {"film"})
    listed = set(zip(table.id, table.match, strict=True))
    assert not listed & pairs(*graph.structure[:2])
    wanted = pd.DataFrame([(u, (u, v) in listed) for u, v in pairs(*graph.held_out)])
    links = signa.evaluate(run)["links"]
    assert links["recall_at_20"] == pytest.approx(wanted.groupby(0)[1].mean().mean())
    assert links["recall_at_20"] > 3 * links["popularity"]["recall_at_20"]
    assert "item-to-item cosine" in signa.report(run).read_text()


def test_ids_and_kinds_choose_the_direction(films):
    run = films[0]

    def directions(verb, *ids, **options):
        return [
            (row["kind"], row.get("match_kind")) for row in verb(run, ids or None, 1, **options)
        ]

    assert directions(signa.recommend, 7, "film:7") == [("viewer", "film"), ("film", "viewer")]
    assert directions(signa.recommend, kind="Viewer") == [("film", "viewer")] * 200
    assert directions(signa.similar, kind="film") == [("film", None)] * 400
    with pytest.raises(SignaError, match="never linked"):
        signa.recommend(run, "film:7", kind="film")
    with pytest.raises(SignaError, match="viewer or film"):
        signa.similar(run, kind="book")


def test_a_new_viewer_is_offered_films_that_their_own_edges_do_not_name(films, tmp_path):
    new = pd.DataFrame({"viewer": [900] * 4, "film": [3, 8, 13, 999]})
    found = pd.DataFrame(signa.recommend(films[0], graph=new))
    assert set(found.id) == {900} and len(found) == 10
    assert (found.match % 5 == 3).all() and not found.match.isin(new.film).any()
    alike = pd.DataFrame(signa.similar(films[0], "viewer:900", 5, new, kind="viewer"))
    assert (alike.id % 5 == 3).all()
    grown = pd.concat([films[1][films[1].film != 18], new])
    table = pd.read_parquet(signa.recommend(films[0], graph=grown, out=tmp_path / "all.parquet"))
    assert table.id.nunique() == 201 and 18 not in set(table.match)


def test_a_node_with_features_alone_gets_labels_neighbours_and_links(read, tmp_path):
    random, ids = np.random.default_rng(0), np.arange(303)
    nodes = pd.DataFrame(random.standard_normal((303, 40)) + 9 * np.eye(3, 40)[ids % 3]).add_prefix(
        "x"
    )
    nodes["id"] = ids
    edges = 3 * random.integers(100, size=(1500, 2)) + ids[:1500, None].repeat(5, 0)[:1500] % 3
    labelled = nodes[:300].assign(label=np.array(["a", "b", "c"])[ids[:300] % 3])
    graph = read(pd.DataFrame(edges, columns=["source", "target"]), labelled, include="x0,x1,x2")
    run = signa.train(graph, tmp_path / "run", settings=QUICK)
    labels = pd.read_csv(signa.predict(run, tmp_path / "labels.csv", nodes[300:]))
    assert (labels.id.tolist(), labels.label.tolist()) == ([300, 301, 302], ["a", "b", "c"])
    for verb in (signa.similar, signa.recommend):
        table = pd.read_csv(
            verb(run, k=3, graph=nodes[300:], out=tmp_path / "m.csv", overwrite=True)
        )
        assert len(table) == 9 and (table.id % 3 == table.match % 3).all()


def test_recommendations_stay_in_their_own_graph_and_may_run_out(tmp_path):
    edges = [(0, 1), (1, 2), (3, 4), (4, 5), (3, 5)]
    run = signa.train(
        store(tmp_path / "g", 6, edges, graph_ptr=np.array([0, 3, 6])), tmp_path / "run", tiny()
    )
    assert [(row["id"], row["match"]) for row in signa.recommend(run)] == [(0, 2), (2, 0)]
    assert pd.read_csv(signa.recommend(run, 4, out=tmp_path / "none.csv")).empty
    with pytest.raises(SignaError, match="--holdout"):
        signa.evaluate(run, tasks=["links"])


def test_a_node_of_which_nothing_is_known_is_offered_the_popular_ones(read, tmp_path):
    graph = read("source,target/1,2/1,3/1,4/2,3/2,5/1,6", pd.DataFrame({"id": range(1, 10)}))
    run = signa.train(graph, tmp_path / "run", settings=QUICK)
    assert [row["match"] for row in signa.recommend(run, 9, k=3)] == [1, 2, 3]


def test_a_long_search_says_so_at_once(films, monkeypatch, capsys):
    monkeypatch.setattr("signa_scale.queries.matches.LONG_SECONDS", 0)
    signa.similar(films[0])
    assert "400 nodes will take about" in capsys.readouterr().err
