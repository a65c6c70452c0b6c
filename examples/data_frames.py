"""Data frames in, a data frame out: embed the products of a small shop."""

import tempfile

import numpy as np
import pandas as pd

import signa_scale as signa

random = np.random.default_rng(0)
aisle = np.repeat(["garden", "kitchen", "toy"], 100)
products = pd.DataFrame(
    {
        "id": [f"{name}-{number}" for number, name in enumerate(aisle)],
        "price": random.lognormal(3, 1, 300),
        "brand": [f"{name} brand {random.integers(5)}" for name in aisle],
    }
)
first = random.integers(300, size=1500)
second = first // 100 * 100 + random.integers(100, size=1500)
ids = products["id"].to_numpy()
bought_together = pd.DataFrame({"source": ids[first], "target": ids[second]})

with tempfile.TemporaryDirectory() as folder:
    graph = signa.import_graph(edges=bought_together, nodes=products, out=f"{folder}/graph")
    run = signa.train(graph, f"{folder}/run", settings={"model.dim": 32})
    embeddings = signa.embed(run).to_pandas()
    print(products.join(embeddings, on="id").head())
    print(pd.DataFrame(signa.similar(run, "garden-0", k=3)))
