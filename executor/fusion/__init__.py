"""Joins elementwise work, reductions, gathers and scatters into loop nests, for any device."""
