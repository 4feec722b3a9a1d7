"""What an import costs once NumPy is loaded."""

import time

import numpy  # noqa: F401


def run(statement: str) -> dict:
    began = time.perf_counter()
    exec(statement)
    return {"milliseconds": 1e3 * (time.perf_counter() - began), "work": {}}
