"""Images in one folder for each class."""

import os
from collections.abc import Iterator

from feedline.reader.formats.paths import Path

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


def class_names(root: Path) -> list[str]:
    return [entry.name for entry in _visible(os.path.expanduser(root)) if entry.is_dir()]


def labelled_images(root: Path) -> tuple[list[str], list[int]]:
    """The images under each subfolder of `root`, sorted, and each one's subfolder by number."""
    root = os.path.expanduser(root)
    paths: list[str] = []
    labels: list[int] = []
    for label, name in enumerate(class_names(root)):
        paths += _images_under(os.path.join(root, name), frozenset([os.path.realpath(root)]))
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
