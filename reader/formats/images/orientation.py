"""The EXIF orientation of an image, wherever its format keeps it."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.reader.formats.optional import require

ORIENTATION_TAG = 274

_ROWS, _COLUMNS, _BOTH = 0, 1, -1  # OpenCV's codes for what to reverse
# For each orientation: whether to transpose, and what to reverse after that.
_UPRIGHT = {
    2: (False, _COLUMNS),
    3: (False, _BOTH),
    4: (False, _ROWS),
    5: (True, None),
    6: (True, _COLUMNS),
    7: (True, _BOTH),
    8: (True, _ROWS),
}
_OPPOSITE = {6: 8, 8: 6}  # the others undo themselves
_PNG_HEADER_BYTES = 33
_TEXT_CHUNKS = ("Raw profile type exif", "Raw profile type APP1")  # ImageMagick's, in a PNG


def read_orientation(data: bytes, header: Any, pillow: Any) -> Any:
    """None if there is none, or if the EXIF block is damaged: the picture may still be sound."""
    if header.format == "TIFF":
        return header.tag_v2.get(ORIENTATION_TAG)
    try:
        block = _block(header.info)
        if not block and header.format == "PNG":
            block = _block(_late_info(data, pillow))
    except (ValueError, OSError):
        return None
    return orientation_in(block, pillow)


def orientation_in(block: bytes | None, pillow: Any) -> Any:
    if not block:
        return None
    exif = pillow.Exif()
    try:
        exif.load(block)
        return exif.get(ORIENTATION_TAG)
    except Exception:
        return None


def _block(info: dict[str, Any]) -> bytes | None:
    for key in _TEXT_CHUNKS:
        if key in info and "exif" not in info:  # a name, a length, and then hexadecimal digits
            return bytes.fromhex("".join(info[key].split()[2:]))
    return info.get("exif")


def _late_info(data: bytes, pillow: Any) -> Any:
    """A PNG's EXIF may follow its pixels. It is moved ahead, as Pillow would decode them first."""
    chunks, at = [], 8
    while at < len(data):
        kind, end = data[at + 4 : at + 8], at + 12 + int.from_bytes(data[at : at + 4])
        if kind == b"eXIf" or (kind.endswith(b"Xt") and data.startswith(b"Raw profile", at + 8)):
            chunks.append(data[at:end])
        at = len(data) if kind == b"IEND" else end
    if not chunks:
        return {}
    moved = b"".join([data[:_PNG_HEADER_BYTES], *chunks, data[_PNG_HEADER_BYTES:]])
    return pillow.open(io.BytesIO(moved), formats=["PNG"]).info


def upright_size(size: tuple[int, int], orientation: Any) -> tuple[int, int]:
    return size[::-1] if orientation in _UPRIGHT and _UPRIGHT[orientation][0] else size


def turned(image: NDArray[np.uint8], orientation: Any) -> NDArray[np.uint8]:
    """An image that is stored with this orientation, upright."""
    if orientation not in _UPRIGHT:
        return image
    cv2 = require("cv2", "images")  # NumPy moves three-byte pixels many times more slowly
    transposed, flip = _UPRIGHT[orientation]
    image = cv2.transpose(image) if transposed else image
    return image if flip is None else cv2.flip(image, flip)


def as_stored(image: NDArray[np.uint8], orientation: Any) -> NDArray[np.uint8]:
    """Undo `turned`."""
    return turned(image, _OPPOSITE.get(orientation, orientation))
