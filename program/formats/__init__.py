"""Paddle's file formats, and saves that cannot leave a checkpoint half written."""
