"""Running on the host, with NumPy."""
