"""Replaces several files of a folder all at once, or not at all.

New files are first written in full to a hidden staging folder. Renaming that to `.feedline-undo`
opens the swap, during which each old file moves into it and the new one takes its place. While
`.feedline-undo` exists the old files are the checkpoint: readers look there first, and the next
save puts them back.
"""

import contextlib
import json
import os
import shutil
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from feedline.program.formats.errors import CheckpointError

Writer = Callable[[BinaryIO], object]

_RESERVED = ".feedline-"
_STAGING = _RESERVED + "staging-"
_UNDO = _RESERVED + "undo"
_JOURNAL_VERSION = 1

_lock_holders: set[int] = set()


def write_files(folder: Path, files: Mapping[str, Writer]) -> None:
    """Have each writer fill the file of its name. Other files in `folder` are left alone."""
    for name in files:
        if _inside(folder, name).is_dir():
            raise IsADirectoryError(f"Cannot save {folder / name}: a folder has that name.")
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder, exclusive=True) as alone:
        _roll_back(folder)
        for leftover in folder.glob(_STAGING + "*") if alone else ():
            shutil.rmtree(leftover, ignore_errors=True)
        staging = _staging_path(folder)
        try:
            for name, writer in files.items():
                _write(staging / "new" / name, writer, shown_as=folder / name)
            _swap_in(folder, staging, files)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


class Snapshot:
    """A folder's files as its last completed save left them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._old = folder / _UNDO / "old"
        self._unborn = _added_by_unfinished_save(folder)

    def find(self, name: str) -> Path | None:
        """Return where the file `name` can be read, if there is one."""
        places = [] if name in self._unborn else [_inside(self.folder, name), self._old / name]
        return next((path for path in reversed(places) if path.is_file()), None)

    def names(self) -> list[str]:
        """List the files at any depth, except hidden ones."""
        names = {*_files_under(self.folder), *_files_under(self._old)} - self._unborn
        return sorted(name for name in names if "/." not in f"/{name}")


@contextlib.contextmanager
def snapshot(folder: Path) -> Iterator[Snapshot]:
    """Read a folder while no save changes it."""
    with _locked(folder, exclusive=False):
        yield Snapshot(folder)


def _inside(folder: Path, name: str) -> Path:
    strictest = PureWindowsPath(name)  # knows both separators, and drives
    if (
        not strictest.parts
        or strictest.root
        or (sys.platform == "win32" and strictest.drive)
        or ".." in strictest.parts
        or "\0" in name
        or strictest.parts[0].startswith(_RESERVED)
        or not (folder / name).parent.resolve().is_relative_to(folder.resolve())
    ):
        raise CheckpointError(
            f"The name {name!r} does not lead to a file inside {folder}.\n"
            "  Fix: rename the variable, or keep all variables in one file with `filename`."
        )
    return folder / name


def _write(path: Path, writer: Writer, shown_as: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            writer(file)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        error.add_note(f"While saving {shown_as}. The files that were there are unchanged.")
        raise


def _swap_in(folder: Path, staging: Path, names: Collection[str]) -> None:
    if len(names) <= 1:
        for name in names:
            _move(staging / "new" / name, folder / name)
        _sync_folders(folder, names)
        return
    undo = folder / _UNDO
    added = {name for name in names if not os.path.lexists(folder / name)}
    journal = json.dumps({"version": _JOURNAL_VERSION, "added": sorted(added)}).encode()
    _write(staging / "journal.json", lambda file: file.write(journal), shown_as=folder)
    _sync_folders(staging, [])
    try:
        os.replace(staging, undo)
        _sync_folders(folder, [])
        for name in names:
            if name not in added:
                _move(folder / name, undo / "old" / name)
            _move(undo / "new" / name, folder / name)
        _sync_folders(folder, names)
        os.replace(undo, staging)
    except BaseException:
        _roll_back(folder)
        raise
    _sync_folders(folder, [])


def _roll_back(folder: Path) -> None:
    """Undo an unfinished swap, if there is one. It is safe to be interrupted here too."""
    undo = folder / _UNDO
    if not undo.exists():
        return
    for name in _added_by_unfinished_save(folder):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            _inside(folder, name).unlink()
    displaced = _files_under(undo / "old")
    for name in displaced:
        _move(undo / "old" / name, _inside(folder, name))
    _sync_folders(folder, displaced)
    shutil.rmtree(undo.replace(_staging_path(folder)), ignore_errors=True)


def _added_by_unfinished_save(folder: Path) -> set[str]:
    path = folder / _UNDO / "journal.json"
    if not path.exists():
        return set()
    with contextlib.suppress(ValueError, LookupError, TypeError):
        journal = json.loads(path.read_bytes())
        if journal["version"] == _JOURNAL_VERSION:
            return set(map(str, journal["added"]))
    raise CheckpointError(
        f"{path} is damaged, or from a newer feedline.\n"
        f"  Fix: move the files of {path.parent / 'old'} to {folder}, then delete {path.parent}."
    )


def _staging_path(folder: Path) -> Path:
    return folder / (_STAGING + os.urandom(8).hex())


def _files_under(folder: Path) -> list[str]:
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return [path.relative_to(folder).as_posix() for path in paths]


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    os.replace(source, target)


def _sync_folders(folder: Path, names: Iterable[str]) -> None:
    """Make the renames in `folder`, and in those that hold `names`, outlast a power cut."""
    for parent in {folder, *((folder / name).parent for name in names)}:
        with contextlib.suppress(OSError), _opened(parent) as descriptor:  # not every system can
            os.fsync(descriptor)


@contextlib.contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _locked(folder: Path, *, exclusive: bool) -> Iterator[bool]:
    """Take turns with other savers where the file system can lock, and yield whether it can."""
    thread = threading.get_ident()
    with contextlib.ExitStack() as held:
        locked = False
        # A signal handler that saves must not wait for the save that it interrupted.
        if thread not in _lock_holders:
            _lock_holders.add(thread)
            held.callback(_lock_holders.discard, thread)
            with contextlib.suppress(ImportError, OSError):
                import fcntl

                descriptor = held.enter_context(_opened(folder))
                fcntl.flock(descriptor, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
                held.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a fork may share it
                locked = True
        yield locked
