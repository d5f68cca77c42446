"""The inner products of the rows of a matrix that may be too large to read at once."""

from collections.abc import Callable, Iterable
from itertools import combinations_with_replacement, product

import numpy as np

from benchmark_core.parallel import side_by_side
from benchmark_core.scoring.ridge_path import chunks

Tile = tuple[slice, tuple[slice, slice]]  # some columns, and two runs of rows


def gram_matrix(
    read: Callable[[slice, slice], np.ndarray],
    n: int,
    columns: Iterable[slice],
    device: str = "cpu",
    probes: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """X X', (n, n), and X `probes`, (n, probe), summed in float64 over blocks of `columns`.

    `read(rows, columns)` gives a block of X. `probes` are (feature, probe).
    """

    def multiply(tile: Tile) -> tuple[Tile, np.ndarray, np.ndarray | float]:
        own, (down, across) = tile
        left = read(down, own)
        if down != across:
            return tile, _products(left, read(across, own), device), 0.0
        return tile, _products(left, left, device), 0.0 if probes is None else left @ probes[own]

    gram, sums = np.zeros((n, n)), np.zeros((n, 0 if probes is None else probes.shape[1]))
    pairs = list(combinations_with_replacement(chunks(n), 2))
    for (_, (down, across)), block, along in side_by_side(multiply, product(columns, pairs)):
        gram[down, across] += block
        sums[down] += along
    for down, across in (pair for pair in pairs if pair[0] != pair[1]):
        gram[across, down] = gram[down, across].T
    return gram, sums


def _products(left: np.ndarray, right: np.ndarray, device: str) -> np.ndarray:
    if device == "cpu":
        return left @ right.T  # NumPy sees when they are the same, and does half the work
    import torch

    return (torch.from_numpy(left).to(device) @ torch.from_numpy(right).to(device).T).cpu().numpy()
