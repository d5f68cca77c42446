"""The retinotopic readout, on simulated units whose windows are known."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import benchmark_core as bc
from benchmark_core.protocol import maps as layer_maps
from benchmark_core.protocol.feature_matrix import FeatureMatrix
from benchmark_core.protocol.layers import ReadoutInput
from benchmark_core.scoring import (
    retinotopic,
    retinotopic_likelihood,
    retinotopic_parts,
    retinotopic_windows,
)
from benchmark_core.scoring.cholesky import pack
from benchmark_core.scoring.correlation import pearson
from benchmark_core.scoring.retinotopic_likelihood import NOISE_FLOOR, Likelihood
from benchmark_core.scoring.retinotopic_parts import cut, pyramid


def planted(n, positions, widths, side=12, channels=3, noise=0.5):
    """White maps, and units that pool them under Gaussians whose squares have these SDs."""
    rng = np.random.default_rng(0)
    maps = rng.normal(size=(n, channels, side, side)).astype(np.float32)
    place = (np.arange(side) + 0.5) / side
    y, x = np.exp(-((place - positions.T[..., None]) ** 2) / (4 * widths[:, None] ** 2))
    tuning = rng.normal(size=(len(widths), channels))
    rates = np.einsum("ncyx,uc,uy,ux->nu", maps, tuning, y, x, optimize=True)
    return maps, 5 + rates / rates.std(axis=0) + noise * rng.normal(size=rates.shape)


def scattered(units):
    return np.random.default_rng(1).uniform(0.25, 0.75, (units, 2)), np.resize([0.04, 0.15], units)


def test_finds_planted_windows_and_beats_ridge():
    positions, widths = scattered(16)
    maps, responses = planted(500, positions, widths)
    fit = bc.fit_retinotopic([maps[:300]], responses[:300])
    np.testing.assert_allclose(fit.windows(), np.c_[positions, widths], atol=0.04)
    drive = np.tensordot(maps - maps[:300].mean(axis=0), fit.field(3), 3) + fit.intercept[3]
    np.testing.assert_allclose(drive, fit.predict([maps])[:, 3], atol=1e-4)

    flat = maps.reshape(500, -1)
    ridge = bc.kernel_ridge(flat[:300] @ flat[:300].T, responses[:300])
    theirs = pearson(ridge.predict(flat[300:] @ flat[:300].T), responses[300:])
    assert (pearson(fit.predict([maps[300:]]), responses[300:]) > theirs + 0.1).all()
    np.testing.assert_allclose(fit.predict([maps[:300]]).mean(axis=0), fit.intercept, atol=1e-4)


def test_finds_a_tight_cluster_off_centre():
    positions = np.random.default_rng(1).normal((0.2, 0.7), 0.02, (8, 2))
    maps, responses = planted(150, positions, np.full(8, 0.03), side=24, channels=2)
    found = bc.fit_retinotopic([maps], responses).windows()
    np.testing.assert_allclose(found[:, :2], positions, atol=0.02)


def test_slopes_and_left_out_groups_equal_the_plain_formulas():
    rng = np.random.default_rng(0)
    n, groups = 30, np.r_[np.arange(24) // 4, 10:16]
    cells = cut(pyramid(0, 4, 4), n, 3)
    features = [rng.normal(size=(n, 3)).astype(np.float32) for _ in cells]
    responses, theta = rng.normal(size=(1, n)), np.array([-1, -2, 0.3, 0.6, -1.5, -0.5, -1])
    likelihood = Likelihood(cells, features, responses, groups)

    def covariance(theta, floor=None):
        weights = likelihood.window(theta)[0]
        signal = sum(w * f @ f.T for w, f in zip(weights, features, strict=True))
        floor = floor or NOISE_FLOOR * (1 + signal.diagonal().mean())
        same = (groups[:, None] == groups) & (groups < 10)
        noise = (np.exp(theta[-2]) + floor) * np.eye(n) + np.exp(theta[-1]) * same
        return signal + noise + 1, floor

    full, floor = covariance(theta)
    up, down = (
        np.array(
            [
                multivariate_normal(cov=covariance(theta + step, floor)[0]).logpdf(responses[0])
                for step in sign * 1e-4 * np.eye(len(theta))
            ]
        )
        for sign in (1, -1)
    )
    slopes = likelihood.derivatives(theta[None], np.zeros(1, int))[0][0]
    np.testing.assert_allclose(slopes, (up - down) / 2e-4, atol=2e-3)

    signal = sum(w * f @ f.T for w, f in zip(likelihood.window(theta)[0], features, strict=True))
    inverse, y = likelihood.noise.inverse(pack(signal), theta), responses[0]
    residuals = likelihood.noise.left_out(inverse, np.linalg.solve(full, y)[None])[0]
    for out in (groups == 2, groups == 12):
        refit = full[np.ix_(out, ~out)] @ np.linalg.solve(full[np.ix_(~out, ~out)], y[~out])
        np.testing.assert_allclose(residuals[out], y[out] - refit, atol=1e-4)


def test_copies_within_a_group_earn_nothing():
    rng = np.random.default_rng(0)
    groups = np.arange(120) // 4
    maps, responses = rng.normal(size=(30, 8, 4, 4))[groups], rng.normal(size=(30, 6))[groups]
    assert bc.fit_retinotopic([maps], responses).error.mean() < 0.2
    assert bc.fit_retinotopic([maps], responses, groups).error.mean() > 0.9


def test_silent_units_flat_maps_and_scale_are_harmless(monkeypatch):
    maps, responses = planted(80, *scattered(4), side=5)
    flat = np.ones((80, 2, 3, 7))
    plain = bc.fit_retinotopic([maps, flat], responses).predict([maps, flat])
    monkeypatch.setattr(retinotopic_likelihood, "CHUNK_BYTES", 100_000)
    changed = [1e4 * maps + 7, flat]
    fit = bc.fit_retinotopic(changed, np.c_[1e-6 * responses, np.full(80, 3.0)])
    np.testing.assert_allclose(1e6 * fit.predict(changed)[:, :4], plain, atol=5e-3)
    assert (fit.predict(changed)[:, 4] == 3).all()


def test_bad_input_is_named():
    maps, responses = planted(20, *scattered(2), side=3)
    with pytest.raises(bc.InputError, match="channel, y, x"):
        bc.fit_retinotopic(maps, responses)
    with pytest.raises(bc.InputError, match="2 groups"):
        bc.fit_retinotopic([maps], responses, np.zeros(20))
    with pytest.raises(bc.InputError, match="NaN"):
        bc.fit_retinotopic([maps], responses * np.nan)


def as_if_large(monkeypatch):
    """Windows from a part of the stimuli, shared kernels in several passes, and float16 fields."""
    for module in (retinotopic, retinotopic_windows):
        monkeypatch.setattr(module, "WINDOW_STIMULI", 256)
        monkeypatch.setattr(module, "affordable", lambda n: 0)
    monkeypatch.setattr(retinotopic_windows, "SURVEY_STIMULI", 200)
    monkeypatch.setattr(retinotopic, "KERNEL_BYTES", 2 * 400**2 * 6)
    monkeypatch.setattr(retinotopic, "FIELD_BYTES", 0)


def test_the_shortcuts_for_large_data_lose_little(monkeypatch):
    maps, responses = planted(700, *scattered(40))
    train, test = maps[:400], maps[400:]
    fits = [bc.fit_retinotopic([train], responses[:400], np.arange(400) // 2)]
    as_if_large(monkeypatch)
    fits.append(bc.fit_retinotopic([train], responses[:400], np.arange(400) // 2))
    exact, shared = (pearson(fit.predict([test]), responses[400:]).mean() for fit in fits)
    assert fits[1].fields[0].dtype == np.float16 and exact - 0.02 < shared != exact
    assert fits[1].error.mean() == pytest.approx(1 - shared**2, abs=0.03)


@pytest.mark.parametrize("large", [False, True])
def test_memory_stays_within_its_estimate(large, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(retinotopic_parts, "GRAM_BYTES", 1 << 22)
    for module in (retinotopic, retinotopic_likelihood):
        monkeypatch.setattr(module, "CHUNK_BYTES", 1 << 20)
    if large:
        as_if_large(monkeypatch)
    maps, responses = planted(400, *scattered(20))
    tracemalloc.start()
    bc.fit_retinotopic([maps], responses)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < bc.retinotopic_bytes([maps.shape[1:]], 400, 20) < 3 * peak


@pytest.mark.parametrize("in_memory", [True, False])
def test_maps_keep_their_axes_and_large_ones_are_averaged(in_memory, monkeypatch):
    batch = np.random.default_rng(0).random((5, 6, 8, 3), np.float32).transpose(0, 3, 1, 2)
    matrix = FeatureMatrix(batch, 5, in_memory)
    matrix.append(batch)
    monkeypatch.setattr(layer_maps, "READ_BYTES", 1200)

    def read(standardize):
        return ReadoutInput(matrix, "maps", standardize).layer("", np.arange(5)).values

    np.testing.assert_allclose(read(False), batch - batch.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(read(True).std(axis=0), 1, rtol=1e-4)
    monkeypatch.setattr(layer_maps, "MAX_FEATURES", 36)
    assert read(False).shape == (5, 3, 3, 4)
    matrix.close()


def layers(images):
    corner = images[:, None, :2, :2]
    return {"corner": corner, "map": images[:, None], "flat": images.reshape(len(images), -1)}


MODEL = bc.ModelSpec("mine", lambda: bc.Features(layers, layers=("corner", "map", "flat")))


@pytest.fixture
def dataset():
    maps, responses = planted(160, *scattered(6), channels=1)
    split = np.where(np.arange(160) < 100, "train", "validation")
    images = (0.5 + maps[:, 0] / 10).clip(0, 1)
    return bc.Dataset(images, [bc.Session(responses)], split=split, aligned=True)


def test_rows_are_labelled_and_best_passes_over_layers_without_a_map(dataset, score):
    ridge = bc.run(models=[MODEL], datasets=[dataset])
    run = bc.run(models=[MODEL], datasets=[dataset], readout="retinotopic")
    rows = {
        layer: score(run, model=f"mine:{layer}[readout=retinotopic]")
        for layer in ("map", "flat", "best")
    }
    assert rows["best"].score == rows["map"].score > score(ridge, model="mine:map").score + 0.1
    assert rows["flat"].status == "not-applicable"
    assert "(channel, y, x)" in rows["flat"].reason
    fixed = score(run, "rdm_fixed", model="mine:map[readout=retinotopic]")
    assert fixed.score == pytest.approx(score(ridge, "rdm_fixed", model="mine:map").score, abs=1e-4)


def test_validation_responses_change_no_prediction(dataset):
    responses = dataset.sessions[0].responses.copy()
    responses[100:] = responses[:99:-1] * 3
    other = replace(dataset, sessions=[bc.Session(responses)])
    first, second = (
        [
            result.arrays["block/0/centred"]
            for result in bc.run(models=[MODEL], datasets=[data], readout="retinotopic").results
            if result.arrays
        ]
        for data in (dataset, other)
    )
    assert len(first) == 3
    np.testing.assert_array_equal(first, second)


def test_the_cache_keeps_the_readouts_apart(project, plugin, score):
    options = {"models": ["mine"], "datasets": ["data.npz"]}
    options["plugins"] = [plugin(features="images[:, None]")]
    ridge, after = (score(bc.run(**options, readout=r)).score for r in ("ridge", "retinotopic"))
    assert ridge != after == score(bc.run(**options, readout="retinotopic", cache=False)).score
