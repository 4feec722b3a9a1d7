"""Runs a list of launches in one call, and shares their chunks among threads."""
