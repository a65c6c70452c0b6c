"""All that is on disk: graphs, runs and embeddings, and what may replace them."""
