"""Starts real MPI jobs, whose ranks run the functions in `scenarios`."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.commands import ROOT

MPIEXEC = shutil.which("mpiexec", path=os.path.dirname(sys.executable)) or shutil.which("mpiexec")
SCENARIOS = Path(__file__).with_name("scenarios.py")

needs_mpi = pytest.mark.skipif(
    not (MPIEXEC and importlib.util.find_spec("mpi4py")), reason="needs mpi4py and mpiexec"
)


def launch(ranks, *arguments, cwd=ROOT, **variables):
    """`mpiexec -n ranks python arguments`, or with no ranks plain `python arguments`."""
    launcher = [MPIEXEC, "-n", str(ranks)] if ranks else []
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    environment["PYTHONPATH"] = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    with subprocess.Popen(
        [*launcher, sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=environment | variables,
        text=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as job:
        try:
            output, errors = job.communicate(timeout=90)
        finally:
            job.terminate()  # mpiexec passes this on to its ranks
    return subprocess.CompletedProcess(job.args, job.returncode, output, errors)


class Results(dict):
    """For each scenario, a list of what each rank returned."""

    def __init__(self, ranks, folder, *names):
        done = launch(ranks, SCENARIOS, folder, *names)
        assert done.returncode == 0, done.stderr
        self.errors = done.stderr
        each = [json.loads((folder / f"{rank}.json").read_text()) for rank in range(ranks)]
        self.update({name: [results[name] for results in each] for name in names})
