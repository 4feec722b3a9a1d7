"""An index of files."""

import glob
import os
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from feedline.reader.dataset.cursor import Positions
from feedline.reader.dataset.index import DatasetIndex

Pattern = str | os.PathLike[str]


class FilesIndex(DatasetIndex):
    """The files, or with `dirs` the folders, that match one or more glob patterns.

    An id is a base name, less its last suffix under `no_ext`. Each pattern's matches come in order
    of path, and `sort` orders them all by id.
    """

    def __init__(
        self,
        path: Pattern | Iterable[Pattern],
        dirs: bool = False,
        no_ext: bool = False,
        sort: bool = False,
    ) -> None:
        patterns = [path] if isinstance(path, str | os.PathLike) else list(path)
        paths = _matches([os.fspath(pattern) for pattern in patterns], dirs)
        names = [os.path.basename(os.path.normpath(match)) for match in paths]
        ids = np.array([os.path.splitext(name)[0] for name in names] if no_ext else names)
        # Arrays, unlike lists of strings, are shared by worker processes and not copied into each.
        self._paths = np.array([os.fsencode(match) for match in paths])
        self._sorter = np.argsort(ids, kind="stable")
        ordered = ids[self._sorter]
        for at in np.flatnonzero(ordered[1:] == ordered[:-1])[:1]:
            first, second = (paths[position] for position in self._sorter[at : at + 2])
            raise ValueError(
                f"{first} and {second} would both have the id {str(ordered[at])!r}. "
                "Narrow the pattern, or keep the suffixes with no_ext=False."
            )
        if sort:
            ids, self._paths, self._sorter = ordered, self._paths[self._sorter], np.arange(len(ids))
        self.indices = ids
        self.dirs = dirs

    def __getstate__(self) -> dict[str, Any]:
        self._sorted_positions()  # now, or each worker would make its own for a part of a split
        return vars(self)

    def get_fullpath(self, key: str) -> str:
        return os.fsdecode(bytes(self._paths[self.get_pos(key)]))

    def _subset_at(self, positions: Positions) -> Self:
        subset = super()._subset_at(positions)
        subset._paths = self._paths[positions]
        return subset


def _matches(patterns: list[str], dirs: bool) -> list[str]:
    wanted = os.path.isdir if dirs else os.path.isfile
    found = (match for each in patterns for match in sorted(glob.glob(each, recursive=True)))
    paths = list(dict.fromkeys(filter(wanted, found)))
    if not paths:
        kind = "folder" if dirs else "file"
        raise FileNotFoundError(f"No {kind} matches {' or '.join(map(repr, patterns))}.")
    return paths
