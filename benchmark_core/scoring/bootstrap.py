"""Uncertainty: a bootstrap over groups of stimuli, with Student's t."""

import hashlib
from functools import lru_cache

import numpy as np

N_DRAWS = 1000
MIN_GROUPS = 3


def generator(name: str) -> np.random.RandomState:
    """A stream that depends on its name alone. NumPy keeps RandomState's the same for ever."""
    return np.random.RandomState(np.frombuffer(hashlib.sha256(name.encode()).digest(), "<u4"))


@lru_cache(maxsize=8)
def draw_counts(n_groups: int, n_draws: int = N_DRAWS) -> np.ndarray:
    """How often each group is drawn, (1 + draw, group). Row 0 is the data itself."""
    random = generator("bootstrap")
    counts = np.ones((1 + n_draws, n_groups), np.uint8)
    for row in counts[1:]:
        row[:] = np.bincount(random.randint(n_groups, size=n_groups), minlength=n_groups)
    counts.flags.writeable = False
    return counts


def standard_error(draws: np.ndarray, n_groups: int) -> np.ndarray:
    """SD along the last axis times sqrt(G / (G - 1)). Draws that gave no score are left out."""
    return np.nanstd(draws, axis=-1, ddof=1) * np.sqrt(n_groups / (n_groups - 1))


def half_width(draws: np.ndarray, n_groups: int, level: float = 0.95) -> np.ndarray:
    """Half the width of the interval about a score, with G - 1 degrees of freedom."""
    from scipy.special import stdtrit

    return stdtrit(n_groups - 1, (1 + level) / 2) * standard_error(draws, n_groups)
