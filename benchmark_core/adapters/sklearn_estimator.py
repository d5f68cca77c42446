"""A scikit-learn estimator as an encoding model."""

from typing import Any

import numpy as np

from benchmark_core.models import EncodingModel, Input


class SklearnModel(EncodingModel):
    """Fits a clone of `estimator` to flattened images: one for each unit, if it takes one target.

    Other keywords are those of `Input`.
    """

    def __init__(self, estimator: Any, *, size: int | None = 32, **input: Any) -> None:
        self.estimator = estimator
        self.input = Input(size, **input)

    def fit(self, images: np.ndarray, responses: np.ndarray) -> None:
        from sklearn.base import clone
        from sklearn.multioutput import MultiOutputRegressor
        from sklearn.utils import get_tags

        estimator = clone(self.estimator)
        several = get_tags(estimator).target_tags.multi_output
        self.fitted = estimator if several else MultiOutputRegressor(estimator)
        self.fitted.fit(_flat(images), responses)

    def predict(self, images: np.ndarray) -> np.ndarray:
        return self.fitted.predict(_flat(images))


def _flat(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), -1).astype(np.float64)
