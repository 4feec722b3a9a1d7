"""Matrix products, convolutions and pooling as native kernels. `lower.py` is the way in."""
