"""Compiled code on disk. Whatever is wrong with the folder, the only cost is compiling again."""

import contextlib
import hashlib
import os
import stat
import tempfile
from pathlib import Path

_MAX_BYTES = 128 << 20
_BLOCK = 4096  # what even the smallest file takes
_WRITES_BETWEEN_TRIMS = 256
_SUFFIX = ".code"


def default_folder() -> Path | None:
    if (chosen := os.environ.get("FEEDLINE_CACHE")) is not None:
        return Path(chosen) / "native" if chosen else None
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(root, "feedline", "native") if os.path.isabs(root) else None


class Cache:
    """A file holds a digest of its key and contents, then the contents."""

    def __init__(self, folder: Path | None, max_bytes: int = _MAX_BYTES) -> None:
        self._folder = folder if folder is not None and _make_private(folder) else None
        self._max_bytes, self._writes = max_bytes, 0

    def get(self, key: str) -> bytes | None:
        if self._folder is None:
            return None
        path = self._folder / (key + _SUFFIX)
        try:
            # Without waiting, in case a pipe has taken the file's place.
            with open(path, "rb", opener=_open_without_waiting) as file:
                status = os.fstat(file.fileno())
                usable = stat.S_ISREG(status.st_mode) and status.st_size <= self._max_bytes
                stored = file.read() if usable and _is_private(status) else b""
        except OSError:
            return None
        digest, contents = stored[:32], stored[32:]
        if digest != _digest(key, contents):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # the least recently used go first
        return contents

    def put(self, key: str, contents: bytes) -> None:
        if self._folder is None:
            return
        with contextlib.suppress(OSError):
            descriptor, draft = tempfile.mkstemp(_SUFFIX, dir=self._folder)
            try:
                with open(descriptor, "wb") as file:
                    file.write(_digest(key, contents) + contents)
                os.replace(draft, self._folder / (key + _SUFFIX))
            except OSError:
                os.unlink(draft)
            if self._writes % _WRITES_BETWEEN_TRIMS == 0:
                self._trim(self._folder)
        self._writes += 1

    def _trim(self, folder: Path) -> None:
        files = []
        for path in folder.glob("*" + _SUFFIX):
            with contextlib.suppress(OSError):  # another process may be trimming too
                status = path.lstat()
                files.append((status.st_mtime, -(-status.st_size // _BLOCK) * _BLOCK, path))
        total = 0
        for _, size, path in sorted(files, reverse=True):
            total += size
            if total > self._max_bytes:
                with contextlib.suppress(OSError):
                    path.unlink()


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def _digest(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest()


def _make_private(folder: Path) -> bool:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return _is_private(folder.stat())
    except OSError:
        return False


def _is_private(status: os.stat_result) -> bool:
    """Code that another user could have written must never run."""
    if not hasattr(os, "geteuid"):  # Windows keeps a user's folders private by other means
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
