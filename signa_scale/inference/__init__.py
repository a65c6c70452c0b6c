"""Embedding every node with a trained encoder, a chunk at a time."""
