"""`feedline check`: lists what a project uses and feedline lacks, without running any of it."""

import functools
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from feedline.check import models, sources
from feedline.check.conditions import has_main_guard, is_a_script
from feedline.check.finding import Effect, Finding
from feedline.check.run import Run, plain

_NOT_THE_PROJECTS = {"__pycache__", "node_modules", "site-packages"}
_NEW_NUMPY = (
    'Note: this NumPy refuses `"%f" % array_of_one_element`, which many Fluid scripts do and no '
    "check can see. `pip install 'feedline[legacy]'` brings one that accepts it."
)


def report(paths: Sequence[Path]) -> int:
    """Print the findings for files and folders, and return how many of them will stop a run."""
    findings, file_count = check(*_files(paths))
    for effect in Effect:
        if listed := [str(finding) for finding in findings if finding.effect is effect]:
            print(*filter(None, [effect.value]), *listed, "", sep="\n")
    checked = f"Checked {_count(file_count, 'file')}:"
    stopping = Counter(finding.subject for finding in findings if finding.effect is Effect.STOPS)
    if stopping:
        print(checked, _count(stopping.total(), "place"), "to change.")
        print("\n".join(f"{count:6}  {subject}" for subject, count in stopping.most_common()))
    else:
        print(
            checked,
            "nothing that is sure to stop a run." if findings else "nothing unsupported found.",
        )
    if np.lib.NumpyVersion(np.__version__) >= "2.4.0":
        print(_NEW_NUMPY, file=sys.stderr)
    return stopping.total()


def check_file(path: Path) -> list[Finding]:
    """Check a script, a notebook or a saved model, and whatever it imports."""
    return check([path], [])[0]


def check(named: Sequence[Path], found: Sequence[Path]) -> tuple[list[Finding], int]:
    """The findings for the files that the user named and those in folders, and the files read."""
    saved = [path for path in dict.fromkeys([*named, *found]) if _is_model(path)]
    findings = [each for path in saved for each in models.check_model(path, path.read_bytes())]
    read = functools.cache(sources.read_source)
    first = next(iter([*named, *found]), Path())
    named, found = (
        [plain(path, like=first) for path in paths if path not in saved] for paths in (named, found)
    )
    scripts = {path for path in named + found if _is_script(path, read(path))}
    runs = {
        path: Run(path, read, whole=path not in scripts)
        for path in dict.fromkeys(named + found)
        if path in named or path in scripts or scripts.isdisjoint(found)
    }
    imported = {file for path, run in runs.items() for file in run.outlines if file != path}
    for path, run in runs.items():
        if path in named or path not in imported or has_main_guard(read(path).tree):
            findings += run.findings()
    for path in set(found) - imported - set(runs):
        own = Run(path, read).findings(only=path)
        findings += (finding._replace(effect=Effect.UNUSED) for finding in own)
    return _worst(findings), len({*saved, *found, *runs, *imported})


def _is_script(path: Path, source: sources.Source) -> bool:
    return path.suffix.lower() == ".ipynb" or is_a_script(source.tree)


def _is_model(path: Path) -> bool:
    if path.suffix.lower() in (".py", ".ipynb") or not os.access(path, os.R_OK):
        return False
    return models.is_named_as_one(path) or models.is_one(path.read_bytes())


def _worst(findings: Sequence[Finding]) -> list[Finding]:
    """Each finding once, with the worst effect that it has on any run, ordered by place."""
    by_effect = sorted(
        findings, key=lambda finding: list(Effect).index(finding.effect), reverse=True
    )
    once = {(finding.place, finding.subject): finding for finding in by_effect}

    def position(finding: Finding) -> tuple[str, str]:
        padded = re.sub(r"\d+", lambda number: number[0].zfill(9), finding.place)
        is_refusal = finding.subject == sources.REFUSED
        return "" if is_refusal else padded, finding.subject

    return sorted(once.values(), key=position)


def _files(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The files that are named, and those in the folders."""
    if missing := [str(path) for path in paths if not path.exists()]:
        raise FileNotFoundError(f"{', '.join(missing)} does not exist")
    named = [path for path in paths if not path.is_dir()]
    folders = {path: list(_walk(path)) for path in paths if path.is_dir()}
    found = [file for files in folders.values() for file in files]
    if empty := [str(path) for path, files in folders.items() if not files]:
        notice = f"{', '.join(empty)} holds no script, notebook or saved model"
        if not named + found:
            raise FileNotFoundError(notice)
        print(f"{notice}.", file=sys.stderr)
    return named, found


def _walk(root: Path) -> Iterator[Path]:
    def is_the_projects(path: Path) -> bool:
        foreign = path.name in _NOT_THE_PROJECTS or os.path.exists(path / "pyvenv.cfg")
        return not (foreign or path.name.startswith("."))

    for parent, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if is_the_projects(Path(parent, name)))
        for path in filter(is_the_projects, sorted(Path(parent, name) for name in names)):
            if path.suffix.lower() in (".py", ".ipynb") or models.is_named_as_one(path):
                yield path


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
