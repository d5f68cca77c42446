"""Spearman correlation between RDMs in every bootstrap draw, with one sort for all of them.

A draw that holds group g c_g times holds the pair (i, j) w = c_g(i) c_g(j) times. Its mid-rank is
the summed weight of the smaller entries plus half that of its ties, so ranking a draw is a running
sum along the sorted entries. A group never meets its own copy, as such pairs are not in the list.
"""

from collections.abc import Sequence

import numpy as np
from numba import njit

from benchmark_core.parallel import side_by_side

LANES = 128  # draws ranked at once, so that each cache miss serves many

Sorted = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def rdm_match(
    subjects: np.ndarray,
    models: Sequence[np.ndarray],
    first: np.ndarray,
    second: np.ndarray,
    counts: np.ndarray,
    threads: int = 1,
) -> np.ndarray:
    """Each model's Spearman correlation with each subject, averaged over subjects: (model, draw).

    subjects
        (subject, pair).
    models
        Each (pair,), or (subject, pair) if it has an RDM for each subject.
    first, second
        The groups that each pair compares, as columns of `counts`, (draw, group).

    A constant RDM scores 0, and a draw with no pair NaN.
    """
    layout = np.argsort(subjects[0])  # so that one sweep, at least, walks memory in order
    first, second = first[layout], second[layout]

    def sort(rdm: np.ndarray) -> Sorted:
        rdm = rdm[layout]
        order = np.argsort(rdm).astype(np.uint32)
        values = rdm[order]
        ends = np.append(np.flatnonzero(values[1:] != values[:-1]) + 1, len(rdm)).astype(np.uint32)
        return order, first[order].astype(np.uint32), second[order].astype(np.uint32), ends

    neural, *sorts = side_by_side(
        lambda rdms: [sort(rdm) for rdm in np.atleast_2d(rdms)], [subjects, *models], threads
    )
    shared = [m for m, model in enumerate(sorts) if len(model) == 1]
    own = [m for m, model in enumerate(sorts) if len(model) > 1]
    width = min(LANES, -(-len(counts) // 32) * 32)  # a few draws needn't cost as much as 128
    padded = np.ones((-(-len(counts) // width) * width, counts.shape[1]), counts.dtype)
    padded[: len(counts)] = counts
    scores = np.zeros((len(models), len(padded)))

    def work(starts: range) -> None:
        target = np.empty((len(first), width), np.float32)
        for start in starts:
            lanes = slice(start, start + width)
            weights = np.ascontiguousarray(padded[lanes].T, np.float32)
            total = _total(*neural[0][1:3], weights)
            if shared:
                _set_target(target, neural, weights, total)
                for m in shared:
                    scores[m, lanes] = _correlate(sorts[m][0], weights, total, target)
            for s in range(len(neural) if own else 0):
                _set_target(target, neural[s : s + 1], weights, total)
                for m in own:
                    scores[m, lanes] += _correlate(sorts[m][s], weights, total, target)
            scores[:, lanes] = np.where(total > 0, scores[:, lanes] / len(neural), np.nan)

    shares = (range(k * width, len(padded), threads * width) for k in range(threads))
    list(side_by_side(work, shares, threads))
    return scores[:, : len(counts)]


def _set_target(
    target: np.ndarray, rdms: Sequence[Sorted], weights: np.ndarray, total: np.ndarray
) -> None:
    """Sum the RDMs' unit-norm ranks, so that a model meets all of them in one sweep."""
    target[:] = 0
    for rdm in rdms:
        _sweep(*rdm, weights, total, target, _inverse_norm(rdm, weights, total), True)


def _correlate(
    rdm: Sorted, weights: np.ndarray, total: np.ndarray, target: np.ndarray
) -> np.ndarray:
    product, squares = _sweep(*rdm, weights, total, target, total, False)
    return product / np.sqrt(np.where(squares > 0, squares, np.inf))


def _inverse_norm(rdm: Sorted, weights: np.ndarray, total: np.ndarray) -> np.ndarray:
    # With one row, the target is only a stand-in, and always in cache.
    order = np.zeros_like(rdm[0])
    target = np.zeros((1, weights.shape[1]), np.float32)
    squares = _sweep(order, *rdm[1:], weights, total, target, total, False)[1]
    return 1 / np.sqrt(np.where(squares > 0, squares, np.inf))


@njit(cache=True, nogil=True)
def _total(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total = np.zeros(weights.shape[1])
    for k in range(len(first)):
        i, j = first[k], second[k]
        for d in range(len(total)):
            total[d] += weights[i, d] * weights[j, d]
    return total


@njit(cache=True, nogil=True)
def _sweep(
    order: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    total: np.ndarray,
    target: np.ndarray,
    scale: np.ndarray,
    write: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Rank the sorted entries in each draw; return sum(rank * target) and sum(w * rank^2).

    With `write`, add scale * w * rank to the target instead. `ends` closes each run of ties.
    """
    lanes, half = weights.shape[1], np.float32(0.5)
    below = (-total / 2).astype(np.float32)  # exact: ranks are halves, far below 2^23
    tied = np.empty(lanes, np.float32)
    product, squares = np.zeros(lanes), np.zeros(lanes)
    start = warmed = 0
    for end in ends:
        if start >= warmed:
            # Touching the coming rows in a tight loop lets their cache misses overlap.
            warmed = min(start + 128, len(order))
            touched = np.float32(0)
            for k in range(start, warmed):
                for d in range(0, lanes, 16):
                    touched += target[order[k], d]
            tied[0] = touched  # unused, but keeps the loads from being optimised away
        if end == start + 1 and not write:  # nearly all the work, so it gets one fused loop
            i, j, pair = first[start], second[start], order[start]
            for d in range(lanes):
                w = weights[i, d] * weights[j, d]
                rank = below[d] + half * w
                below[d] += w
                product[d] += target[pair, d] * rank
                squares[d] += w * rank * rank
        else:
            tied[:] = 0
            for k in range(start, end):
                i, j = first[k], second[k]
                for d in range(lanes):
                    tied[d] += weights[i, d] * weights[j, d]
            for k in range(start, end):
                i, j, pair = first[k], second[k], order[k]
                for d in range(lanes):
                    w = weights[i, d] * weights[j, d]
                    rank = below[d] + half * tied[d]
                    product[d] += target[pair, d] * rank
                    squares[d] += w * rank * rank
                    if write:
                        target[pair, d] += scale[d] * w * rank
            for d in range(lanes):
                below[d] += tied[d]
        start = end
    return product, squares
