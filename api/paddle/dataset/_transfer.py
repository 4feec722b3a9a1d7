"""One download: checked, shown, bounded in time, and in place only once it is whole."""

import hashlib
import urllib.request
from http.client import HTTPException
from pathlib import Path
from typing import BinaryIO

from tqdm import tqdm

from feedline.program.formats.atomic import write_files

TIMEOUT_SECONDS = 20.0
_ATTEMPTS = 3


class _DamagedTransferError(OSError):
    """The server answered, but the bytes were wrong: another attempt may do better."""


def fetch(url: str, path: Path, md5: str) -> None:
    """Download `url` to `path`, or raise RuntimeError and leave `path` as it was."""
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            write_files(path.parent, {path.name: lambda file: _receive(url, file, md5, path.name)})
            return
        except (OSError, HTTPException) as error:
            if attempts_left and isinstance(error, _DamagedTransferError | ConnectionResetError):
                continue
            stale = " The copy there now has another checksum." if path.exists() else ""
            raise RuntimeError(
                f"Could not download {url}: {error}.\n"
                f"  Fix: fetch it some other way and save it as {path} (MD5 {md5}).{stale}"
            ) from None


def _receive(url: str, file: BinaryIO, md5: str, label: str) -> None:
    digest = hashlib.md5(usedforsecurity=False)
    with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
        size = response.headers.get("Content-Length", "")
        total = int(size) if size.isdecimal() else None
        with tqdm(desc=label, total=total, unit="B", unit_scale=True) as progress:
            while piece := response.read(1 << 16):
                file.write(piece)
                digest.update(piece)
                progress.update(len(piece))
    if digest.hexdigest() != md5:
        raise _DamagedTransferError(f"what arrived has the checksum {digest.hexdigest()}")
