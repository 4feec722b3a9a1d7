"""Runs scripts in processes of their own."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
FEEDLINE_RUN = [sys.executable, "-m", "feedline", "run"]
# Found without putting the checkout on sys.path, where its folders would pass for packages.
ON_CUDA = [
    sys.executable,
    "-c",
    f"import runpy, sys; sys.path.append({str(ROOT)!r}); import tests; sys.path.pop(); "
    "runpy.run_module('tests.simulated', run_name='__main__')",
]


def run(*command, cwd, **variables):
    """What the command prints. It must succeed."""
    done = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
