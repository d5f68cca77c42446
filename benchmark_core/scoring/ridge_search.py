"""Kernel ridge regression on many stimuli: a few penalties, each by a Cholesky factorisation.

With the centred kernel K and M = (K + alpha I)^-1, the coefficients are C = M Y, and the residuals
of a group g that is left out are (M_gg - 1 / (n alpha))^-1 C_g. One penalty costs a twentieth of
the eigendecomposition that gives them all, and four or five are enough to find the best.
"""

from collections.abc import Callable

import numpy as np

from benchmark_core.parallel import side_by_side
from benchmark_core.scoring.cholesky import inverse_factor, times_inverse
from benchmark_core.scoring.ridge_path import groups_by_size

# A penalty below this share of the kernel's mean diagonal would feel float32's rounding.
SINGLE_PRECISION = 1e-2
# The search goes on to smaller penalties until the error has risen by this share. Signal in a
# layer's weak directions shows only after some noise in its strong ones has been fitted.
RISE = 0.01

Solution = tuple[np.ndarray, np.ndarray]  # each unit's error, and coefficients (n, unit)


def solve(kernel: np.ndarray, centred: np.ndarray, groups: np.ndarray, penalty: float) -> Solution:
    """Summed squared leave-one-group-out residuals of `centred`, (n, unit), and coefficients."""
    n = len(kernel)
    small = penalty < SINGLE_PRECISION * kernel.diagonal().mean()
    matrix = np.array(kernel, np.float64 if small else kernel.dtype, order="C")
    matrix.flat[:: n + 1] += penalty
    try:
        factor = inverse_factor(matrix)
    except np.linalg.LinAlgError:  # the kernel's rounding outweighs this penalty
        return np.full(centred.shape[1], np.inf), np.zeros(centred.shape, matrix.dtype)
    coefficients, errors = times_inverse(factor, centred), np.zeros(centred.shape[1])
    for index in groups_by_size(groups):  # (group, size)
        rows = factor[index]
        blocks = (rows @ rows.swapaxes(1, 2)).astype(np.float64) - 1 / (n * penalty)
        undo = np.linalg.inv(blocks)
        left_out = undo * coefficients[index] if index.shape[1] == 1 else undo @ coefficients[index]
        errors += np.einsum("gsu,gsu->u", left_out, left_out)
    return errors, coefficients


def search(
    solve_at: Callable[[int], Solution], count: int, starts: np.ndarray, share: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each unit's best of `count` rising penalties, with its error and its coefficients.

    Units with one number in `share` get the penalty with their least summed error. The search
    begins at each unit's guess in `starts`.
    """
    totals = np.full((count, share.max() + 1), np.nan)
    best, errors = starts.copy(), np.full(len(share), np.inf)
    coefficients: np.ndarray = np.zeros(1, np.float32)
    wanted = {*starts.tolist(), *(starts - 1).tolist()}
    while todo := sorted(k for k in wanted if 0 <= k < count and np.isnan(totals[k, 0])):
        for k, (error, own) in zip(todo, side_by_side(solve_at, todo), strict=True):
            totals[k] = np.bincount(share, error)
            # Of equal errors, such as those of failures, the largest penalty leads.
            leads = count - 1 - np.nanargmin(totals[::-1].clip(max=1e300), axis=0)[share] == k
            if leads.any():
                best[leads], errors[leads] = k, error[leads]
                coefficients = np.where(leads, own, coefficients)
        for k, curve in {*zip(best.tolist(), share.tolist(), strict=True)}:
            below = k - 1
            while below >= 0 and totals[below, curve] < (1 + RISE) * totals[k, curve]:
                below -= 1
            if totals[k, curve]:  # units that never vary have no error
                wanted |= {k + 1, below}
    return best, errors, coefficients
