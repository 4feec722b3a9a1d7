"""Fluid's slot files: text with a sample on each line, and for each slot a count and the values."""
