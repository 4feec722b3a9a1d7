"""The files that the contenders read. What has to be generated is kept beside the peers."""

import gzip
import io
import struct
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.compare.jobs import jpegs
from benchmarks.compare.jobs.inputs import IDX_NAMES
from benchmarks.compare.peers import cache_folder

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
IMAGES = 60000
CLASSES = 8
SHARDS = 8
PARQUET_ROWS = 40000


def idx_folder(given: Path | None) -> tuple[Path, str]:
    """Where the IDX files are, and what the report should call them."""
    if given is not None:
        if not _has_idx(given):
            raise SystemExit(f"--data needs a folder with {' and '.join(IDX_NAMES)}, not {given}.")
        return given.resolve(), "IDX files given with --data"
    if _has_idx(DEBIAN_FOLDER):
        return DEBIAN_FOLDER, "Fashion-MNIST"
    what = "generated IDX files (no --data, and Debian's dataset-fashion-mnist is not installed)"
    return _generated("idx-1", write_idx), what


def jpeg_folder() -> Path:
    return _generated("jpegs-1", write_jpegs)


def shard_folder() -> Path:
    return _generated("shards-1", write_shards)


def write_shards(folder: Path) -> None:
    """The JPEGs in tar files, and 40,000 rows in Parquet files."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng, images = np.random.default_rng(0), jpegs.labelled(str(jpeg_folder()), scale=1)
    for number in range(SHARDS):
        with tarfile.open(folder / f"{number}.tar", "w") as archive:
            for path, label in images[number::SHARDS]:
                fields = {"cls": str(label).encode(), "jpg": Path(path).read_bytes()}
                for field, content in fields.items():
                    member = tarfile.TarInfo(f"{Path(path).stem}.{field}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))
        count = PARQUET_ROWS // SHARDS
        features = rng.random(count * 32, dtype="float32")
        columns = {
            "label": np.arange(count) + number * count,
            "text": [rng.bytes(length).hex() for length in rng.integers(50, 150, count)],
            "features": pa.ListArray.from_arrays(np.arange(count + 1) * 32, features),
        }
        pq.write_table(pa.table(columns), folder / f"{number}.parquet", row_group_size=1000)


def write_idx(folder: Path, count: int = IMAGES) -> None:
    """A pattern for each class under noise, half black so that it compresses as MNIST's kin do."""
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=count, dtype="uint8")
    patterns = rng.random((10, 784)) < 0.5
    pixels = rng.integers(256, size=(count, 784), dtype="uint8") * patterns[labels]
    headers = struct.pack(">4I", 2051, count, 28, 28), struct.pack(">2I", 2049, count)
    for name, header, values in zip(IDX_NAMES, headers, (pixels, labels), strict=True):
        (folder / name).write_bytes(gzip.compress(header + values.tobytes(), compresslevel=1))


def write_jpegs(folder: Path, count: int = jpegs.COUNT) -> None:
    """500 x 375 pictures with detail at every scale, as photographs have."""
    import cv2

    rng = np.random.default_rng(0)
    scene = np.full((1500, 2000, 3), 128, "float32")
    for step in (2, 4, 10, 25, 100, 250):
        grid = 1500 // step, 2000 // step
        noise = rng.normal(0, 14, (*grid, 1)) + rng.normal(0, 6, (*grid, 3))  # light, and colour
        scene += cv2.resize(noise, (2000, 1500), interpolation=cv2.INTER_CUBIC)
    pixels = scene.clip(0, 255).astype("uint8")
    for number in range(count):
        top, left = rng.integers(1500 - 375), rng.integers(2000 - 500)
        path = folder / str(number % CLASSES) / f"{number:04}.jpg"
        path.parent.mkdir(exist_ok=True)
        picture = pixels[top : top + 375, left : left + 500]
        cv2.imwrite(str(path), picture, [cv2.IMWRITE_JPEG_QUALITY, 90])


def _has_idx(folder: Path) -> bool:
    return all((folder / name).is_file() for name in IDX_NAMES)


def _generated(name: str, write: Callable[[Path], None]) -> Path:
    folder = cache_folder() / "data" / name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent))  # an interrupted run leaves no half set
        write(draft)
        draft.rename(folder)
    return folder
