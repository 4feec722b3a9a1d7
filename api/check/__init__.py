"""`feedline check`: lists what a project uses and feedline lacks, without running any of it."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from feedline.check import models, sources
from feedline.check.finding import Finding

_NOT_THE_PROJECTS = {"__pycache__", "node_modules", "site-packages"}


def report(paths: Sequence[Path]) -> int:
    """Print the findings for files and folders, and return how many there are."""
    files = list(dict.fromkeys(file for path in paths for file in _files(path)))
    findings = [finding for file in files for finding in check_file(file)]
    for finding in findings:
        print(finding)
    checked = _count(len(files), "file")
    if not findings:
        print(f"Checked {checked}: nothing unsupported found.")
        return 0
    uses = Counter(finding.subject for finding in findings).most_common()
    print(f"\nChecked {checked}: {_count(len(findings), 'place')} to change.")
    print("\n".join(f"{count:6}  {subject}" for subject, count in uses))
    return len(findings)


def check_file(path: Path) -> list[Finding]:
    """Check a script, a notebook or a saved model."""
    try:
        content = path.read_bytes()
    except OSError as error:
        return [Finding(str(path), "unreadable file", f"cannot be read: {error.strerror}")]
    if path.suffix.lower() == ".ipynb":
        return sources.check_notebook(path, content)
    if path.suffix != ".py" and (models.is_named_as_one(path) or models.is_one(content)):
        return models.check_model(path, content)
    return sources.check_script(path, content)


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    files = list(_walk(path)) if path.is_dir() else [path]
    if not files:
        raise FileNotFoundError(f"{path} holds no script, notebook or saved model")
    return files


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
