"""A simulated CUDA machine: fake `cupy` and `cupyx` modules that run beneath the shipped code.

Values come from NumPy. Ordering is checked by vector clocks as each operation is issued, so a
missing wait is reported every time, though the values would be right. It shows nothing about
speed, real overlap or a GPU's rounding.
"""
