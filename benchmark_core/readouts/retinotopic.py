"""A linear readout whose prior says that each unit looks at one place in the map."""

import numpy as np

from benchmark_core import Readout
from benchmark_core.scoring.retinotopic import fit_retinotopic, retinotopic_bytes


class Retinotopic(Readout):
    """Fitted to one population at a time, since its units look at about the same place."""

    needs, fits, thread_safe = "maps", "population", True

    def fit(self, layer: np.ndarray, responses: np.ndarray, groups: np.ndarray) -> None:
        self.solution = fit_retinotopic([layer], responses, groups)
        self.left_out_error = self.solution.error

    def predict(self, layer: np.ndarray) -> np.ndarray:
        return self.solution.predict([layer])

    @property
    def coef_(self) -> np.ndarray:
        return np.array([self.solution.field(unit) for unit in range(len(self.left_out_error))])

    def working_bytes(self, shape: tuple[int, ...], stimuli: int, units: int) -> int:
        return retinotopic_bytes([shape], stimuli, units)
