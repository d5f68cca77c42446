from unittest import mock

import numpy as np
import pytest
from sklearn.linear_model import Ridge, RidgeCV

from benchmark_core import folds, kernel_ridge
from benchmark_core.scoring import ridge, ridge_path, ridge_search
from benchmark_core.scoring.ridge import PENALTIES, feature_ridge


def problem(n, p, units=4):
    rng = np.random.default_rng(n * p)
    x = rng.normal(size=(n + 10, p)) + 3
    y = x[:n] @ rng.normal(size=(p, units)) / np.sqrt(p) + rng.normal(size=(n, units))
    return x, y * np.geomspace(1, 100, units) + 7


def fit(form, x, y, groups, shares=None):
    n = len(y)
    if form == "primal":
        fitted = feature_ridge(x[:n], y, groups, shares)
        return fitted, fitted.predict(x[n:])
    with mock.patch.object(ridge, "EVERY_PENALTY", n - (form == "search")):
        fitted = kernel_ridge(x[:n] @ x[:n].T, y, groups, shares)
    return fitted, fitted.predict(x[n:] @ x[:n].T)


def grid(x):
    return PENALTIES * x.var(axis=0).sum()


@pytest.mark.parametrize("form", ["dual", "primal", "search"])
@pytest.mark.parametrize("p", [5, 80])
def test_equals_scikit_learn(form, p):
    x, y = problem(40, p)
    fitted, predictions = fit(form, x, y, np.arange(40))
    reference = RidgeCV(grid(x[:40])).fit(x[:40], y / y.std(axis=0))
    np.testing.assert_allclose(fitted.penalty, reference.alpha_)
    np.testing.assert_allclose(predictions, reference.predict(x[40:]) * y.std(axis=0), rtol=1e-8)


def test_a_penalty_for_each_unit_equals_scikit_learn():
    x, y = problem(40, 20)
    fitted, predictions = fit("dual", x, y, np.arange(40), shares=np.arange(4))
    reference = RidgeCV(grid(x[:40]), alpha_per_target=True).fit(x[:40], y)
    assert len(set(fitted.penalty)) > 1
    np.testing.assert_allclose(predictions, reference.predict(x[40:]), rtol=1e-8)


@pytest.mark.parametrize("form", ["dual", "primal", "search"])
@pytest.mark.parametrize("p", [3, 60])
def test_left_out_error_equals_refitting_without_each_group(form, p, monkeypatch):
    monkeypatch.setattr(ridge_path, "CHUNK_ROWS", 4)
    x, y = problem(30, p)
    groups = np.random.default_rng(0).permutation(np.repeat(range(8), [1, 1, 2, 2, 2, 5, 5, 12]))
    errors = np.zeros((len(PENALTIES), 4))
    for k, alpha in enumerate(grid(x[:30])):
        for out in (groups == group for group in range(8)):
            model = Ridge(alpha).fit(x[:30][~out], y[~out])
            errors[k] += np.square(model.predict(x[:30][out]) - y[out]).sum(axis=0)
    errors /= 30 * y.var(axis=0)
    found = fit(form, x, y, groups)[0].error
    np.testing.assert_allclose(found, errors[errors.sum(1).argmin()], rtol=1e-5)


def power_law(n, exponent, carriers, noise):
    """Float32 features whose variances fall as a power, and 6 units that follow a few of them."""
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(n + 50, 500))
    signal = latent[:, carriers] @ rng.normal(size=(len(latent[0, carriers]), 6))
    y = signal / signal.std(axis=0) + noise * rng.normal(size=signal.shape)
    return (latent * np.arange(1, 501) ** -(exponent / 2) + 0.1).astype(np.float32), y[:n]


@pytest.mark.parametrize(
    ("exponent", "carriers", "noise"),
    [(1, slice(0, 30), 1), (2, slice(30, 40), 2), (3, slice(20, 30), 0.01), (0, slice(0, 1), 30)],
    ids=["strong directions", "weak directions alone", "almost no noise", "almost no signal"],
)
@pytest.mark.parametrize("size", [1, 5])
def test_the_search_finds_the_best_of_all_penalties(exponent, carriers, noise, size):
    x, y = power_law(600, exponent, carriers, noise)
    groups, areas = np.arange(600) // size, np.arange(6) // 3
    (found, ours), (best, exact) = (fit(f, x, y, groups, areas) for f in ("search", "dual"))
    np.testing.assert_allclose(found.penalty, best.penalty, rtol=1e-4)
    np.testing.assert_allclose(found.error, best.error, atol=2e-5)
    assert np.std(ours - exact) < 3e-3 * exact.std()


@pytest.mark.parametrize("last", [60, 90, 120])
def test_the_search_crosses_a_ridge_of_noise_to_signal_that_a_quarter_cannot_see(last):
    x, y = power_law(600, 0, slice(last - 10, last), 1)
    x *= np.exp(-np.arange(500) * 3.5 / last, dtype=np.float32)
    found, best = (fit(form, x, y, np.arange(600))[0] for form in ("search", "dual"))
    assert fit("dual", x[::4], y[::4], np.arange(150))[0].error.mean() > 0.9 > best.error.mean()
    np.testing.assert_allclose(found.penalty, best.penalty, rtol=1e-3)


def test_the_search_passes_over_penalties_that_rounding_outweighs():
    x, y = power_law(600, 0, slice(0, 30), 0.01)
    gram = x[:, :30] @ x[:, :30].T - np.eye(650, dtype=np.float32) / 10  # no longer a kernel
    assert np.isinf(ridge_search.solve(gram[:600, :600], y, np.arange(600), 0.05)[0]).all()
    fitted = kernel_ridge(gram[:600, :600], np.c_[y, np.ones(600)])
    assert (fitted.penalty > 0.1).all() and fitted.error.max() < 0.01
    assert (fitted.predict(gram[600:, :600])[:, 6] == 1).all()


def test_rank_deficient_and_constant_features():
    x, y = problem(30, 3)
    wide = np.tile(x, 40).astype(np.float32)
    gram = wide @ wide.T
    predictions = kernel_ridge(gram[:30, :30], y).predict(gram[30:, :30])
    np.testing.assert_allclose(predictions, fit("primal", x, y, np.arange(30))[1], rtol=1e-3)
    flat = kernel_ridge(np.ones((30, 30)), y).predict(np.ones((2, 30)))
    np.testing.assert_allclose(flat, [y.mean(axis=0)] * 2)


def test_folds_are_consecutive_blocks_of_whole_groups():
    groups = np.repeat(np.arange(12), 2)[::-1]
    held_out = [sorted(set(groups[test])) for _, test in folds(groups)]
    assert held_out == [[0, 1, 2], [3, 4, 5], [6, 7], [8, 9], [10, 11]]
    assert all(sorted([*train, *test]) == list(range(24)) for train, test in folds(groups))
    assert [len(test) for _, test in folds(np.repeat(np.arange(10), 3))] == [3] * 10
