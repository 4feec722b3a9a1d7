"""Comparisons with real Paddle 1.8.5. The scripts in `scripts/` run on both, so on Python 3.7."""
