"""Answers from embeddings: labels, and similar nodes."""
