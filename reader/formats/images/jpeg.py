"""JPEG decoding that tells lost picture data from harmless flaws.

libjpeg only warns of either, and paints what is missing grey. OpenCV and Pillow do not pass its
warnings on. simplejpeg raises the first, so a flawed file is tidied and tried again.
"""

import re
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

_START, _END = b"\xff\xd8", b"\xff\xd9"
_JFIF, _EXIF, _TABLES, _SCAN = 0xE0, 0xE1, 0xC4, 0xDA
_SEQUENTIAL, _PROGRESSIVE = (0xC0, 0xC1), 0xC2
_HUFFMAN = (*_SEQUENTIAL, _PROGRESSIVE)
_FRAMES = (*_HUFFMAN, 0xC9, 0xCA)  # the last two have arithmetic codes
_LUMA_AC, _END_OF_BLOCK = 0x10, 0
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # one that has a length, or the end
_UNWRITTEN = bytes(256)
_LOST = re.compile("Corrupt JPEG data|Premature end")


def read_jpeg_header(data: bytes) -> tuple[tuple[int, int], bytes] | None:
    """The height and width, and the EXIF block if any. None unless this is a JPEG with a scan."""
    size, exif, at = None, b"", 0
    while data.startswith(_START) and (found := _MARKER.search(data, at)):
        marker, start = found[0][1], found.end() + 2
        at = found.end() + int.from_bytes(data[start - 2 : start])
        if marker == _SCAN:
            return size and (size, exif)
        if marker in _FRAMES:
            size = divmod(int.from_bytes(data[start + 1 : start + 5]), 1 << 16)
        elif marker == _EXIF and not exif and data.startswith(b"Exif\0\0", start):
            exif = data[start:at]
    return None


def decode_jpeg(simplejpeg: Any, data: bytes, size: tuple[int, int], scale: int) -> Any:
    """RGB pixels at 1/`scale` of `size`, or None for a variant that another decoder must try."""
    height, width = size
    # Huffman codes spend a bit or more on each block. Some components have few blocks.
    if height * width > 64 * 4 * 8 * len(data) and any(m in _HUFFMAN for m, _, _ in _parts(data)):
        raise ValueError(f"{len(data)} bytes cannot hold {width} x {height} pixels: it is damaged")
    if _lacks_scans(data):
        raise ValueError("its JPEG data is cut short or damaged (its last scans are missing)")

    def decode(content: bytes, strict: bool = True) -> NDArray[np.uint8]:
        least = {"min_height": -(-height // scale), "min_width": -(-width // scale)}
        image: NDArray[np.uint8] = simplejpeg.decode_jpeg(
            content, strict=strict, **(least if scale > 1 else {})
        )
        return image

    tried, problem = b"", ""
    repairs: tuple[Callable[[bytes], bytes], ...] = (bytes, _tidied, _without_zeros)
    for repair in repairs:
        if (data := repair(data)) != tried:
            try:
                return decode(tried := data)
            except ValueError as error:
                problem = str(error)
    if "extraneous bytes" in problem:  # after a scan that had all its data
        return decode(data, strict=False)
    if _LOST.search(problem):
        raise ValueError(f"its JPEG data is cut short or damaged ({problem})")
    return None


def _parts(data: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each segment's marker and bytes, with the bytes between it and the next."""
    found = _MARKER.search(data)
    while found and found[0] != _END:
        start = found.start()
        end = start + 2 + max(2, int.from_bytes(data[start + 2 : start + 4]))
        found = _MARKER.search(data, end)
        yield data[start + 1], data[start:end], data[end : found.start() if found else None]


def _lacks_scans(data: bytes) -> bool:
    """Whether a progressive JPEG ends before a coefficient's last bit. libjpeg is silent."""
    missing: set[tuple[int, int]] = set()
    for marker, segment, _ in _parts(data):
        if marker == _PROGRESSIVE:
            missing = set(product(segment[10::3], range(64)))
        elif marker in _FRAMES:
            return False
        elif marker == _SCAN and len(segment) >= 10 and not segment[-1] & 0xF:
            missing -= set(product(segment[5:-3:2], range(segment[-3], segment[-2] + 1)))
    return bool(missing)


def _tidied(data: bytes) -> bytes:
    """The same picture, without the flaws outside its scans that libjpeg warns of."""
    kept, sequential = [_START], False
    for marker, segment, following in _parts(data):
        sequential |= marker in _SEQUENTIAL
        if marker == _JFIF and segment[4:9] == b"JFIF\0":
            segment = segment[:9] + b"\1" + segment[10:]  # the major version
        elif marker == _SCAN and sequential:
            segment = segment[:-3] + b"\0\x3f\0"  # all coefficients; some phones write zeros
        kept += [segment, following] if marker == _SCAN else [segment]
    return b"".join([*kept, _END])


def _without_zeros(data: bytes) -> bytes:
    """Zeros decode as picture data. If they are only padding, the scan is whole without them."""
    parts = list(_parts(data))
    last = parts[-1][2] if parts else b""
    kept = last if _zeros_can_be_flat(parts) else last.partition(_UNWRITTEN)[0]
    size = len(kept.rstrip(b"\0")) + 2  # a scan may itself end in a zero or two
    return data[: -len(last) - len(_END)] + last[:size] + _END


def _zeros_can_be_flat(parts: list[tuple[int, bytes, bytes]]) -> bool:
    """Whether zero bits can code a plain background. Otherwise a long run of them is a gap."""
    for marker, segment, _ in parts:
        at = 4  # a table is its number, 16 counts and the symbols, shortest code first
        while marker == _TABLES and at + 17 < len(segment):
            if segment[at] == _LUMA_AC and segment[at + 17] == _END_OF_BLOCK:
                return True
            at += 17 + sum(segment[at + 1 : at + 17])
    return any(marker == _PROGRESSIVE for marker, _, _ in parts)
