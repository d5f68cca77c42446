"""v1max, on simulated cells. Most tests give it random convolutional weights."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from scipy.stats import skew

import benchmark_core as bc
from benchmark_core.scoring.correlation import pearson
from v1bench_models.v1max import maps
from v1bench_models.v1max.model import Rectifier, V1Max, compressed, standardised

SHAPES = {
    0: (64, 3, 11, 11),
    3: (192, 64, 5, 5),
    6: (384, 192, 3, 3),
    8: (256, 384, 3, 3),
    10: (256, 256, 3, 3),
}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    generator, tensors = torch.Generator().manual_seed(0), {}
    for index, shape in SHAPES.items():
        gain = (2 / np.prod(shape[1:])) ** 0.5
        tensors[f"features.{index}.weight"] = gain * torch.randn(shape, generator=generator)
        tensors[f"features.{index}.bias"] = torch.zeros(shape[0])
    path = tmp_path_factory.mktemp("weights") / "random.safetensors"
    save_file(tensors, path)
    return path


def test_keeps_the_contract(weights, monkeypatch):
    monkeypatch.setenv("V1BENCH_ALEXNET_WEIGHTS", str(weights))
    bc.check_plugin("v1max")


def test_is_unavailable_without_weights():
    with pytest.raises(bc.Unavailable, match="v1bench fetch alexnet"):
        V1Max()


def test_gabor_energy_finds_a_gratings_place_and_orientation(weights):
    images = np.full((1, 224, 224, 3), 0.5, np.float32)
    images[0, :56, 168:] += 0.4 * np.sin(2 * np.pi * np.arange(56) / 7)[:, None, None]
    found = V1Max(weights).front_end(images)
    assert tuple((*own.shape[2:], own.shape[1]) for own in found.values()) == maps.SHAPES
    fine = found["fine"][0].numpy()
    channel, y, x = np.unravel_index(fine.argmax(), fine.shape)
    assert channel == 4  # the finest scale, varying along y
    assert y < 4 <= 12 <= x
    assert fine[:, 8:, :8].max() < 1e-3


def test_only_skewed_responses_are_compressed():
    rng = np.random.default_rng(0)
    responses = np.c_[rng.normal(size=500), rng.lognormal(size=500), np.full(500, 0.1)]
    out = compressed(responses)
    np.testing.assert_allclose(out[:, 0], standardised(responses)[:, 0], atol=1e-6)
    assert skew(out[:, 1]) < skew(responses[:, 1]) / 2
    assert not out[:, 2].any()


def test_the_rectifier_finds_a_threshold_and_leaves_a_line():
    drive = np.random.default_rng(0).normal(size=(3000, 2))
    targets = standardised(np.c_[drive[:, 0].clip(0), drive[:, 1]])
    assert pearson(drive, targets)[0] < 0.87
    assert (pearson(Rectifier.fit(drive, targets)(drive), targets) > 0.98).all()


def test_beats_alexnet_on_simulated_cells(mirror):
    from v1bench_datasets import v1bench_datasets

    spec = next(spec for spec in v1bench_datasets() if spec.name == "simulated-macaque")
    data = spec.load_factory()()
    responses = data.sessions[0].responses[..., ::8]
    groups = np.unique(data.group, return_inverse=True)[1]
    split = np.where(groups % 4 == 0, "validation", "train")
    small = bc.Dataset(data.images, [bc.Session(responses)], group=groups, split=split)
    table = bc.run(models=["v1max", "alexnet:conv2[size=112]"], datasets=[small]).table
    assert set(table[table.model == "v1max"].status) == {"ok"}
    scores = table[table.metric == "validation_r"].set_index("model").score
    assert scores["v1max"] > 1.1 * scores["alexnet:conv2[size=112]"] > 0.3
