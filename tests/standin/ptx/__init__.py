"""Runs the PTX that NVRTC emits, by way of C. An instruction that it lacks stops the process."""
