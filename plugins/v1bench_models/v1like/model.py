"""V1like (Pinto, Cox and DiCarlo 2008), with its Gabors or with sparse coding's atoms."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import uniform_filter

from benchmark_core import FeatureModel, Input, InputError
from v1bench_models.common.arguments import flag, one_of, whole
from v1bench_models.common.pixel_levels import eight_bit
from v1bench_models.sparse_coding.trained_weights import PATCH, read_dictionary
from v1bench_models.v1like import steps

LUMA = np.array([0.2989, 0.5870, 0.1140])
BLOCK = 10_000  # values in each of the four extra blocks of "plus"
MIN_SIDE, MAX_SIDE = 8, 512


def preprocess(image: np.ndarray) -> np.ndarray:
    """A0: 8 bits, grey, blurred over 3 x 3 and z-scored. (y, x[, rgb]) -> (y, x)"""
    levels = eight_bit(image).astype(np.float64)
    blurred = uniform_filter(levels @ LUMA if image.ndim == 3 else levels, 3, mode="constant")
    return (blurred - blurred.mean()) / (blurred.std() or 1)


def thumbnail(a0: np.ndarray) -> np.ndarray:
    levels = np.floor((a0 - a0.min()) * 255 / (np.ptp(a0) or 1) + 0.5).astype(np.uint8)
    return np.asarray(Image.fromarray(levels).resize((100, 100), Image.Resampling.BILINEAR)).ravel()


class V1Like(FeatureModel):
    """Normalise, filter, clip, normalise, pool. `filters` is (channel, k, k)."""

    batch_size, thread_safe = 16, True

    def __init__(
        self, filters: np.ndarray, size: int, normalize: bool | str, pool: bool, plus: bool = False
    ) -> None:
        size = whole("size", size, MIN_SIDE, MAX_SIDE)
        self.input = Input(size=size, color=None, square=False, interpolation="bicubic")
        one_of("normalize", str(normalize).lower(), ("true", "false", "input", "output"))
        self.normalize_input = str(normalize).lower() in ("true", "input")
        self.normalize_output = str(normalize).lower() in ("true", "output")
        self.radius = 8 if flag("pool", pool) else 0
        self.bank = steps.FilterBank(filters)
        # Counts and grey levels would swamp the rest, so Pinto's classifier z-scored them too.
        self.plus = self.standardize = plus

    def features(self, images: np.ndarray, layers: Sequence[str]) -> Mapping[str, np.ndarray]:
        """(image, channel, 30, 30), or for "plus" the original's flat vector."""
        height, width = images.shape[1:3]
        if min(height, width) < MIN_SIDE:
            raise InputError(
                f"V1like needs {MIN_SIDE} pixels a side, not {height} x {width}: raise `size`."
            )
        restore = self.bank.restore
        a1, a3, a4 = (
            np.empty((height - border, width - border, depth), np.float32)
            for border, depth in ((2, 1), (2, len(restore)), (4, len(restore)))
        )
        if not self.plus:
            # A3 is not needed again, and normalising writes behind where it reads.
            a4 = a3.ravel()[: a4.size].reshape(a4.shape)
        rows = []
        for image in images:
            a0 = preprocess(image)
            _normalise_or_crop(a0[..., None].astype(np.float32), a1, self.normalize_input)
            self.bank(a1[..., 0], a3)
            _normalise_or_crop(a3, a4, self.normalize_output)
            a5 = steps.pool(a4, self.radius)
            row = a5.take(restore, axis=2)
            if self.plus:
                blocks = [self._histogram(a, zones) for a, zones in ((a3, 2), (a4, 1), (a5, 1))]
                row = np.concatenate([row.ravel(), thumbnail(a0), *blocks])
            rows.append(row)
        stacked = np.stack(rows)
        return {"features": stacked if self.plus else stacked.transpose(0, 3, 1, 2)}

    def _histogram(self, maps: np.ndarray, zones: int) -> np.ndarray:
        bins = BLOCK // (maps.shape[2] * zones**2)
        counts = steps.histograms(maps, zones, bins)[self.bank.restore].ravel()
        return np.pad(counts, (0, BLOCK - len(counts)))


def _normalise_or_crop(maps: np.ndarray, out: np.ndarray, normalize: bool) -> None:
    """Both lose the same border, so that switching normalisation off changes nothing else."""
    if normalize:
        steps.normalise(maps, out)
    else:
        out[:] = maps[1:-1, 1:-1]


def v1like(
    variant: str = "simple", size: int = 150, normalize: bool | str = True, pool: bool = True
) -> V1Like:
    """A fixed model of V1: normalise, apply 96 Gabor filters, clip, normalise again and pool.

    `size` is the image's longer side. `normalize` is true, false, or the one normalisation to keep:
    "input" or "output". `pool=False` samples the maps without summing.

    Images, (image, y, x[, rgb]), give (image, 96, 30, 30). `variant="plus"` adds a thumbnail and
    histograms, and gives (image, 126400).
    """
    one_of("variant", variant, ("simple", "plus"))
    return V1Like(steps.gabors(), size, normalize, pool, plus=variant == "plus")


def v1like_lca(
    atoms: int = 256,
    size: int = 150,
    normalize: bool | str = True,
    pool: bool = True,
    weights: str | Path | None = None,
) -> V1Like:
    """`v1like` with sparse coding's `atoms` learned filters in place of its Gabors.

    They act as linear filters: as in the paper, there is no sparse inference. `weights` names a
    retrained file. Images, (image, y, x[, rgb]), give (image, atoms, 30, 30).
    """
    dictionary, _ = read_dictionary(atoms, weights)
    return V1Like(dictionary.reshape(-1, PATCH, PATCH), size, normalize, pool)
