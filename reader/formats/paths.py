"""From what users write for their files to a list of local paths and fsspec URLs."""

import glob
import os
import re
from collections.abc import Iterable

from feedline.reader.formats.optional import require

Path = str | os.PathLike[str]

MAX_EXPANSION = 1 << 20  # names that one pattern's braces may stand for

_BRACES = re.compile(r"\{(?:(\d+)\.\.(\d+)|([^{}]*,[^{}]*))\}")
_URL = re.compile(r"[\w+.:-]{2,}://")


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def as_paths(paths: Path | Iterable[Path]) -> list[str]:
    """One path or several, as a list of str."""
    several = [paths] if isinstance(paths, str | bytes | os.PathLike) else paths
    return [os.fsdecode(path) for path in several]


def match_files(patterns: Path | Iterable[Path]) -> list[str]:
    """The sorted paths that match any pattern. `**` spans folders; wildcards skip hidden names."""
    wanted = as_paths(patterns)
    found = {path for pattern in wanted for path in _matches(pattern)}
    if not found:
        raise _no_match(", ".join(wanted) or "an empty list of patterns")
    return sorted(found)


def named_files(paths: Path | Iterable[Path]) -> list[str]:
    """The files that each path or pattern names, in the order given. Each must name one."""
    files = []
    for path in as_paths(paths):
        found = [path] if os.path.exists(path) else _matches(path)
        if not found:
            raise _no_match(path)
        if folder := next(filter(os.path.isdir, found), None):
            raise IsADirectoryError(
                f"{folder} is a folder. Name the files, as in {os.path.join(folder, '*.ext')}."
            )
        files += found
    return files


def _matches(pattern: str) -> list[str]:
    """A name in braces that is missing is an error, since it is a lost shard."""
    if not is_url(pattern) and (literal := _glob(pattern)):
        return literal
    names = _expand_braces(pattern)
    found = [_glob(name) for name in names]
    if names != [pattern] and not all(found):
        raise _no_match(f"{names[found.index([])]}, which {pattern} names")
    return [path for paths in found for path in paths]


def _glob(pattern: str) -> list[str]:
    if not is_url(pattern):
        return sorted(glob.glob(os.path.expanduser(pattern), recursive=True))
    fsspec = require("fsspec", "urls")
    if "*" not in pattern:  # a signed URL has a "?", and asking after each shard would be slow
        return [pattern]
    cache, separator, url = pattern.rpartition("::")
    system, path = fsspec.core.url_to_fs(url)
    return sorted(cache + separator + system.unstrip_protocol(each) for each in system.glob(path))


def _expand_braces(pattern: str) -> list[str]:
    names, done = [""], 0
    for match in _BRACES.finditer(pattern):
        first, last, listed = match.groups()
        count = listed.count(",") + 1 if listed else int(last) - int(first) + 1
        if not 0 < count * len(names) <= MAX_EXPANSION:
            raise ValueError(f"The braces in {pattern} must count up, to {MAX_EXPANSION} names.")
        if listed:
            choices = listed.split(",")
        else:
            choices = [str(n).zfill(len(first)) for n in range(int(first), int(last) + 1)]
        names = [name + pattern[done : match.start()] + each for name in names for each in choices]
        done = match.end()
    return [name + pattern[done:] for name in names]


def _no_match(what: str) -> FileNotFoundError:
    return FileNotFoundError(
        f"No file matches {what}. Check the pattern, and that it is meant from {os.getcwd()}."
    )
