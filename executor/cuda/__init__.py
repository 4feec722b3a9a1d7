"""CUDA places, on CuPy. Nothing here imports CuPy until a place is opened."""
