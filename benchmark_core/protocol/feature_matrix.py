"""One layer's stimuli x features matrix, in memory if it is small and on disk if not."""

import copy
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from benchmark_core.errors import ContractError
from benchmark_core.paths import cache_dir
from benchmark_core.plugin_api.loaded_model import Batches, LoadedModel

BLOCK_COLUMNS = 16384
_SEEKING = threading.Lock()  # threads share a file's position

Rows = np.ndarray | slice


class FeatureMatrix:
    """Float32 rows, stored less the first one, `origin`.

    Taking that off before the cast keeps a large constant part from swamping the products.
    """

    def __init__(self, first: np.ndarray, n: int, in_memory: bool) -> None:
        self.n, self.shape, self.width = n, first.shape[1:], first[0].size
        # No score depends on the features' order, so they are stored as they lie in memory.
        self.axes = (
            0,
            *(1 + np.argsort([-abs(step) for step in first.strides[1:]], kind="stable")),
        )
        self.origin = self.flat(first[:1])[0].astype(np.result_type(first.dtype, np.float32))
        self._filled = 0
        self._array = np.empty((n if in_memory else 0, self.width), np.float32)
        self._file = None
        if not in_memory:
            # The system's temporary folder is often in memory. The file has no name to leave.
            cache_dir().mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=cache_dir())  # noqa: SIM115
            weakref.finalize(self, self._file.close)

    @classmethod
    def of(cls, features: np.ndarray) -> "FeatureMatrix":
        """From an array with the stimuli first."""
        matrix = cls(features, len(features), in_memory=True)
        matrix.append(features)
        return matrix

    def append(self, batch: np.ndarray) -> None:
        if batch.shape[1:] != self.shape:
            raise ContractError(
                f"A layer has shape {self.shape} for some images and {batch.shape[1:]} for "
                "others. Give every image the same features."
            )
        stop = self._filled + len(batch)
        if self._file is None:
            out = self._array[self._filled : stop]
        else:
            out = np.empty((len(batch), self.width), np.float32)
        with np.errstate(invalid="ignore", over="ignore"):  # reported once the layer is whole
            np.subtract(self.flat(batch), self.origin, out=out, casting="same_kind")
        if self._file is not None:
            self._file.seek(0, os.SEEK_END)
            self._file.write(out.data)
        self._filled = stop

    def read(self, rows: Rows | None = None, columns: slice = slice(None)) -> np.ndarray:
        """A block of it, which may be a view."""
        rows = slice(None) if rows is None else rows
        if self._file is None:
            return self._array[rows, columns]
        start, stop, _ = columns.indices(self.width)
        rows = np.arange(self.n)[rows]
        block = np.empty((len(rows), stop - start), np.float32)
        with _SEEKING:
            for row, line in zip(rows.tolist(), block, strict=True):
                self._file.seek(4 * (row * self.width + start))
                self._file.readinto(line.data)
        return block

    def position(self, column: int) -> tuple[int, ...]:
        """Where a stored column lies in the layer's own shape."""
        order = np.array(self.axes[1:], int) - 1
        stored = np.unravel_index(column, [self.shape[axis] for axis in order])
        return tuple(int(stored[k]) for k in np.argsort(order))

    def column_blocks(self) -> Iterator[slice]:
        """Columns that are few enough to read at once."""
        return (slice(k, k + BLOCK_COLUMNS) for k in range(0, self.width, BLOCK_COLUMNS))

    def like(self, batch: np.ndarray) -> "FeatureMatrix":
        """Other images' features, stored in the same way."""
        other = copy.copy(self)
        other.n, other._filled, other._file = len(batch), 0, None
        other._array = np.empty((len(batch), self.width), np.float32)
        other.append(batch)
        return other

    def close(self) -> None:
        self._array = np.empty((0, self.width), np.float32)
        if self._file is not None:
            self._file.close()

    def flat(self, batch: np.ndarray) -> np.ndarray:
        return batch.transpose(self.axes).reshape(len(batch), -1)

    def unflatten(self, rows: np.ndarray) -> np.ndarray:
        """From (row, stored column) to the layer's own shape."""
        stored = [self.shape[axis - 1] for axis in self.axes[1:]]
        return rows.reshape(-1, *stored).transpose(np.argsort(self.axes))


def feature_matrices(
    model: LoadedModel,
    images: Batches,
    layers: Sequence[str],
    memory: int,
    progress: Callable[[int], None] = lambda done: None,
) -> dict[str, FeatureMatrix]:
    """All `layers` in one pass over the images; the narrowest ones share `memory` bytes."""
    matrices: dict[str, FeatureMatrix] = {}
    n, done = len(images.rows), 0
    features = partial(model.features, layers=layers)
    for output in model.each_batch(features, images) if layers else ():
        count = len(output[layers[0]])
        for layer in sorted(layers, key=lambda layer: output[layer].size):
            if layer not in matrices:
                memory -= 4 * n * output[layer][0].size
                matrices[layer] = FeatureMatrix(output[layer], n, memory >= 0)
            matrices[layer].append(output[layer])
        if done == 0:
            _check_stable(model, images.make(images.rows[:1]), matrices, count)
        progress(done := done + count)
    return {layer: matrices[layer] for layer in layers}


def _check_stable(
    model: LoadedModel, first: np.ndarray, matrices: dict[str, FeatureMatrix], filled: int
) -> None:
    """Dropout, batch statistics or unseeded noise would give a plausible and wrong score."""
    for layer, alone in model.features(first, list(matrices)).items():
        matrix = matrices[layer]
        if filled < 2 or alone.shape[1:] != matrix.shape:
            continue
        others = matrix.read(np.arange(1, min(filled, 4))).astype(np.float64)
        with np.errstate(invalid="ignore"):
            change = np.linalg.norm(matrix.flat(alone)[0] - matrix.origin)
        rounding = 1e-4 * np.linalg.norm(matrix.origin)
        if change > 0.05 * np.linalg.norm(others, axis=1).max() + rounding:
            raise ContractError(
                f"Layer {layer!r} gave one image other values alone than in a batch. Look for "
                "dropout or batch norm in training mode, statistics over the batch, or unseeded "
                "noise; `v1bench check-plugin` tells which."
            )
