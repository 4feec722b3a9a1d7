"""Measurements of speed and memory. The tests assert neither."""
