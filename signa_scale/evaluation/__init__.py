"""Scores for embeddings, streamed from their file. Nothing here knows a model."""
