"""Ops on batches of images."""
