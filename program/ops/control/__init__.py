"""Ops with blocks, and the tensor arrays and rank tables that loops are built from."""
