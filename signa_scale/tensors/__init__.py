"""Sparse rows, batches, fast kernels and propagation over edges."""
