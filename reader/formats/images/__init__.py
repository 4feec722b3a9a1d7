"""Image files to arrays. Every decoder releases the GIL."""

import functools
import io
import operator
import os
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.reader.formats.images.crop import RandomCrop
from feedline.reader.formats.images.jpeg import decode_jpeg, read_jpeg_header
from feedline.reader.formats.images.orientation import (
    ORIENTATION_TAG,
    as_stored,
    orientation_in,
    read_orientation,
    turned,
    upright_size,
)
from feedline.reader.formats.optional import require

Pixels = NDArray[np.uint8]

MAX_PIXELS = 1 << 27  # 134 million: 400 MB once decoded

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_PLAIN = ("RGB", "BGR", "L")
_BITS_TAG, _PHOTOMETRIC_TAG, _FORMAT_TAG = 258, 262, 339
_WHITE_IS_ZERO, _SIGNED = 0, 2
_RARE_COMPRESSIONS = ("webp", "tiff_sgilog", "tiff_sgilog24", "tiff_raw_16")
_UNSUPPORTED = re.compile("unsupported|unknown pixel mode|cannot handle|not supported", re.I)


def decode_image(
    path_or_bytes: str | os.PathLike[str] | bytes,
    size: int | tuple[int, int] | None = None,
    *,
    apply_exif: bool = True,
    random_crop: np.random.Generator | None = None,
    scale: tuple[float, float] = (0.08, 1.0),
    ratio: tuple[float, float] = (3 / 4, 4 / 3),
) -> NDArray[np.uint8]:
    """Decode an image to H x W x 3 uint8 RGB, whatever its colour mode, depth or file name.

    `size` is (height, width), or one number for both. The image is turned upright by its EXIF
    orientation unless `apply_exif` is false. With `random_crop`, only a part that is drawn from
    that generator is resized: a share of the area within `scale`, and of a shape within `ratio`.
    """
    shape = None if size is None else _checked_shape(size)
    crop = None if random_crop is None else RandomCrop(random_crop, scale, ratio)
    if isinstance(path_or_bytes, bytes | bytearray | memoryview):
        data = bytes(path_or_bytes)
        name = f"the image of {len(data)} bytes"
    else:
        name = os.fspath(path_or_bytes)
        with open(name, "rb", buffering=0) as file:
            data = file.readall()
    _libraries()
    try:
        image = _decode(data, shape, apply_exif, crop)
    except MemoryError:
        raise
    except Exception as error:  # a damaged header can make Pillow raise nearly anything
        if _UNSUPPORTED.search(str(error)):
            raise ValueError(
                f"Cannot decode {name}, an unsupported variant of its format: {error}.\n"
                "  Fix: convert it, for example to PNG."
            ) from None
        raise ValueError(
            f"Cannot decode {name}: {error}.\n"
            "  Fix: repair or remove it, or pass over bad samples with ignore_errors()."
        ) from None
    image = image if shape is None else _resize(image, shape)
    return np.ascontiguousarray(image)


@functools.cache
def _libraries() -> tuple[Any, Any, Any]:
    return require("cv2", "images"), require("PIL.Image", "images"), require("simplejpeg", "images")


def _checked_shape(size: Any) -> tuple[int, int]:
    try:
        height, width = map(operator.index, size if np.iterable(size) else (size, size))
    except (TypeError, ValueError):
        raise TypeError(f"size must be (height, width) or one integer, not {size!r}.") from None
    if min(height, width) < 1 or height * width > MAX_PIXELS:
        raise ValueError(f"size must be positive and within {MAX_PIXELS} pixels, not {size!r}.")
    return height, width


def _decode(
    data: bytes, shape: tuple[int, int] | None, apply_exif: bool, crop: RandomCrop | None
) -> Pixels:
    _, pillow, simplejpeg = _libraries()
    if jpeg_header := read_jpeg_header(data):
        size, exif = jpeg_header
        _check_pixels(*size)
        orientation = orientation_in(exif, pillow) if apply_exif else None
        box = crop and crop.draw(*upright_size(size, orientation))
        scale = _reduction(box[2:] if box else size, shape, may_be_on_side=bool(exif) and not box)
        if (image := decode_jpeg(simplejpeg, data, size, scale)) is not None:
            image = turned(image, orientation)
            return box.of(image, scale) if box else image
    header = _read_header(data, pillow)
    orientation = read_orientation(data, header, pillow) if apply_exif else None
    image = _with_opencv(data) if _suits_opencv(header) else None
    image = turned(_with_pillow(data, header) if image is None else image, orientation)
    return crop.draw(*image.shape[:2]).of(image) if crop else image


def _check_pixels(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise ValueError(f"{width} x {height} is over the {MAX_PIXELS} pixel limit")


def _read_header(data: bytes, pillow: Any) -> Any:
    try:
        header = pillow.open(io.BytesIO(data), formats=_FORMATS)
    except pillow.UnidentifiedImageError:
        raise _why_unidentified(data, pillow) from None
    _check_pixels(header.height, header.width)
    return header


def _why_unidentified(data: bytes, pillow: Any) -> ValueError:
    """Pillow has one error for a strange format, a strange variant and a damaged header."""
    for name in _FORMATS:
        open_image, recognises = pillow.OPEN[name]
        if data and recognises(data[:16]):
            try:
                open_image(io.BytesIO(data))
            except Exception as error:
                if name == "TIFF" and isinstance(error.__cause__, KeyError):
                    return ValueError(f"its TIFF compression {error} is unsupported")
                return ValueError(f"its {name} header says: {error}")
    found = f"it starts with {data[:12]!r}, like none of {', '.join(_FORMATS)}"
    return ValueError(found if data else "it is empty")


def _reduction(size: tuple[int, int], shape: tuple[int, int] | None, may_be_on_side: bool) -> int:
    """The largest factor, up to 8, at which the image still covers `shape`.

    A JPEG decodes at such a scale directly, for a fraction of the work.
    """
    if shape is None:
        return 1
    if may_be_on_side:
        spare = min(size) // max(shape)
    else:
        spare = min(size[0] // shape[0], size[1] // shape[1])
    return next((scale for scale in (8, 4, 2) if scale <= spare), 1)


def _suits_opencv(header: Any) -> bool:
    """OpenCV is faster, but it blends in the alpha or misreads the depth of other images."""
    if header.format in ("BMP", "PPM"):
        decoder, _, _, layout = header.tile[0]
        return decoder == "raw" and (layout if isinstance(layout, str) else layout[0]) in _PLAIN
    if header.format in ("PNG", "WEBP"):
        return not header.is_animated
    return header.format in ("JPEG", "MPO")


def _with_opencv(data: bytes) -> Pixels | None:
    cv2, *_ = _libraries()
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    image: Pixels | None = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    return image


def _with_pillow(data: bytes, header: Any) -> Pixels:
    _, pillow, _ = _libraries()
    is_tiff = header.format == "TIFF"
    applied = header.getexif().get(ORIENTATION_TAG) if is_tiff else None  # by loading it
    try:
        if header.format == "PNG":  # loading passes over the checksums
            pillow.open(io.BytesIO(data), formats=["PNG"]).verify()
        header.load()
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        compression = header.info["compression"] if is_tiff else None
        if compression in _RARE_COMPRESSIONS:
            raise ValueError(f"its TIFF compression {compression} is unsupported") from None
        raise ValueError(f"its {header.format} data is cut short or damaged ({error})") from None
    return as_stored(_as_rgb(header), applied)


def _as_rgb(image: Any) -> Pixels:
    if image.mode[0] not in "IF":
        image.info.pop("transparency", None)
        return np.array(image if image.mode == "RGB" else image.convert("RGB"))
    # Pillow would clip deep grey at 255.
    values, tags = np.asarray(image), getattr(image, "tag_v2", {})
    bits = tags.get(_BITS_TAG, (16,))[0]
    if image.mode == "F":
        values = np.nan_to_num(values, posinf=0)
        values = np.rint(values * 255) if values.max() <= 1 else values
    elif bits <= 16:
        values = values >> bits - 8
    else:  # hardly any file uses all 32 bits
        values = values if tags.get(_FORMAT_TAG) == (_SIGNED,) else values.view(np.uint32)
        values = values >> next(by for by in (0, 8, 24) if values.max() >> by < 256)
    grey = values.clip(0, 255).astype(np.uint8)
    return np.dstack([255 - grey if tags.get(_PHOTOMETRIC_TAG) == _WHITE_IS_ZERO else grey] * 3)


def _resize(image: NDArray[np.uint8], shape: tuple[int, int]) -> NDArray[np.uint8]:
    """Bilinear. It sees two pixels a side, so much larger images are averaged by area instead."""
    if image.shape[:2] == shape:
        return image
    cv2, *_ = _libraries()
    much_larger = image.shape[0] >= 2 * shape[0] and image.shape[1] >= 2 * shape[1]
    method = cv2.INTER_AREA if much_larger else cv2.INTER_LINEAR
    resized: NDArray[np.uint8] = cv2.resize(image, shape[::-1], interpolation=method)
    return resized
