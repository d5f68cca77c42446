import numpy as np
import pytest
from scipy import stats

from benchmark_core import InputError
from v1bench_models.controls import Noise, Pixels


def features(model, images):
    return model.features(images, model.layers)["features"]


def test_pixels_keep_size_and_colour_with_channels_first():
    images = np.random.default_rng(0).random((2, 5, 7, 3), np.float32)
    assert (Pixels().input.size, Pixels().input.color, Pixels(8).input.size) == (None, None, 8)
    np.testing.assert_array_equal(features(Pixels(), images)[:, 2], images[..., 2])
    np.testing.assert_array_equal(features(Pixels(), images[..., 0])[:, 0], images[..., 0])


def test_noise_depends_on_the_image_and_seed_alone():
    images = np.random.default_rng(0).random((6, 4, 4), np.float32)
    whole = features(Noise(), images)
    np.testing.assert_array_equal(features(Noise(), images[::-2]), whole[::-2])
    assert abs(np.corrcoef(whole.ravel(), features(Noise(seed=1), images).ravel())[0, 1]) < 0.05


def test_noise_is_independent_for_dark_and_nearly_identical_images():
    images = np.zeros((64, 8, 8), np.float32)
    images.reshape(64, 64)[np.diag_indices(64)] = 1e-30
    drawn = features(Noise(), images)
    correlations = np.corrcoef(drawn)[np.triu_indices(64, 1)]
    assert stats.kstest(drawn.ravel(), "norm").pvalue > 0.01
    assert stats.kstest(correlations * np.sqrt(1000), "norm").pvalue > 0.01


@pytest.mark.parametrize("params", [{"units": 1}, {"units": 2.5}, {"seed": -1}, {"seed": True}])
def test_noise_refuses_bad_parameters(params):
    with pytest.raises(InputError, match=next(iter(params))):
        Noise(**params)
