import io
import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from feedline import Pipeline, decode_image
from feedline.reader.formats.optional import require
from tests.mutations import mutations


def picture(height=48, width=64):
    rows, columns = np.mgrid[0 : 255 : height * 1j, 0 : 255 : width * 1j]
    return Image.fromarray(np.stack([rows, columns, np.full_like(rows, 40)], -1).astype("uint8"))


def encode(image, format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def assert_looks_like(decoded, image):
    expected = np.asarray(image.convert("RGB"))
    assert (decoded.shape, decoded.dtype) == (expected.shape, "uint8")
    assert np.abs(decoded.astype(int) - expected).mean() < 4


@pytest.mark.parametrize(
    "kind", ["RGB JPEG", "CMYK JPEG", "L JPEG", "P PNG", "RGBA PNG", "LA PNG", "1 BMP", "P GIF"]
)
def test_any_mode_and_format_gives_rgb_whatever_its_name(tmp_path, kind):
    mode, format = kind.split()
    image = picture().convert(mode)
    (path := tmp_path / "фото.jpg").write_bytes(encode(image, format))
    assert_looks_like(decode_image(path), image)


def test_sixteen_bits_are_scaled():
    deep = Image.fromarray(np.array([[0, 0x8080, 0xFFFF]], "uint16"))
    assert decode_image(encode(deep, "PNG"))[0, :, 0].tolist() == [0, 128, 255]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_one_exif_rule_for_every_format(format, orientation):
    stored = picture()
    stored.getexif()[274] = orientation
    data = encode(stored, format, exif=stored.getexif())
    upright = ImageOps.exif_transpose(stored)
    assert_looks_like(decode_image(data), upright)
    assert_looks_like(decode_image(data, apply_exif=False), picture())
    assert_looks_like(decode_image(data, (20, 24)), upright.resize((24, 20)))


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("size", [(30, 20), (100, 150), (400, 400), (500, 20)])
def test_size_is_height_then_width(format, size):
    image = picture(375, 500)
    assert_looks_like(decode_image(encode(image, format), size), image.resize(size[::-1]))


def test_a_bad_size_is_named():
    with pytest.raises(ValueError, match="size must be positive"):
        decode_image(b"", 0)
    with pytest.raises(TypeError, match="height, width"):
        decode_image(b"", (3, 4, 5))


JPEG = encode(picture(200, 200))
CORRUPT = {"empty": b"", "cut short": JPEG[: len(JPEG) // 2], "like none of": b"<html>404</html>"}


@pytest.mark.parametrize("reason", CORRUPT)
def test_a_corrupt_file_is_named_or_skipped(tmp_path, reason):
    for name, content in {"a/1.jpg": JPEG, "b/bad.jpg": CORRUPT[reason], "c/3.jpg": JPEG}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(content)
    images = Pipeline.from_image_folder(tmp_path).map(lambda p, y: (decode_image(p, 8), y), 2)
    with pytest.raises(ValueError, match=f"bad.jpg: .*{reason}"):
        list(images)
    [(pixels, labels)] = images.ignore_errors().batch(2)
    assert (pixels.shape, labels.tolist()) == ((2, 8, 8, 3), [0, 2])


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_000, 1_000_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    data = bytearray(encode(picture(), "PNG"))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(ValueError, match="limit"):
        decode_image(data)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP"])
def test_mutations_give_an_error_or_an_image(format):
    for content in mutations(encode(picture(8, 8), format), 200):
        try:
            assert decode_image(content, 4).shape == (4, 4, 3)
        except ValueError as error:
            assert "Cannot decode" in str(error)


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(ImportError, match=r"feedline\[images\]"):
        require("cv2", "images")
