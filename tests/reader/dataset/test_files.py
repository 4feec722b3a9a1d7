import sys

import psutil
import pytest

from feedline import FilesIndex
from feedline.reader.dataset import files
from feedline.reader.workers import ProcessPool


@pytest.fixture
def root(tmp_path):
    for name in ("b/猫.jpg", "b/one.jpg", "b/._one.jpg", "a/two.jpg", "a/two.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path


def test_ids_lead_back_to_paths_also_after_a_split(root):
    index = FilesIndex(path=[root / "**/*.jpg", root / "a/*.jpg"], no_ext=True)
    assert index.indices.tolist() == ["two", "one", "猫"]
    index.split(0.7)
    assert index.train.get_fullpath("猫") == str(root / "b/猫.jpg")
    with pytest.raises(KeyError):
        index.train.get_fullpath("two")


def test_sort_orders_by_id(root):
    index = FilesIndex(path=root / "*/*.jpg", sort=True)
    assert index.indices.tolist() == ["one.jpg", "two.jpg", "猫.jpg"]
    assert index.get_fullpath("two.jpg") == str(root / "a/two.jpg")


def test_folders_can_be_the_items(root):
    assert FilesIndex(path=f"{root}/*/", dirs=True).indices.tolist() == ["a", "b"]


def test_no_match_and_clashing_ids_are_errors(root):
    with pytest.raises(FileNotFoundError, match="gif"):
        FilesIndex(path=root / "*.gif")
    with pytest.raises(ValueError, match=r"two\.jpg and .*two\.png"):
        FilesIndex(path=root / "a/*", no_ext=True)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_workers_share_a_large_index(monkeypatch):
    paths = [f"/photos/{'x' * 60}/{number:020}.jpg" for number in range(200_000)]
    monkeypatch.setattr(files, "_matches", lambda *_: paths)
    index = FilesIndex(path="/photos/*/*.jpg")

    def private_bytes_after_reading(index):
        assert all(index.get_fullpath(key).endswith(key) for key in index.indices[::10])
        memory = psutil.Process().memory_info()
        return memory.rss - memory.shared

    def measure(index):
        with ProcessPool(lambda: private_bytes_after_reading(index), 1, "paths") as pool:
            return pool.result(pool.submit())

    index.split(0.99)
    growth = max(measure(index), measure(index.train)) - measure(index.next_batch(1))
    assert growth < 4 * len(paths)  # half of one array of positions
