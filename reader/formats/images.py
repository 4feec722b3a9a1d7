"""Image files to arrays. Pillow reads the header, and OpenCV decodes with the GIL released."""

import functools
import io
import operator
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.reader.formats.optional import require

MAX_PIXELS = 1 << 27  # 134 million: 400 MB once decoded

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_ORIENTATION_TAG = 274
# For each EXIF orientation: whether to transpose, then the steps that walk rows and columns.
_UPRIGHT = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def decode_image(
    path_or_bytes: str | os.PathLike[str] | bytes,
    size: int | tuple[int, int] | None = None,
    *,
    apply_exif: bool = True,
) -> NDArray[np.uint8]:
    """Decode an image to H x W x 3 uint8 RGB, whatever its colour mode, depth or file name.

    `size` is (height, width), or one number for both. The image is turned upright by its EXIF
    orientation unless `apply_exif` is false.
    """
    shape = None if size is None else _checked_shape(size)
    if isinstance(path_or_bytes, bytes | bytearray | memoryview):
        data = bytes(path_or_bytes)
        name = f"the image of {len(data)} bytes"
    else:
        name = os.fspath(path_or_bytes)
        with open(name, "rb", buffering=0) as file:
            data = file.readall()
    cv2, pillow = _libraries()
    try:
        image = _decode(data, _read_header(data, pillow), shape, apply_exif)
    except (ValueError, OSError, cv2.error, pillow.DecompressionBombError) as error:
        raise ValueError(
            f"Cannot decode {name}: {error}.\n"
            "  Fix: repair or remove it, or pass over bad samples with ignore_errors()."
        ) from None
    return image if shape is None else _resize(image, shape)


@functools.cache
def _libraries() -> tuple[Any, Any]:
    return require("cv2", "images"), require("PIL.Image", "images")


def _checked_shape(size: Any) -> tuple[int, int]:
    try:
        height, width = map(operator.index, size if np.iterable(size) else (size, size))
    except (TypeError, ValueError):
        raise TypeError(f"size must be (height, width) or one integer, not {size!r}.") from None
    if min(height, width) < 1 or height * width > MAX_PIXELS:
        raise ValueError(f"size must be positive and within {MAX_PIXELS} pixels, not {size!r}.")
    return height, width


def _read_header(data: bytes, pillow: Any) -> Any:
    try:
        header = pillow.open(io.BytesIO(data), formats=_FORMATS)
    except pillow.UnidentifiedImageError:
        found = f"it starts with {data[:12]!r}, like none of {', '.join(_FORMATS)}"
        raise ValueError(found if data else "it is empty") from None
    if header.width * header.height > MAX_PIXELS:
        raise ValueError(f"{header.width} x {header.height} is over the {MAX_PIXELS} pixel limit")
    return header


def _decode(
    data: bytes, header: Any, shape: tuple[int, int] | None, apply_exif: bool
) -> NDArray[np.uint8]:
    cv2, _ = _libraries()
    flags = cv2.IMREAD_COLOR_RGB | (0 if apply_exif else cv2.IMREAD_IGNORE_ORIENTATION)
    if shape is not None and header.format in ("JPEG", "MPO"):
        flags |= _reduction(header, shape)
    image: NDArray[np.uint8] | None = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if image is None:
        raise ValueError(f"its {header.format} data is cut short or damaged")
    if header.format == "TIFF" and not apply_exif:  # OpenCV turns a TIFF upright regardless
        return _as_stored(image, header.getexif().get(_ORIENTATION_TAG))
    return image


def _reduction(header: Any, shape: tuple[int, int]) -> int:
    """The flag for the smallest scale, down to an eighth, that still covers `shape`.

    A JPEG decodes at such a scale directly, for a fraction of the work.
    """
    cv2, _ = _libraries()
    if "exif" in header.info:  # it may be stored on its side
        spare = min(header.size) // max(shape)
    else:
        spare = min(header.height // shape[0], header.width // shape[1])
    scale = next((scale for scale in (8, 4, 2) if scale <= spare), None)
    return getattr(cv2, f"IMREAD_REDUCED_GRAYSCALE_{scale}") if scale else 0  # the scale bit alone


def _as_stored(image: NDArray[np.uint8], orientation: int) -> NDArray[np.uint8]:
    transposed, row_step, column_step = _UPRIGHT.get(orientation, (False, 1, 1))
    image = image[::row_step, ::column_step]
    return np.ascontiguousarray(image.swapaxes(0, 1) if transposed else image)


def _resize(image: NDArray[np.uint8], shape: tuple[int, int]) -> NDArray[np.uint8]:
    """Bilinear. It sees two pixels a side, so much larger images are averaged by area instead."""
    if image.shape[:2] == shape:
        return image
    cv2, _ = _libraries()
    much_larger = image.shape[0] >= 2 * shape[0] and image.shape[1] >= 2 * shape[1]
    method = cv2.INTER_AREA if much_larger else cv2.INTER_LINEAR
    resized: NDArray[np.uint8] = cv2.resize(image, shape[::-1], interpolation=method)
    return resized
