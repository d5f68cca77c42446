"""V1like against the same steps with one batched FFT, in float32 to favour the peer."""

import time

import numpy as np
import pytest
import skimage
from scipy import fft
from scipy.ndimage import uniform_filter

from v1bench_models.v1like import preprocess, v1like
from v1bench_models.v1like_steps import gabors, separate

IMAGES = np.float32(skimage.data.moon()[:300, :300].reshape(2, 150, 2, 150) / 255)
IMAGES = IMAGES.swapaxes(1, 2).reshape(4, 150, 150)


def normalise(maps):
    s1, s2 = (9 * uniform_filter(m.sum(axis=0), 3, mode="constant") for m in (maps, maps**2))
    mean = s1 / (9 * len(maps))
    d = np.sqrt(np.maximum(s2 - s1 * mean, 0))
    return ((maps - mean) / np.where(d < 1, 1, d + 1e-5))[:, 1:-1, 1:-1]


@pytest.fixture(scope="module")
def batched_fft():
    columns, rows, channel = separate(gabors())
    kernels = [columns[channel == c].T @ rows[channel == c] for c in range(96)]
    spectra = fft.rfft2(np.float32(kernels), (192, 192))
    grid = np.linspace(0, 145, 30).round().astype(int)

    def one(image):
        a1 = normalise(np.float32(preprocess(image))[None])
        a3 = fft.irfft2(fft.rfft2(a1, (192, 192)) * spectra)[:, 21:169, 21:169].clip(0, 1)
        pooled = uniform_filter(normalise(a3), (1, 17, 17), mode="constant")
        return 17**2 * pooled[:, grid][:, :, grid]

    return lambda images: np.stack([one(image) for image in images])


@pytest.mark.benchmark(
    group="v1like, 4 images", timer=time.process_time, warmup=True, warmup_iterations=1
)
@pytest.mark.parametrize("side", ["v1bench", "batched FFT"])
def test_v1like(benchmark, batched_fft, side):
    model = v1like()

    def ours(images):
        return model.features(images, model.layers)["features"]

    timed, other = (ours, batched_fft) if side == "v1bench" else (batched_fft, ours)
    np.testing.assert_allclose(benchmark(timed, IMAGES), other(IMAGES), atol=1e-3)
