import io

import numpy as np
import pytest
from numpy.random import default_rng
from PIL import Image

from feedline import decode_image
from feedline.reader.formats.images.crop import RandomCrop

DEFAULTS = (0.08, 1.0), (3 / 4, 4 / 3)


def gradient(height, width, format, orientation=1):
    """Red grows downwards and green to the right, so a pixel says where it came from."""
    rows, columns = np.mgrid[0 : 255 : height * 1j, 0 : 255 : width * 1j]
    exif, file = Image.Exif(), io.BytesIO()
    exif[274] = orientation
    pixels = np.dstack([rows, columns, rows * 0]).astype(np.uint8)
    Image.fromarray(pixels).save(file, format, exif=exif, quality=95)
    return file.getvalue()


@pytest.mark.parametrize(("format", "orientation"), [("PNG", 1), ("JPEG", 1), ("JPEG", 6)])
def test_the_fused_crop_is_the_crop_of_the_whole_upright_image(format, orientation):
    data = gradient(603, 405, format, orientation)
    whole = decode_image(data)
    for seed in range(12):
        part = RandomCrop(default_rng(seed), *DEFAULTS).draw(*whole.shape[:2]).of(whole)
        assert np.array_equal(decode_image(data, random_crop=default_rng(seed)), part)
        expected = np.asarray(Image.fromarray(part).resize((40, 30), Image.BILINEAR), int)
        fused = decode_image(data, (30, 40), random_crop=default_rng(seed))
        assert fused.flags.c_contiguous
        assert np.abs(fused - expected).max() <= 10


def test_boxes_cover_the_allowed_range_and_fall_back_to_the_centre():
    crop = RandomCrop(default_rng(0), *DEFAULTS)
    top, left, height, width = np.array([crop.draw(400, 400) for _ in range(2000)]).T
    assert (top.min(), left.min(), (top + height).max(), (left + width).max()) == (0, 0, 400, 400)
    assert np.ptp(height * width / 400**2) == pytest.approx(0.92, abs=0.02)
    assert [min(width / height), max(width / height)] == pytest.approx(DEFAULTS[1], abs=0.02)
    assert crop.draw(3, 1000) == (0, 498, 3, 4)


@pytest.mark.parametrize("options", [{"scale": (0.5, 2)}, {"ratio": (2, 1)}, {"random_crop": 0}])
def test_bad_options_are_named(options):
    with pytest.raises((TypeError, ValueError), match=f"{next(iter(options))} must be"):
        decode_image(b"", 8, **{"random_crop": default_rng(0), **options})
