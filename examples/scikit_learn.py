"""Embeddings as the input of a scikit-learn model, when only a few nodes have labels."""

import tempfile

from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import signa_scale as signa

with tempfile.TemporaryDirectory() as folder:
    graph = signa.generate(f"{folder}/graph", nodes=2000, edges=16_000, features=32, classes=4)
    # Training never sees the labels.
    run = signa.train(graph, f"{folder}/run", settings={"model.dim": 64})
    embeddings = signa.embed(run)

    known, unknown = train_test_split(embeddings.ids, train_size=100, random_state=0)
    inputs = {"features": lambda ids: graph.features[ids], "embeddings": embeddings.lookup}
    for name, rows_of in inputs.items():
        model = LogisticRegression(max_iter=1000).fit(rows_of(known), graph.labels[known])
        print(f"{name}: {model.score(rows_of(unknown), graph.labels[unknown]):.0%} correct")
