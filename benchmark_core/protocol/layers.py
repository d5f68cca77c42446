"""A layer's features in the form that a readout needs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from benchmark_core.errors import ContractError, V1benchError
from benchmark_core.plugin_api.readout import FeatureRows, kernel_is_smaller
from benchmark_core.protocol.feature_matrix import FeatureMatrix, Rows
from benchmark_core.protocol.maps import averaged_maps
from benchmark_core.protocol.model_rdms import Products
from benchmark_core.scoring.gram import gram_matrix
from benchmark_core.scoring.ridge_path import chunks

KEEP_BYTES = 1 << 28  # narrow features up to this size are held, and cached, as an array


@dataclass(frozen=True)
class Layer:
    """One layer on one set of `stimuli`, or else the `problem` that it has.

    `values` has a row for each stimulus, and is None if nothing is fitted to this layer. It is a
    (stimulus, stimulus) "kernel", "rows" of features, or an array that goes to a learner as it is.
    `rdms` are keyed by the number of the subjects' RDMs that they meet, and by their distance.
    """

    name: str
    stimuli: np.ndarray
    values: Any = None
    form: str = "array"
    rdms: Mapping[tuple[int, str], np.ndarray] = field(default_factory=dict)
    problem: V1benchError | None = None

    def inputs(self, stimuli: np.ndarray, training: np.ndarray) -> Any:
        """What a learner that is fitted to `training` gets for `stimuli`. It is always a copy."""
        rows = np.searchsorted(self.stimuli, stimuli)
        if self.form == "kernel":
            return self.values[np.ix_(rows, np.searchsorted(self.stimuli, training))]
        if self.form == "rows" and isinstance(self.values, np.ndarray):
            return FeatureRows(self.values.__getitem__, rows)
        return self.values[rows]

    def to_arrays(self) -> dict[str, np.ndarray]:
        """For the cache; empty for maps and other values that are too large to be worth it."""
        arrays = {f"{number}/{distance}": rdm for (number, distance), rdm in self.rdms.items()}
        if self.values is None:
            return arrays
        small = self.form != "array" and isinstance(self.values, np.ndarray)
        return arrays | {self.form: self.values} if small else {}

    @classmethod
    def from_arrays(
        cls,
        name: str,
        stimuli: np.ndarray,
        arrays: Mapping[str, np.ndarray],
        rdms: Iterable[tuple[int, str]],
    ) -> "Layer":
        form = "kernel" if "kernel" in arrays else "rows"
        own = {(number, distance): arrays[f"{number}/{distance}"] for number, distance in rdms}
        return cls(name, stimuli, arrays.get(form), form, own)


class ReadoutInput:
    """Turns features into what a readout `needs`: those of `matrix`, and later those of new images.

    Raises `ContractError` if the features are constant or not finite.
    """

    def __init__(
        self, matrix: FeatureMatrix, needs: str | None, standardize: bool, device: str = "cpu"
    ) -> None:
        self.matrix, self.needs, self.device = matrix, needs, device
        self.kernel = needs == "kernel" or (
            needs == "smaller" and kernel_is_smaller(matrix.n, matrix.width)
        )
        self.products: Products | None = None
        self.shift, self.gain = (
            np.zeros(matrix.width, np.float32),
            np.ones(matrix.width, np.float32),
        )
        if self.kernel and needs == "smaller" and not standardize:
            # The common case takes one pass, whose products serve the RDMs too.
            self.products = Products(matrix, None, np.float32, device)
            _check(matrix, np.diag(self.products.gram).mean())
            return
        mean, deviation = _column_moments(matrix)
        _check(matrix, float(deviation @ deviation))
        self.shift[:] = -matrix.origin if needs == "features" and not standardize else mean
        if needs == "maps":  # they are scaled once they have been averaged down
            self.maps = averaged_maps(matrix, self.shift)
            self.gain = np.ones(self.maps.shape[1:], np.float32)
            deviation, mean = self.maps.std(axis=0) if standardize else self.gain, np.zeros(1)
        if standardize:
            size = np.abs(matrix.origin).max() if needs == "maps" else np.abs(mean + matrix.origin)
            self.gain[:] = 1 / np.where(deviation > 1e-6 * size, deviation, np.inf)

    def layer(self, name: str, stimuli: np.ndarray) -> Layer:
        """The features of `matrix`, whose rows are these stimuli."""
        matrix = self.matrix
        if self.needs is None:
            return Layer(name, stimuli)
        if self.needs == "maps":
            return Layer(name, stimuli, np.multiply(self.maps, self.gain, out=self.maps))
        if self.kernel:
            if self.products:
                gram = self.products.gram
            else:
                read = partial(self._read, matrix)
                gram = gram_matrix(read, matrix.n, matrix.column_blocks(), self.device)[0]
            return Layer(name, stimuli, gram.astype(np.float32), "kernel")
        if self.needs == "features":
            return Layer(name, stimuli, self.of_new(matrix, stimuli))
        rows = FeatureRows(lambda rows: self._read(matrix, rows), np.arange(matrix.n))
        small = 4 * matrix.n * matrix.width <= KEEP_BYTES
        return Layer(name, stimuli, self._read(matrix) if small else rows, "rows")

    def of_new(self, new: FeatureMatrix, training: np.ndarray) -> Any:
        """What a readout that was fitted to these rows of `matrix` gets for `new`."""
        if self.needs == "maps":
            return averaged_maps(new, self.shift) * self.gain
        if self.kernel:
            products = np.zeros((new.n, len(training)))
            for columns in new.column_blocks():
                own = self._read(self.matrix, training, columns)
                products += self._read(new, None, columns) @ own.T
            return products
        if self.needs == "features":
            return new.unflatten(self._read(new)).reshape(new.n, -1)
        return FeatureRows(self._read(new).__getitem__, np.arange(new.n))

    def weights(self, coef: np.ndarray, training: np.ndarray) -> np.ndarray:
        """A linear readout's coefficients as weights on the layer's features: (unit, *shape)."""
        matrix = self.matrix
        if self.needs == "maps":
            return coef * self.gain
        if self.needs == "features":
            return coef.reshape(-1, *matrix.shape) * matrix.unflatten(self.gain[None])
        if self.kernel:
            blocks = [coef @ self._read(matrix, training, own) for own in matrix.column_blocks()]
            coef = np.concatenate(blocks, axis=1)
        return matrix.unflatten(coef * self.gain)

    def _read(
        self, matrix: FeatureMatrix, rows: Rows | None = None, columns: slice = slice(None)
    ) -> np.ndarray:
        block = matrix.read(rows, columns) - self.shift[columns]
        block *= self.gain[columns]
        return block


def _column_moments(matrix: FeatureMatrix) -> tuple[np.ndarray, np.ndarray]:
    sums, squares = np.zeros((2, matrix.width))
    with np.errstate(invalid="ignore", over="ignore"):
        for rows in chunks(matrix.n):
            for columns in matrix.column_blocks():
                block = matrix.read(rows, columns)
                sums[columns] += block.sum(axis=0, dtype=np.float64)
                squares[columns] += np.einsum("ij,ij->j", block, block, dtype=np.float64)
        mean = sums / matrix.n
        return mean, np.sqrt(np.maximum(squares / matrix.n - mean**2, 0))


def _check(matrix: FeatureMatrix, power: float) -> None:
    """`power` is the mean squared norm of the rows' differences."""
    if not np.isfinite(power):
        raise ContractError(
            "The features have NaN, infinite or overflowing values. "
            "Look for a division by zero, or the log or root of a negative number."
        )
    rounding = (4 * np.finfo(matrix.origin.dtype).eps) ** 2
    if power <= rounding * np.square(matrix.origin, dtype=np.float64).sum():
        raise ContractError(
            "The features are constant: the same for every image. "
            "Check that they depend on the input, whose pixels run from 0 to 1."
        )
