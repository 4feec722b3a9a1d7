"""Ops on batches of sequences."""
