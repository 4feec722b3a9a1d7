"""Losses that score only some of the classes, and draws of classes."""
