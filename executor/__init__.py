"""Runs programs: places, scopes, compiled plans, double buffering and data parallelism."""
