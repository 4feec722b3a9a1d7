from pathlib import Path

import pytest

from feedline import Pipeline


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def listed(root):
    pairs = Pipeline.from_image_folder(root)
    return [(Path(path).relative_to(root).as_posix(), label) for path, label in pairs]


def test_only_visible_images_and_classes_count(tmp_path):
    make(tmp_path, "dog/a.jpg", "dog/B.JPG", "dog/._a.jpg", "dog/notes.txt", "dog/old/c.png")
    make(tmp_path, "cat [1]/a.jpeg", "cat [1]/.ipynb_checkpoints/a.jpg", ".cache/a.jpg")
    make(tmp_path, ".DS_Store", "__MACOSX/dog/._a.jpg", "loose.jpg")
    assert listed(tmp_path) == [
        ("cat [1]/a.jpeg", 0),
        ("dog/B.JPG", 1),
        ("dog/a.jpg", 1),
        ("dog/old/c.png", 1),
    ]


def test_an_empty_class_keeps_its_number(tmp_path):
    make(tmp_path, "a/notes.txt", "b/1.jpg")
    assert listed(tmp_path) == [("b/1.jpg", 1)]


def test_links_are_followed_but_not_in_circles(tmp_path):
    make(tmp_path, "store/1.jpg", "root/b/2.jpg")
    (tmp_path / "root/a").symlink_to(tmp_path / "store")
    (tmp_path / "root/b/up").symlink_to(tmp_path / "root")
    assert listed(tmp_path / "root") == [("a/1.jpg", 0), ("b/2.jpg", 1)]


@pytest.mark.parametrize("folder", ["flat", "absent"])
def test_no_images_is_an_error_at_construction(tmp_path, folder):
    make(tmp_path, "flat/1.jpg")
    with pytest.raises(FileNotFoundError, match=folder):
        Pipeline.from_image_folder(tmp_path / folder)
