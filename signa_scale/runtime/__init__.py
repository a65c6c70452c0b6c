"""Devices, precision, ranks, threads, and moving tensors between them."""
