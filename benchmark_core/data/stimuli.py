"""The one stimulus pipeline: from stored pixels to what a model asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby

import numpy as np
from PIL import Image

from benchmark_core.data.view import WHOLE, View
from benchmark_core.errors import InputError
from benchmark_core.fingerprint import digest
from benchmark_core.plugin_api.models import Input

LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601
BLOCK = 16  # pixels that are resampled by one product


@dataclass(frozen=True)
class Stimuli:
    """A dataset's images in the order of their ids. Row i is `images[order[i]]`.

    `ranges` gives black and white for each stored dtype; `shape` is the largest (y, x). Models
    are shown only the `view`, enlarged to the size at which they would have seen the whole.
    """

    images: np.ndarray | Sequence[np.ndarray]
    order: np.ndarray
    ids: np.ndarray
    digests: np.ndarray
    ranges: dict[str, tuple[float, float]]
    shape: tuple[int, int]
    color: bool
    degrees: float | None
    background: float
    view: View = WHOLE

    def __len__(self) -> int:
        return len(self.order)

    def through(self, view: View) -> "Stimuli":
        return replace(self, view=view)

    def batch(self, rows: np.ndarray, input: Input) -> np.ndarray:
        """The stimuli in `rows`, as a model with this `input` sees them."""
        color = self.color if input.color is None else input.color
        zoom = 1.0
        if self.degrees and input.degrees:
            zoom = self.degrees * self.view.size / input.degrees
        elif self.view != WHOLE and not input.square:
            # The canvas has the frame's shape, and must hold all that the view has of the image.
            zoom = max(min(self.shape) / max(self.shape), self.view.size)
        stored = map(self.stored, rows)
        parts = []
        for (_, dtype), alike in groupby(stored, key=lambda image: (image.shape, image.dtype)):
            black, white = self.ranges[dtype.name]
            images, padding = np.stack(list(alike)), None
            if self.view != WHOLE:
                images, padding = self.view.cut(images, self.shape)
            images = images.astype(np.float32 if dtype.itemsize <= 4 else np.float64, copy=False)
            images -= black
            images /= white - black
            if padding:
                images = np.pad(images, padding, constant_values=self.background)
            parts.append(_present(images, input, color, self.shape, zoom, self.background))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def stored(self, row: int) -> np.ndarray:
        image = np.asarray(self.images[int(self.order[row])])
        # Images that decode on access could differ from those that the cache's key covers.
        if not isinstance(self.images, np.ndarray | list) and digest(image) != self.digests[row]:
            raise InputError(f"Image {str(self.ids[row])!r} changed during the run. Run again.")
        return image


def present(images: np.ndarray, input: Input, background: float = 0.5) -> np.ndarray:
    """Images in [0, 1], (image, y, x[, rgb]), as a model with this `input` would be given them."""
    color = images.ndim == 4 if input.color is None else input.color
    return _present(images, input, color, images.shape[1:3], 1.0, background)


def _present(
    images: np.ndarray,
    input: Input,
    color: bool,
    frame: tuple[int, ...],
    zoom: float,
    background: float,
) -> np.ndarray:
    """Fit each image in the frame, scale it by `zoom`, and centre it on the model's canvas."""
    planes = _planes(images.astype(np.float32, copy=False), color, background)
    size = input.size or max(frame)
    canvas = (size, size) if input.square else [max(1, round(size * n / max(frame))) for n in frame]
    scale = zoom * size / max(planes.shape[2:])
    height, width = planes.shape[2:]
    down, down_at = _resampler(height, scale, canvas[0], input.interpolation)
    across, across_at = _resampler(width, scale, canvas[1], input.interpolation)
    if down:
        resized = np.empty((*planes.shape[:2], down[-1][0].stop, width), np.float32)
        for new, old, matrix in down:
            np.matmul(matrix, planes[:, :, old], out=resized[:, :, new])
        planes = resized
    if across:
        lines = planes.reshape(-1, width)
        resized = np.empty((len(lines), across[-1][0].stop), np.float32)
        for new, old, matrix in across:
            np.matmul(lines[:, old], matrix.T, out=resized[:, new])
        planes = resized.reshape(*planes.shape[:3], -1)
    planes = np.clip(planes, 0, 1)

    covered = planes.shape[2:] == tuple(canvas)
    shape = (len(planes), *canvas, 3 if color else 1)
    out = np.empty(shape, np.float32) if covered else np.full(shape, background, np.float32)
    for channel in range(shape[-1]):
        out[:, down_at, across_at, channel] = planes[:, min(channel, planes.shape[1] - 1)]
    return out if color else out[..., 0]


def _planes(images: np.ndarray, color: bool, background: float) -> np.ndarray:
    """(image, 1 or 3, y, x), with any alpha laid over the background."""
    if images.ndim == 3:
        return images[:, None]
    if images.shape[-1] in (2, 4):
        alpha = images[..., -1:]
        images = images[..., :-1] * alpha + np.float32(background) * (1 - alpha)
    if images.shape[-1] == 3 and not color:
        return (images.reshape(-1, 3) @ LUMA).reshape(len(images), 1, *images.shape[1:3])
    return np.ascontiguousarray(images.transpose(0, 3, 1, 2))


@lru_cache(maxsize=64)
def _resampler(
    length: int, scale: float, canvas: int, interpolation: str
) -> tuple[list[tuple[slice, slice, np.ndarray]], slice]:
    """The matrix that resamples one axis, and where the result lands on the canvas.

    It is Pillow's antialiased filter, read off by resizing an identity matrix. Being mostly zeros,
    it is given as blocks, each with its new and its old pixels. No change has no blocks.
    """
    scaled = max(1, round(length * scale))
    kept = min(scaled, canvas)
    where = slice((canvas - kept) // 2, (canvas - kept) // 2 + kept)
    if scaled == kept == length:
        return [], where
    first = (scaled - kept) // 2
    box = (0, first * length / scaled, length, (first + kept) * length / scaled)
    identity = Image.fromarray(np.eye(length, dtype=np.float32))
    matrix = np.array(identity.resize((length, kept), Image.Resampling[interpolation.upper()], box))
    blocks = []
    for new in (slice(k, min(k + BLOCK, kept)) for k in range(0, kept, BLOCK)):
        used = np.flatnonzero(matrix[new].any(axis=0))
        old = slice(used[0], used[-1] + 1)
        blocks.append((new, old, matrix[new, old].copy()))
    return blocks, where
