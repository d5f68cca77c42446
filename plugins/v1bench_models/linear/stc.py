"""Spike-triggered covariance. With z the whitened image and weights p = y / sum(y):

    m = sum p z,    C = sum p (z - m)(z - m)',    e_j = eigenvectors of C - I by |eigenvalue|

The prediction is the regression of y on m.z and the leading (e_j.z)^2.
"""

from typing import Self

import numpy as np

from benchmark_core import EncodingModel, Input, InputError, folds
from v1bench_models.common.arguments import whole
from v1bench_models.common.estimation import group_numbers, principal_axes, rows, spread

COMPONENTS = (4, 8, 16, 32, 64, 128)
IMAGES_PER_COMPONENT = 8


def triggered_filters(z: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
    """m, then `count` of the e_j, (unit, component, 1 + count). A silent unit's m is 0."""
    totals = y.sum(0)
    weights = (y / np.where(totals > 0, totals, 1)).T
    means = weights @ z
    roots = (np.sqrt(p[p > 0, None]) * (z[p > 0] - m) for p, m in zip(weights, means, strict=True))
    values, vectors = np.linalg.eigh([root.T @ root for root in roots])
    order = np.argsort(-np.abs(values - 1), axis=1, kind="stable")[:, None, :count]
    return np.concatenate([means[..., None], np.take_along_axis(vectors, order, 2)], axis=2)


def regressors(z: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """1, m.z and each (e_j.z)^2, (unit, image, 2 + count)."""
    drive = z @ filters
    return np.concatenate([np.ones_like(drive[..., :1]), drive[..., :1], drive[..., 1:] ** 2], 2)


def nested_regressions(design: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Least-squares weights using 0, 1, ... of the e_j, (unit, regressor, number used)."""
    n = design.shape[2]
    normal, moment = design.swapaxes(1, 2) @ design, design.swapaxes(1, 2) @ y.T[..., None]
    weights = np.zeros((len(design), n, n - 1))
    for used in range(2, n + 1):
        inverse = np.linalg.pinv(normal[:, :used, :used], 1e-12, hermitian=True)
        weights[:, :used, used - 2] = (inverse @ moment[:, :used])[..., 0]
    return weights


def held_out_errors(z: np.ndarray, y: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Cross-validated squared errors, (unit, number of e_j used)."""
    errors = []
    for train, test in folds(groups):
        filters = triggered_filters(z[train], y[train], count)
        weights = nested_regressions(regressors(z[train], filters), y[train])
        errors.append(((regressors(z[test], filters) @ weights - y[test].T[..., None]) ** 2).sum(1))
    return np.sum(errors, axis=0)


class STC(EncodingModel):
    """Predicts each unit from one linear filter and up to `filters` squared ones.

    Images are reduced to `components` principal components. Cross-validation chooses that number
    for the population, unless it is given, and each unit's number of squared filters.

    `fit` takes grey images, (image, size, size), and responses, (image, unit). `predict` gives
    (image, unit).
    """

    thread_safe = True

    def __init__(self, size: int = 31, components: int | None = None, filters: int = 4) -> None:
        self.size = whole("size", size, 2, 256)
        self.input = Input(size=self.size)
        self.components = None if components is None else whole("components", components, 1, 1024)
        self.filters = whole("filters", filters, 0, 32)

    def fit(
        self, images: np.ndarray, responses: np.ndarray, groups: np.ndarray | None = None
    ) -> Self:
        numbers = group_numbers(groups, len(images))
        # A baseline would weight all images alike, and drown what triggers the unit.
        self.floor_, self.sd_ = responses.min(0), spread(responses)
        y = (responses - self.floor_) / self.sd_
        self.mean_ = rows(images).mean(0)
        x = rows(images) - self.mean_
        variances, axes = principal_axes(x / np.sqrt(len(x)))
        real = variances > 1e-12  # whitening would blow float32 rounding up to full size
        whiten = axes[:, real] / np.sqrt(variances[real])
        z = x @ whiten

        candidates = self._candidates(*z.shape)
        errors = {d: held_out_errors(z[:, :d], y, numbers, self.filters) for d in candidates}
        d = self.components_ = min(errors, key=lambda d: errors[d].min(1).sum())
        self.counts_ = errors[d].argmin(1)
        filters = triggered_filters(z[:, :d], y, self.filters)
        weights = nested_regressions(regressors(z[:, :d], filters), y)
        self.weights_ = weights[np.arange(len(weights)), :, self.counts_]
        self.whiten_, self.filters_ = whiten[:, :d], filters
        return self

    def _candidates(self, n_images: int, rank: int) -> list[int]:
        if rank < (self.components or 1):
            raise InputError(
                f"The training images span {rank} dimensions, but stc needs "
                f"{self.components or 1}. Use fewer components or more varied images."
            )
        most = min(rank, max(COMPONENTS[0], n_images // IMAGES_PER_COMPONENT))
        return [self.components] if self.components else sorted({min(d, most) for d in COMPONENTS})

    def predict(self, images: np.ndarray) -> np.ndarray:
        design = regressors((rows(images) - self.mean_) @ self.whiten_, self.filters_)
        return np.einsum("uir,ur->iu", design, self.weights_) * self.sd_ + self.floor_

    def receptive_fields(self) -> np.ndarray:
        """The whitened spike-triggered averages as pixel filters, (unit, y, x)."""
        return self._in_pixels()[:, 0]

    def quadratic_filters(self) -> np.ndarray:
        """The e_j as pixel filters, (unit, j, y, x). Unit u uses the first `counts_[u]`."""
        return self._in_pixels()[:, 1:]

    def _in_pixels(self) -> np.ndarray:
        filters = (self.whiten_ @ self.filters_).swapaxes(1, 2)
        return filters.reshape(len(filters), -1, self.size, self.size)
