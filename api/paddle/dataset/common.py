"""`paddle.dataset.common`: the download cache, shared with Paddle."""

import os
from pathlib import Path

from feedline.unsupported import unsupported_names

__all__ = ["DATA_HOME", "download", "md5file", "must_mkdirs"]

DATA_HOME = os.path.expanduser("~/.cache/paddle/dataset")


def md5file(fname: str | os.PathLike[str]) -> str:
    """Return the MD5 of a file, in hexadecimal."""
    import hashlib

    with open(fname, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def must_mkdirs(path: str | os.PathLike[str]) -> None:
    """Make a folder and its parents, unless it exists."""
    os.makedirs(path, exist_ok=True)


def download(url: str, module_name: str, md5sum: str, save_name: str | None = None) -> str:
    """Return the path of `url` in the cache, first downloading it if it is absent or damaged."""
    path = Path(DATA_HOME, module_name, save_name or url.rpartition("/")[2])
    if not path.exists() or md5file(path) != md5sum:
        from feedline.paddle.dataset._transfer import fetch

        fetch(url, path, md5sum)
    return str(path)


__getattr__ = unsupported_names(__name__)
