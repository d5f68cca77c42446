"""Ridge regression with an intercept, its penalty chosen by leaving out one group at a time."""

import math
from typing import Any

import numpy as np

from benchmark_core import FeatureRows, Readout
from benchmark_core.plugin_api.readout import kernel_is_smaller
from benchmark_core.scoring.ridge import EVERY_PENALTY, feature_ridge, kernel_ridge
from benchmark_core.scoring.ridge_path import CHUNK_ROWS


class Ridge(Readout):
    """The units of an area share a penalty. One factorisation serves all sessions and areas."""

    needs, fits, thread_safe = "smaller", "all", True

    def fit(self, layer: Any, responses: np.ndarray, groups: np.ndarray, areas: Any = None) -> None:
        ridge = feature_ridge if isinstance(layer, FeatureRows) else kernel_ridge
        self.ridge = ridge(layer, responses, groups, self.share_penalty(areas))
        self.left_out_error, self.coef_ = self.ridge.error, self.ridge.coefficients.T

    def predict(self, layer: Any) -> np.ndarray:
        return self.ridge.predict(layer)

    def share_penalty(self, areas: np.ndarray) -> np.ndarray:
        """Units with the same label get the same penalty."""
        return areas

    def working_bytes(self, shape: tuple[int, ...], stimuli: int, units: int) -> int:
        width = math.prod(shape)
        if not kernel_is_smaller(stimuli, width) or stimuli <= EVERY_PENALTY:
            # The float64 matrix, and the eigensolver's input, output and workspace.
            square = 32 * min(stimuli, width) ** 2
        else:  # the centred kernel, and a factor that may be float64
            square = 12 * stimuli**2
        return square + 32 * CHUNK_ROWS * min(stimuli, width) + 24 * stimuli * units


class RidgePerUnit(Ridge):
    def share_penalty(self, areas: np.ndarray) -> np.ndarray:
        return np.arange(len(areas))
