"""Turning a tape's elementwise work and reductions into a few generated kernels."""
