"""Paddle's predictor API, which runs an inference model in a scope of its own."""
