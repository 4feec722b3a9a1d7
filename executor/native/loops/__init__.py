"""Nests as kernels with explicit vectors."""
