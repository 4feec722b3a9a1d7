"""Sound images of every variant decode, and damaged ones do not."""

import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

from feedline import decode_image
from tests.mutations import allocating_under
from tests.reader.formats.test_images import encode

NOISE = np.random.default_rng(0).integers(0, 256, (64, 96, 4), "uint8")
COLOURS = Image.fromarray(NOISE[..., :3])


def pillows(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGBA"))[..., :3]


def exif(orientation):
    block = Image.Exif()
    block[274] = orientation
    return block.tobytes()


def webp_with_marker(block):
    plain = encode(COLOURS, "WEBP", lossless=True, exif=block)
    body = plain[8 : plain.rindex(b"EXIF")] + b"EXIF" + struct.pack("<I", len(block)) + block
    return b"RIFF" + struct.pack("<I", len(body)) + body


def png_with_text(block, name="exif"):
    text = PngImagePlugin.PngInfo()
    text.add_text(f"Raw profile type {name}", f"\n{name}\n{len(block):8}\n{block.hex()}\n", True)
    return encode(COLOURS, "PNG", pnginfo=text)


def after_the_pixels(png):
    pixels = png.index(b"IDAT") - 4
    return png[:33] + png[pixels:-12] + png[33:pixels] + png[-12:]


@pytest.mark.parametrize("orientation", [3, 6])
@pytest.mark.parametrize(
    "store",
    [
        webp_with_marker,
        png_with_text,
        lambda block: png_with_text(block, "APP1"),
        lambda block: after_the_pixels(png_with_text(block)),
        lambda block: after_the_pixels(encode(COLOURS, "PNG", exif=block)),
    ],
)
def test_exif_is_found_wherever_it_is_stored(store, orientation):
    data, stored = store(exif(orientation)), COLOURS.copy()
    stored.getexif()[274] = orientation
    np.testing.assert_array_equal(decode_image(data), ImageOps.exif_transpose(stored))
    np.testing.assert_array_equal(decode_image(data, apply_exif=False), COLOURS)


def test_a_damaged_exif_block_costs_only_the_orientation():
    data = encode(COLOURS, "PNG", exif=b"Exif\0\0not a directory")
    np.testing.assert_array_equal(decode_image(data), COLOURS)


TWO_FRAMES = {"save_all": True, "append_images": [Image.new("RGBA", COLOURS.size)]}


@pytest.mark.parametrize(
    ("mode", "format", "options"),
    [
        *[(mode, "TIFF", {}) for mode in ("RGBA", "LA", "PA", "P", "1", "CMYK", "YCbCr")],
        *[(mode, "BMP", {}) for mode in ("RGBA", "RGB", "L", "P")],
        *[(mode, "PPM", {}) for mode in ("RGB", "L", "1")],
        *[("RGB", "TIFF", {"compression": kind}) for kind in ("lzma", "zstd", "tiff_lzw", "jpeg")],
        ("RGBA", "PNG", {}),
        ("RGBA", "PNG", TWO_FRAMES),
        ("P", "PNG", {"transparency": 3}),
        ("P", "GIF", {"transparency": 3}),
        ("RGBA", "WEBP", {"lossless": True}),
        ("RGBA", "WEBP", {"lossless": True, **TWO_FRAMES}),
    ],
)
def test_the_colours_are_pillows_with_alpha_dropped(mode, format, options):
    image = Image.fromarray(NOISE) if "A" in mode else COLOURS
    try:
        wanted = pillows(data := encode(image.convert(mode), format, **options))
    except OSError:
        pytest.skip("this release of Pillow cannot write and read such a file")
    decoded = decode_image(data)
    np.testing.assert_array_equal(decoded, wanted, strict=True)
    assert decoded.flags.writeable and decoded.flags.c_contiguous


def tiff(content, bits, samples=1, photometric=1, sample_format=1, compression=1):
    """One row of pixels."""
    tags = {256: 8 * len(content) // bits // samples, 257: 1, 258: bits, 259: compression}
    tags |= {262: photometric, 273: 8, 277: samples, 279: len(content), 339: sample_format}
    entries = b"".join(struct.pack("<HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(content)) + content + directory


def little(dtype, *values):
    return np.array(values, f"<{dtype}").tobytes()


DEPTHS = {
    "2 bits": (tiff(b"\x1b", 2), [0, 85, 170, 255]),
    "4 bits": (tiff(b"\x3f", 4), [51, 255]),
    "12 bits": (tiff(b"\x80\x0f\xff", 12), [128, 255]),
    "16 bits": (tiff(little("u2", 0x8000, 0xFFFF), 16), [128, 255]),
    "16 bits, white at 0": (tiff(little("u2", 0, 0xFFFF), 16, photometric=0), [255, 0]),
    "32 bits": (tiff(little("u4", 1 << 31, 2**32 - 1), 32), [128, 255]),
    "32 bits that hold 16": (tiff(little("i4", -5, 0x8000), 32, sample_format=2), [0, 128]),
    "32 bits that hold 8": (tiff(little("i4", 7, 200), 32, sample_format=2), [7, 200]),
    "floats to 1": (tiff(little("f4", 0.2, 1, np.nan), 32, sample_format=3), [51, 255, 0]),
    "floats to 255": (tiff(little("f4", 7, 300), 32, sample_format=3), [7, 255]),
    "16-bit CMYK": (tiff(little("u2", 0, 0, 0, 0, 0, 0, 0, 0xFFFF), 16, 4, 5), [255, 0]),
    "PGM to 15": (b"P5 2 1 15 \x03\x0f", [51, 255]),
    "PGM to 1023": (b"P5 2 1 1023 \x02\x00\x03\xff", [128, 255]),
}


@pytest.mark.parametrize("depth", DEPTHS)
def test_every_depth_is_scaled_to_eight_bits(depth):
    data, greys = DEPTHS[depth]
    assert decode_image(data).tolist() == [[[grey] * 3 for grey in greys]]


@pytest.mark.parametrize(
    "data",
    [
        tiff(bytes(16), 64, sample_format=3),
        tiff(bytes(8), 8, compression=34712),
        encode(COLOURS).replace(b"\xff\xc0\x00\x11\x08", b"\xff\xc1\x00\x11\x0c"),
    ],
    ids=["float64 TIFF", "JPEG 2000 in TIFF", "12-bit JPEG"],
)
def test_an_unsupported_variant_is_not_called_damaged(data):
    with pytest.raises(ValueError, match=r"unsupported variant.*\n.*convert it") as caught:
        decode_image(data)
    assert "damaged" not in str(caught.value)


JPEGS = {
    "baseline": encode(COLOURS),
    "progressive": encode(COLOURS, progressive=True),
    "restarts": encode(COLOURS, restart_marker_rows=1, optimize=True),
    "grey": encode(COLOURS.convert("L")),
    "CMYK": encode(COLOURS.convert("CMYK")),
}
END = b"\xff\xd9"
DAMAGE = {
    "cut": lambda data, at: data[:at],
    "zeros": lambda data, at: data[:at].ljust(len(data), b"\0"),
    "end marker": lambda data, at: data[:at] + END,
    "zeros and end marker": lambda data, at: data[:at].ljust(len(data), b"\0") + END,
    "many zeros and end marker": lambda data, at: data[:at] + bytes(50_000) + END,
}
FLAWS = {
    "stray bytes": lambda data: data.replace(b"\xff\xdb", b"\0\1\2\xff\xdb", 1),
    "stray bytes before the scan": lambda data: data.replace(b"\xff\xda", b"abc\xff\xda", 1),
    "stray bytes before the end": lambda data: data[:-2] + b"left over by a webcam" + END,
    "padding before the end": lambda data: data[:-2] + bytes(1000) + END,
    "a trailer": lambda data: data + b"\xff\xda more" + bytes(1000),
    "no end marker": lambda data: data[:-2],
    "JFIF 2": lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\2"),
    "no coefficient range": lambda data: data.replace(b"\x11\0\x3f\0", b"\x11\0\0\0", 1),
}


@pytest.mark.parametrize("kind", JPEGS)
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_jpeg_that_lacks_picture_data_is_refused(tmp_path, kind, damage):
    for whole in JPEGS[kind], FLAWS["stray bytes"](JPEGS[kind]):
        for share, size in (0.5, None), (0.7, 8), (0.97, None):
            (path := tmp_path / "a.jpg").write_bytes(DAMAGE[damage](whole, int(share * len(whole))))
            with pytest.raises(ValueError, match=r"a\.jpg: .*cut short or damaged"):
                decode_image(path, size)


@pytest.mark.parametrize("kind", JPEGS)
@pytest.mark.parametrize("flaw", FLAWS)
def test_a_jpeg_with_a_harmless_flaw_decodes(kind, flaw):
    whole = JPEGS[kind]
    np.testing.assert_array_equal(decode_image(FLAWS[flaw](whole)), decode_image(whole))
    np.testing.assert_allclose(decode_image(whole), pillows(whole), atol=1)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_blank_jpeg_is_sound_though_it_is_small_and_mostly_zeros(progressive):
    data = encode(Image.new("L", (1024, 1024), 128), optimize=True, progressive=progressive)
    for content in data, FLAWS["stray bytes"](data), FLAWS["stray bytes before the end"](data):
        assert (decode_image(content) == 128).all()


def test_a_gap_of_zeros_inside_a_jpeg_is_refused():
    whole = JPEGS["baseline"]
    for size in 300, 1000, 20_000:
        with pytest.raises(ValueError, match="damaged"):
            decode_image(whole[:2000] + bytes(size) + whole[2500:])


@pytest.mark.parametrize("side", [200, 9000])
def test_a_jpeg_cannot_claim_more_pixels_than_it_holds(side):
    data = JPEGS["baseline"].replace(struct.pack(">HH", 64, 96), struct.pack(">HH", side, side), 1)
    decode_image(JPEGS["baseline"])  # the imports are not to be counted
    with allocating_under(1 << 20), pytest.raises(ValueError, match="damaged"):
        decode_image(data)


@pytest.mark.parametrize("format", ["PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP"])
def test_half_a_file_of_any_format_is_refused(format):
    data = encode(COLOURS, format)
    with pytest.raises(ValueError, match="Cannot decode") as caught:
        decode_image(data[: len(data) // 2])
    assert "unsupported" not in str(caught.value)


@pytest.mark.parametrize("ending", [b"", END])
def test_a_progressive_jpeg_needs_all_its_scans(ending):
    first, *scans = JPEGS["progressive"].split(b"\xff\xda")
    assert len(scans) == 10
    for kept in range(1, len(scans)):
        with pytest.raises(ValueError, match="cut short"):
            decode_image(b"\xff\xda".join([first, *scans[:kept]]) + ending)
