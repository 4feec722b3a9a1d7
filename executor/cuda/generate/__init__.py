"""Turning a tape into a few generated kernels, and CuPy calls for the rest."""
