import io

import numpy as np
import pytest
from PIL import Image

from benchmark_core import InputError
from v1bench_datasets.images import decode, decode_all

RGB = np.random.default_rng(0).integers(0, 256, (6, 9, 3), dtype=np.uint8)
GREY = RGB[..., 0]


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("pixels", "kind"),
    [
        (GREY, "PNG"),
        (RGB, "PNG"),
        (GREY.astype(np.uint16) * 251, "PNG"),
        ((GREY.astype(np.uint16) * 251).astype(">u2"), "TIFF"),
        (GREY.astype(np.int32) * 1000, "TIFF"),
        (GREY.astype(np.float32) / 300, "TIFF"),
    ],
)
def test_pixels_keep_their_depth(pixels, kind):
    decoded = decode(saved(pixels, kind), "x")
    assert decoded.dtype == pixels.dtype.newbyteorder("=")
    assert np.array_equal(decoded, pixels)


def test_a_palette_gives_colours_not_indices():
    image = Image.fromarray(np.array([[0, 1, 2]], np.uint8))
    image.putpalette([200, 0, 0, 0, 100, 0, 9, 9, 9])
    assert decode(saved(image, transparency=2), "x").tolist() == [
        [[200, 0, 0], [0, 100, 0], [128, 128, 128]]
    ]


@pytest.mark.parametrize("channels", [1, 3])
def test_alpha_shows_the_background(channels):
    pixels = np.array([[[200] * channels + [alpha] for alpha in (0, 51, 255)]], np.uint8)
    decoded = decode(saved(pixels), "x", background=0)
    assert np.array_equal(np.atleast_3d(decoded), [[[v] * channels for v in (0, 40, 200)]])


def test_a_cameras_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6  # Orientation: turn clockwise to view.
    assert np.array_equal(decode(saved(RGB, exif=exif), "x"), np.rot90(RGB, -1))


def test_many_images_keep_their_order():
    sources = {f"i{k}": saved(np.full((2, 2), k, np.uint8)) for k in range(100)}
    assert decode_all(sources)[:, 0, 0].tolist() == list(range(100))
    mixed = decode_all({"a": saved(GREY), "b": saved(GREY.astype(np.uint16))})
    assert [image.dtype for image in mixed] == [np.uint8, np.uint16]


@pytest.mark.parametrize("content", [b"", b"not an image", saved(RGB)[:90]])
def test_a_bad_file_is_named(content):
    with pytest.raises(InputError, match=r"cat\.png"):
        decode_all({"good.png": saved(RGB), "cat.png": content})
