"""Finds a dataset's files, and reads the archives that most of them come in."""

import contextlib
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from feedline.paddle.dataset import common


def locate(dataset: str, url: str, md5: str, companions: Sequence[str] = ()) -> str:
    """Return the user's own copy if FEEDLINE_DATA is set, else the cached or downloaded one.

    `companions` are the URLs of all the dataset's files, so that one error can list them all.
    """
    names = ", ".join(_plain_name(each) for each in companions or [url])
    if root := os.environ.get("FEEDLINE_DATA"):
        folder = Path(root, dataset).expanduser().absolute()
        for name in _spellings(url):
            if (folder / name).is_file():
                return str(folder / name)
        raise FileNotFoundError(
            f"FEEDLINE_DATA is set, but {folder} has no {_plain_name(url)}.\n"
            f"  Fix: put {names} there, or unset FEEDLINE_DATA to download."
        )
    try:
        return common.download(url, dataset, md5)
    except RuntimeError as error:
        raise RuntimeError(
            f"{error}\n  Or put {names} in a folder DIR/{dataset}, and set FEEDLINE_DATA=DIR."
        ) from None


def _plain_name(url: str) -> str:
    return url.replace("%2F", "/").rpartition("/")[2]


def _spellings(url: str) -> list[str]:
    """The file as it is published, as Paddle's cache has it, and as unpacking tools name it."""
    unpacked = _plain_name(url).removesuffix(".gz")
    return [_plain_name(url), url.rpartition("/")[2], unpacked, unpacked.replace("-idx", ".idx")]


@contextlib.contextmanager
def reading(path: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn a decompressor's errors, and `errors`, into one that names the file."""
    import gzip

    errors += (EOFError, gzip.BadGzipFile, zlib.error)
    try:
        yield
    except errors as error:
        raise ValueError(
            f"{path} is damaged: {error}.\n  Fix: copy or download it again."
        ) from None


def tar_members(
    path: str, wanted: Callable[[str], object], description: str
) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each wanted file, in one pass. Finding none is an error."""
    import tarfile

    found = False
    with reading(path, tarfile.TarError), tarfile.open(path) as archive:
        for member in archive:
            name = member.name.removeprefix("./")
            hidden = os.path.basename(name).startswith(".")  # macOS adds a `._x` for each `x`
            if not hidden and wanted(name) and (file := archive.extractfile(member)):
                found = True
                yield name, file.read()
        # tarfile takes a damaged header for the end. Reading on makes gzip verify its checksum.
        while archive.fileobj and archive.fileobj.read(1 << 20):
            pass
    if not found:
        raise ValueError(f"{path} holds no {description}.\n  Fix: use the dataset's own archive.")
