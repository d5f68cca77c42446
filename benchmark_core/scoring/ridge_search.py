"""Kernel ridge regression on many stimuli: a few penalties, each by a Cholesky factorisation.

With the centred kernel K and M = (K + alpha I)^-1, the coefficients are C = M Y, and the residuals
of a group g that is left out are (M_gg - 1 / (n alpha))^-1 C_g. One penalty costs a twentieth of
the eigendecomposition that gives them all, and about five are enough to find the best.
"""

from collections.abc import Callable

import numpy as np

from benchmark_core.parallel import side_by_side
from benchmark_core.scoring.cholesky import inverse_factor, times_inverse
from benchmark_core.scoring.ridge_path import groups_by_size

# A penalty below this share of the kernel's mean diagonal would feel float32's rounding.
SINGLE_PRECISION = 1e-2
# Signal in a layer's weak directions shows only after much noise in its strong ones has been
# fitted, so a rise in the error is no reason to stop. The search strides on to smaller penalties,
# until the fit has this many degrees of freedom for each stimulus.
STRIDE, FREEDOM = 3, 0.5

# Each unit's error, the coefficients (n, unit), and the degrees of freedom for each stimulus.
Solution = tuple[np.ndarray, np.ndarray, float]


def solve(kernel: np.ndarray, centred: np.ndarray, groups: np.ndarray, penalty: float) -> Solution:
    """Summed squared leave-one-group-out residuals of `centred`, (n, unit), with the fit."""
    n = len(kernel)
    small = penalty < SINGLE_PRECISION * kernel.diagonal().mean()
    matrix = np.array(kernel, np.float64 if small else kernel.dtype, order="C")
    matrix.flat[:: n + 1] += penalty
    try:
        factor = inverse_factor(matrix)
    except np.linalg.LinAlgError:  # the kernel's rounding outweighs this penalty
        return np.full(centred.shape[1], np.inf), np.zeros(centred.shape, matrix.dtype), 1.0
    coefficients, errors = times_inverse(factor, centred), np.zeros(centred.shape[1])
    for index in groups_by_size(groups):  # (group, size)
        rows = factor[index]
        blocks = (rows @ rows.swapaxes(1, 2)).astype(np.float64) - 1 / (n * penalty)
        undo = np.linalg.inv(blocks)
        left_out = undo * coefficients[index] if index.shape[1] == 1 else undo @ coefficients[index]
        errors += np.einsum("gsu,gsu->u", left_out, left_out)
    return errors, coefficients, 1 - penalty * np.einsum("ij,ij->i", factor, factor).mean()


def search(
    solve_at: Callable[[int], Solution], count: int, starts: np.ndarray, share: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each unit's best of `count` rising penalties, with its error and its coefficients.

    Units with one number in `share` get the penalty with their least summed error. The search
    begins at each unit's guess in `starts`.
    """
    totals, freedom = dict[int, np.ndarray](), dict[int, float]()
    best, errors = np.full(len(share), -1), np.zeros(len(share))
    coefficients: np.ndarray = np.zeros(1, np.float32)
    wanted = {*starts.tolist(), *(starts - 1).tolist()}
    while todo := sorted(k for k in wanted if 0 <= k < count and k not in totals):
        for k, (error, own, freedom[k]) in zip(todo, side_by_side(solve_at, todo), strict=True):
            totals[k] = np.bincount(share, error).clip(max=1e300)
            tried = np.array(sorted(totals, reverse=True))  # of equal errors, the largest leads
            curves = np.array([totals[k] for k in tried])
            if (leads := tried[curves.argmin(axis=0)][share] == k).any():
                best[leads], errors[leads] = k, error[leads]
                coefficients = np.where(leads, own, coefficients)
        # Try the neighbours of every dip in the error. Units that never vary have no error.
        around = np.pad(curves, ((1, 1), (0, 0)), constant_values=np.inf)
        dips = (curves < around[:-2]) & (curves <= around[2:]) & (curves > 0)
        wanted = {int(k) + step for k in tried[dips.any(axis=1)] for step in (-1, 1)}
        if freedom[tried[-1]] < FREEDOM and tried[-1] - 1 not in wanted:
            wanted.add(max(int(tried[-1]) - STRIDE, 0))
    return best, errors, coefficients
