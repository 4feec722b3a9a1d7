"""`paddle.dataset.image`: images as OpenCV has them, H x W x BGR. Decoding and resizing need it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline.unsupported import unsupported_names

__all__ = [
    "center_crop",
    "left_right_flip",
    "load_and_transform",
    "load_image",
    "load_image_bytes",
    "random_crop",
    "resize_short",
    "simple_transform",
    "to_chw",
]

Image = NDArray[Any]


def load_image_bytes(bytes: bytes, is_color: bool = True) -> Image:
    return _decode(bytes, is_color, "The content given")


def load_image(file: str | os.PathLike[str], is_color: bool = True) -> Image:
    return _decode(Path(file).read_bytes(), is_color, os.fspath(file))


def resize_short(im: Image, size: int) -> Image:
    """Scale the shorter side to `size`."""
    cv2, (height, width) = _opencv(), im.shape[:2]
    short = min(height, width)
    sizes = size * width // short, size * height // short
    resized: Image = cv2.resize(im, sizes, interpolation=cv2.INTER_CUBIC)
    return resized


def to_chw(im: Image, order: Sequence[int] = (2, 0, 1)) -> Image:
    return im.transpose(order)


def center_crop(im: Image, size: int, is_color: bool = True) -> Image:
    top, left = (spare // 2 for spare in _spare(im, size))
    return im[top : top + size, left : left + size]


def random_crop(im: Image, size: int, is_color: bool = True) -> Image:
    top, left = (np.random.randint(spare + 1) for spare in _spare(im, size))
    return im[top : top + size, left : left + size]


def left_right_flip(im: Image, is_color: bool = True) -> Image:
    return im[:, ::-1]


def simple_transform(
    im: Image,
    resize_size: int,
    crop_size: int,
    is_train: bool,
    is_color: bool = True,
    mean: ArrayLike | None = None,
) -> Image:
    """Resize, crop and in training flip at random. Gives float32 C x H x W, less `mean`."""
    im = (random_crop if is_train else center_crop)(resize_short(im, resize_size), crop_size)
    if is_train and np.random.randint(2) == 0:
        im = left_right_flip(im)
    im = (to_chw(im) if im.ndim == 3 else im).astype(np.float32)
    if mean is not None:
        mean = np.asarray(mean, np.float32)
        im -= mean[:, None, None] if mean.ndim == 1 and is_color else mean
    return im


def load_and_transform(
    filename: str | os.PathLike[str],
    resize_size: int,
    crop_size: int,
    is_train: bool,
    is_color: bool = True,
    mean: ArrayLike | None = None,
) -> Image:
    im = load_image(filename, is_color)
    return simple_transform(im, resize_size, crop_size, is_train, is_color, mean)


def _spare(im: Image, size: int) -> tuple[int, int]:
    height, width = im.shape[:2]
    if size > min(height, width):
        raise ValueError(f"Cannot crop {size} x {size} from {height} x {width}. Resize it first.")
    return height - size, width - size


def _decode(content: bytes, is_color: bool, origin: str) -> Image:
    encoded = np.frombuffer(content, np.uint8)
    image: Image | None = _opencv().imdecode(encoded, int(is_color)) if encoded.size else None
    if image is None:
        raise ValueError(f"{origin} is not an image that OpenCV can read. Replace or remove it.")
    return image


def _opencv() -> Any:
    try:
        import cv2
    except ImportError as error:
        error.add_note("paddle.dataset.image needs OpenCV: pip install 'feedline[images]'")
        raise
    return cv2


__getattr__ = unsupported_names(__name__)
