"""Decoding image files. Resampling and the mapping to [0, 1] are the harness's job."""

import io
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from benchmark_core import InputError, side_by_side
from benchmark_core.limits import MAX_IMAGE_PIXELS, refuse_past
from v1bench_datasets.readers.base import reading

BATCH = 32  # A task for each image would cost as much as decoding a small one.
TIFF_HEADERS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # in each byte order, and as BigTIFF
PNG_BIT_DEPTH = 24  # its byte in the file


def _pixels(image: Image.Image, background: float) -> np.ndarray:
    # Pillow's conversions clip the deep modes to 8 bits, so these are never converted.
    if image.mode.startswith("I;16"):
        return np.asarray(image).astype(np.uint16, copy=False)
    if image.mode in ("I", "F"):
        return np.asarray(image)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        canvas = Image.new("RGBA", image.size, (round(255 * background),) * 3 + (255,))
        image = Image.alpha_composite(canvas, image.convert("RGBA"))
    return np.asarray(image if image.mode == mode else image.convert(mode))


def white_of(dtype: np.dtype) -> float:
    return np.iinfo(dtype).max if dtype.kind in "iu" else 1


def _flattened(pixels: np.ndarray, background: float) -> np.ndarray:
    """(y, x[, rgb]) from (y, x, channel), where a second or fourth channel is alpha."""
    if pixels.shape[-1] in (2, 4):
        white, whole = white_of(pixels.dtype), pixels.dtype.kind != "f"
        opacity = pixels[..., -1:] / white
        mixed = pixels[..., :-1] * opacity + background * white * (1 - opacity)
        pixels = (np.rint(mixed) if whole else mixed).astype(pixels.dtype)
    return np.ascontiguousarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def _only_one(count: int, name: str) -> None:
    if count > 1:
        raise InputError(
            f"{name} holds {count} pages or frames. Save each as its own file, or give one TIFF "
            'stack as `images`, with axes = ["stimulus", "y", "x"].'
        )


def _tiff(content: bytes, name: str) -> np.ndarray:
    from v1bench_datasets.readers.tiff import read_tiff

    parts = read_tiff(io.BytesIO(content), name)
    _only_one(sum(math.prod(part.shape[:-3]) for part in parts), name)
    return parts[0]


def decode(source: Path | bytes, name: str, background: float = 0.5) -> np.ndarray:
    """(y, x[, rgb]) as a viewer shows it: upright, with transparent parts on `background`.

    The dtype is the file's, and uint8 for 8 bits or fewer.
    """
    with reading(name, "an image", "Replace it, or save it as PNG."):
        content = source if isinstance(source, bytes) else source.read_bytes()
        if content.startswith(TIFF_HEADERS):
            return _flattened(_tiff(content, name), background)
        try:
            image = Image.open(io.BytesIO(content))
        except UnidentifiedImageError:
            raise ValueError("Pillow doesn't know its format") from None
        refuse_past(f"Pixels in {name}", image.width * image.height, MAX_IMAGE_PIXELS, "Shrink it.")
        if image.format != "MPO":  # a camera's JPEG, whose other frames are previews
            _only_one(getattr(image, "n_frames", 1), name)
        # Pillow keeps only the upper 8 bits of a deep colour image.
        if image.mode.startswith("RGB"):
            if image.format == "PNG" and content[PNG_BIT_DEPTH] == 16:
                from imagecodecs import png_decode

                return _flattened(png_decode(content), background)
            if image.format == "PPM" and _ppm_white(image) > 255:
                raise InputError(f"{name} has over 8 bits a colour. Save it as PNG or TIFF.")
        ImageOps.exif_transpose(image, in_place=True)
        return _pixels(image, background)


def _ppm_white(image: Any) -> int:
    settings = image.tile[0][3]  # the decoder's: a mode, and the maximum unless it is 255
    return settings[1] if len(settings) == 2 else 255


def in_threads(read: Callable[[Any], np.ndarray], keys: Sequence[Any]) -> list[np.ndarray]:
    def batch(start: int) -> list[np.ndarray]:
        return [read(key) for key in keys[start : start + BATCH]]

    return [image for done in side_by_side(batch, range(0, len(keys), BATCH), 8) for image in done]


def stacked(images: list[np.ndarray]) -> np.ndarray | list[np.ndarray]:
    """One array, or the list if the images differ in shape or dtype."""
    return np.stack(images) if len({(i.shape, i.dtype) for i in images}) == 1 else images


def decode_all(
    sources: Mapping[str, Path | bytes], background: float = 0.5
) -> np.ndarray | list[np.ndarray]:
    """The named images, in order."""
    return stacked(in_threads(lambda name: decode(sources[name], name, background), list(sources)))
