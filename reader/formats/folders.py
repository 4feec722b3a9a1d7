"""Finding files: by pattern, or as one folder for each class."""

import glob
import os
from collections.abc import Iterable, Iterator

Path = str | os.PathLike[str]

IMAGE_EXTENSIONS = (
    ".bmp",
    ".gif",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
)


def as_paths(paths: Path | Iterable[Path]) -> list[str]:
    """One path or several, as a list of str."""
    several = [paths] if isinstance(paths, str | bytes | os.PathLike) else paths
    return [os.fsdecode(path) for path in several]


def match_files(patterns: Path | Iterable[Path]) -> list[str]:
    """The sorted paths that match any pattern. `**` spans folders; wildcards skip hidden names."""
    wanted = as_paths(patterns)
    found = {
        path
        for pattern in wanted
        for path in glob.glob(os.path.expanduser(pattern), recursive=True)
    }
    if not found:
        raise FileNotFoundError(
            f"No file matches {', '.join(wanted) or 'an empty list of patterns'}. "
            f"Check the pattern, and that it is meant from {os.getcwd()}."
        )
    return sorted(found)


def labelled_images(root: Path) -> tuple[list[str], list[int]]:
    """The images under each subfolder of `root`, sorted, and each one's subfolder by number."""
    root = os.path.expanduser(root)
    paths: list[str] = []
    labels: list[int] = []
    for label, folder in enumerate(entry for entry in _visible(root) if entry.is_dir()):
        paths += _images_under(folder.path, frozenset([os.path.realpath(root)]))
        labels += [label] * (len(paths) - len(labels))
    if not paths:
        raise FileNotFoundError(
            f"No images in the subfolders of {root}. Expected a folder for each class, such as "
            f"{os.path.join(root, 'cat', '1.jpg')}, with any of {' '.join(IMAGE_EXTENSIONS)}."
        )
    return paths, labels


def _visible(folder: str) -> list[os.DirEntry[str]]:
    """Entries by name, without hidden ones or the folder of them that macOS adds to a zip file."""
    with os.scandir(folder) as entries:
        shown = [entry for entry in entries if not entry.name.startswith((".", "__MACOSX"))]
    return sorted(shown, key=lambda entry: entry.name)


def _images_under(folder: str, ancestors: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in ancestors:  # a link back up the tree
        return
    for entry in _visible(folder):
        if entry.is_dir():
            yield from _images_under(entry.path, ancestors | {real})
        elif entry.name.lower().endswith(IMAGE_EXTENSIONS):
            yield entry.path
