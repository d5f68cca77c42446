"""Crops of photographs that scikit-image ships. Its others train the models' dictionaries."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmark_core import Unavailable
from v1bench_datasets.images import decode

NAMES = ("camera", "chelsea", "coffee", "coins", "gravel", "brick")
MIN_CONTRAST = 10  # The SD, in grey levels, below which a crop is blank sky or table.


def photographs(shrink: int = 1) -> list[np.ndarray]:
    """Each photograph as (y, x) uint8 grey, averaged over `shrink` x `shrink` blocks."""
    package = find_spec("skimage")
    if package is None or package.origin is None:
        raise Unavailable("The simulated datasets need photographs: pip install scikit-image")
    greys = []
    for name in NAMES:
        photo = decode(Path(package.origin).with_name("data") / f"{name}.png", f"{name}.png")
        grey = photo.astype(np.int32)
        if grey.ndim == 3:
            grey = (299 * grey[..., 0] + 587 * grey[..., 1] + 114 * grey[..., 2]) // 1000
        height, width = (side - side % shrink for side in grey.shape)
        blocks = [grey[y:height:shrink, x:width:shrink] for y, x in np.ndindex(shrink, shrink)]
        greys.append((np.sum(blocks, axis=0) // len(blocks)).astype(np.uint8))
    return greys


def crops(photos: list[np.ndarray], side: int, step: int) -> tuple[np.ndarray, np.ndarray]:
    """The crops at every `step` pixels that aren't blank, and where they lie.

    Returns (crop, side, side) uint8, and (crop, 3) rows of photograph, top and left.
    """
    images, places = [], []
    for index, photo in enumerate(photos):
        windows = sliding_window_view(photo, (side, side))[::step, ::step]
        total = windows.sum(axis=(2, 3), dtype=np.int64)
        squares = np.square(windows, dtype=np.uint16).sum(axis=(2, 3), dtype=np.int64)
        rows, columns = np.nonzero(side**2 * squares - total**2 >= (MIN_CONTRAST * side**2) ** 2)
        images.append(windows[rows, columns])
        places.append(np.stack([np.full_like(rows, index), rows * step, columns * step], axis=1))
    return np.concatenate(images), np.concatenate(places)
