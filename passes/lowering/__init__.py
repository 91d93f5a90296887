"""Passes that turn a graph into kernels and a host function."""
