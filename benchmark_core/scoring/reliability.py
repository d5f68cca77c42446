"""What repeats say about each unit's noise, and the scores that correct for it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Noise:
    """Per unit, and NaN where under half of the stimuli were repeated.

    `signal_power` and `ccmax` are also NaN where the signal power is not above 0.
    """

    signal_power: np.ndarray
    normalised_noise_power: np.ndarray
    ccmax: np.ndarray
    total_variance: np.ndarray
    noise_variance: np.ndarray
    within: np.ndarray  # the summed squares of trials about their stimulus's mean
    counts: np.ndarray  # (stimulus, unit)

    @property
    def fev(self) -> np.ndarray:
        return 1 - self.noise_variance / self.total_variance


def measure_noise(trials: np.ndarray) -> Noise:
    """From (repeat, stimulus, unit), NaN where there was no trial.

    Signal power (Sahani & Linden 2003) is (n Var(y) - TP) / (n - 1). Here it is written as
    Var(y) less the noise in the mean y, which is the same for n repeats and allows ragged ones.
    CCmax = sqrt(SP / Var(y)) (Schoppe et al. 2016).
    """
    seen = np.isfinite(trials)
    counts = seen.sum(axis=0)
    repeated = counts > 1
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.where(seen, trials, 0).sum(axis=0, dtype=np.float64) / counts
        deviations = np.where(seen, trials - mean, 0)
        within = np.square(deviations).sum(axis=0)
        noise_variance = np.where(repeated, within / (counts - 1), 0).sum(0) / repeated.sum(0)
        noise_variance[repeated.mean(axis=0) < 0.5] = np.nan

        # TP is a variance within each repeat, so a repeat's own offset is not noise.
        deviations -= deviations.sum(axis=1, keepdims=True) / np.maximum(seen.sum(1), 1)[:, None]
        scatter = np.where(seen, np.square(deviations), 0).sum(axis=0)
        trial_noise = np.where(repeated, scatter / (counts - 1), noise_variance)
        variance = mean.var(axis=0)
        signal = variance - (trial_noise / counts).mean(axis=0)
        noise_share = 1 - signal / (signal + trial_noise.mean(axis=0))
        signal[~(signal > 0) | np.isnan(noise_variance)] = np.nan

        n_trials = counts.sum(axis=0)
        grand = (counts * mean).sum(axis=0) / n_trials
        between = (counts * np.square(mean - grand)).sum(axis=0)
        total = (between + within.sum(axis=0)) / (n_trials - 1)
        ccmax = np.sqrt(signal / variance)
    return Noise(signal, noise_share, ccmax, total, noise_variance, within.sum(axis=0), counts)


def spe(prediction: np.ndarray, mean: np.ndarray, noise: Noise) -> np.ndarray:
    """Signal power explained: (Var(y) - Var(y - x)) / SP, for (stimulus, unit) arrays."""
    return (mean.var(axis=0) - (mean - prediction).var(axis=0)) / noise.signal_power


def feve(prediction: np.ndarray, mean: np.ndarray, noise: Noise) -> np.ndarray:
    """1 - (MSE - s2) / (V - s2), with the error against single trials (Cadena et al. 2019)."""
    squares = (noise.counts * np.square(mean - prediction)).sum(axis=0) + noise.within
    explainable = noise.total_variance - noise.noise_variance
    error = squares / np.maximum(noise.counts.sum(axis=0), 1) - noise.noise_variance
    return 1 - error / np.where(explainable > 0, explainable, np.nan)
