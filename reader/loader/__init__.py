"""torch's DataLoader, with NumPy batches and exact resume."""
