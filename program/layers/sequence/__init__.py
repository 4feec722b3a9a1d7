"""Layers over batches of sequences."""
