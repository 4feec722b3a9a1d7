"""Runs a row: each peer finds its best settings, then all take turns, one process at a time."""

import contextlib
import json
import math
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.compare.contest import Contender, Row
from benchmarks.compare.peers import last_line

ROOT = Path(__file__).resolve().parents[2]
LIMIT_SECONDS = 600
TRIAL_SHARE = 0.4  # of a full run's epoch and time
MEAN_TOLERANCE = 0.01  # two JPEG decoders round differently
REQUIRED = ("finite", "complete")  # true of every run that reports them
# These hold NumPy to older kernels than it would choose, so no contender inherits them.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")

Record = dict[str, Any]


class JobError(Exception):
    """A job failed. The message is the reason in one line."""


@dataclass(frozen=True)
class Bench:
    pythons: Mapping[str, Path]  # for each peer that is set up
    inputs: Mapping[str, Any]  # what a contender's `needs` name

    def run(self, contender: Contender, settings: Mapping[str, Any], share: float = 1) -> Record:
        shared = {name: self.inputs[name] for name in contender.needs}
        shared.update({name: shared[name] * share for name in {"scale", "seconds"} & set(shared)})
        given = {**shared, **contender.arguments, **settings}
        variables = {name: str(given.pop(name)) for name in list(given) if name[0].isupper()}
        launch = [self.pythons[contender.peer], *contender.launcher]
        command = [*launch, "-m", "benchmarks.compare.jobs", contender.job, json.dumps(given)]
        inherited = {name: value for name, value in os.environ.items() if name not in UNSET}
        return _result_of(command, inherited | variables)


def run_row(row: Row, run: Callable[..., Record], peers: set[str], rounds: int) -> Record:
    """For each contender, its trials, chosen settings and runs, or else why it has none."""
    present = [each for each in row.contenders if each.peer in peers]
    records: Record = {each.name: {"absent": each.peer} for each in row.contenders}
    for contender in present:
        trial = partial(run, contender, share=TRIAL_SHARE)
        records[contender.name] = {**tune(contender, trial), "runs": []}
    for number in range(rounds):
        for contender in present[:: -1 if number % 2 else 1]:  # so that drift favours nobody
            record = records[contender.name]
            if "error" not in record:
                try:
                    record["runs"].append(run(contender, record["settings"]))
                except JobError as error:
                    record["error"] = str(error)
    return records


def tune(contender: Contender, trial: Callable[[Record], Record]) -> Record:
    """Change one setting at a time, and keep each change that is faster."""
    choices = contender.choices.items()
    best = {name: values[0] for name, values in choices}
    changes = [{name: value} for name, values in choices for value in values[1:]]
    changes += [dict(contender.together)] if contender.together else []
    trials: list[Record] = []

    def rate(settings: Record) -> float:
        try:
            trials.append({"settings": settings, "rate": trial(settings)["rate"]})
        except JobError as error:
            trials.append({"settings": settings, "error": str(error)})
        return trials[-1].get("rate", 0)

    fastest = rate(best) if changes else 0
    for change in changes:
        settings = best | change
        if (found := rate(settings)) > fastest:
            best, fastest = settings, found
    return {"settings": best, "trials": trials}


def unequal_work(ours: Record, theirs: Record) -> str | None:
    """How two runs differ in the counts and checksums that both report, if they do."""
    for name in REQUIRED:
        if not (ours.get(name, True) and theirs.get(name, True)):
            return f"a run was not {name}"
    for name in sorted(ours.keys() & theirs.keys()):
        if name == "mean":
            same = math.isclose(ours[name], theirs[name], rel_tol=MEAN_TOLERANCE)
        else:
            same = ours[name] == theirs[name]
        if not same:
            return f"unequal work: {name} is {ours[name]} against {theirs[name]}"
    return None


def _result_of(command: list[Any], environment: Mapping[str, str]) -> Record:
    pipes: Any = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "errors": "replace"}
    with subprocess.Popen(command, cwd=ROOT, env=environment, process_group=0, **pipes) as job:
        try:
            output, errors = job.communicate(timeout=LIMIT_SECONDS)
        except subprocess.TimeoutExpired:
            raise JobError(f"no result in {LIMIT_SECONDS} s") from None
        finally:  # a stray worker would slow whoever runs next
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
    if job.returncode < 0:
        raise JobError(f"crashed with {signal.Signals(-job.returncode).name}")
    results = [line for line in output.splitlines() if line.startswith("result {")]
    if job.returncode or not results:
        print(errors[-2000:], file=sys.stderr)
        raise JobError(last_line(errors) or f"exit status {job.returncode} and no result")
    return json.loads(results[-1].removeprefix("result "))
