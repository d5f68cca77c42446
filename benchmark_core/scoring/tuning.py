"""From tuning curves to the properties that physiologists report. See docs/tuning.md."""

from dataclasses import dataclass, replace

import numpy as np

from benchmark_core.scoring.gratings import ORIENTATIONS

CRITERION = 0.5**0.5  # of the peak, where a bandwidth is measured
MIN_SUPPRESSION = 0.1  # below it, a unit has no surround to measure
# Neurons counted if they fired 5 spikes/s, where the median neuron's peak was 33.8.
RESPONSIVE = 5 / 33.8
NEGLIGIBLE = 1e-4  # of the strongest unit's peak: such units don't count towards the median
FINE = 60  # interpolated points from one measured value to the next


@dataclass(frozen=True)
class TuningCurves:
    """Each unit's curves, each taken at its best values of the other parameters.

    A response is what a unit gives above its `blank`, or else 0. All curves but `phase` are F0,
    the mean response over phases.

    orientation, frequency, size, phase
        (unit, value), at `gratings.ORIENTATIONS`, `frequencies`, `diameters` and
        `gratings.PHASES`. `size` is NaN for discs too small to have been worth showing.
    blank
        (unit,), its output for plain grey.
    driven
        (unit,), whether gratings raise it above its blank, and do so repeatably.
    frequencies, diameters
        Rising, in cycles per pixel and in pixels. The last disc fills the image.
    images
        How many were shown.
    """

    orientation: np.ndarray
    frequency: np.ndarray
    size: np.ndarray
    phase: np.ndarray
    blank: np.ndarray
    driven: np.ndarray
    frequencies: np.ndarray
    diameters: np.ndarray
    images: int = 0

    def of(self, units: np.ndarray | slice) -> "TuningCurves":
        """The curves of just these units."""
        names = "orientation", "frequency", "size", "phase", "blank", "driven"
        return replace(self, **{name: getattr(self, name)[units] for name in names})

    def responsive(self) -> np.ndarray:
        """Which units a physiologist would keep, (unit,). It compares them with one another, so
        they should be of one layer; it doesn't depend on that layer's gain."""
        peak = np.where(self.driven, np.nanmax(self.size, axis=1), 0)
        active = peak > NEGLIGIBLE * peak.max(initial=0)
        return peak >= RESPONSIVE * np.median(peak[active]) if active.any() else active

    def properties(self) -> dict[str, np.ndarray]:
        """Each property of each unit, (unit,). It is NaN where the unit is not `driven`, or lacks
        it, as an untuned unit lacks a bandwidth.

        Angles are in degrees, `peak_frequency` in cycles per pixel and diameters in pixels.
        """
        with np.errstate(invalid="ignore", divide="ignore"):
            preferred, half_width = orientation_peak(self.orientation)
            peak, low_to_high = frequency_peak(self.frequency, self.frequencies)
            suppression, summation, surround = size_tuning(self.size, self.diameters)
            found = {
                "preferred_orientation": preferred,
                "circular_variance": circular_variance(self.orientation),
                "orientation_bandwidth": half_width,
                "orthogonal_to_preferred": orthogonal_to_preferred(self.orientation),
                "f1_to_f0": f1_to_f0(self.phase),
                "peak_frequency": peak,
                "frequency_bandwidth": low_to_high,
                "suppression_index": suppression,
                "summation_diameter": summation,
                "surround_diameter": surround,
                "surround_to_summation": surround / summation,
            }
        return {name: np.where(self.driven, values, np.nan) for name, values in found.items()}


def f1_to_f0(curves: np.ndarray) -> np.ndarray:
    """From (unit, phase), over one cycle. A half-rectified linear cell gives pi / 2."""
    return 2 * np.abs(np.fft.fft(curves)[:, 1]) / curves.sum(axis=1)


def circular_variance(curves: np.ndarray) -> np.ndarray:
    """From (unit, orientation): 0 if one orientation drives the unit, and 1 if all do alike."""
    return 1 - np.abs(curves @ np.exp(2j * np.radians(ORIENTATIONS))) / curves.sum(axis=1)


def orthogonal_to_preferred(curves: np.ndarray) -> np.ndarray:
    """From (unit, orientation): the response at right angles to the best, over the best."""
    orthogonal = np.roll(curves, len(ORIENTATIONS) // 2, axis=1)
    return orthogonal[np.arange(len(curves)), curves.argmax(axis=1)] / curves.max(axis=1)


def orientation_peak(curves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (unit, orientation): the preferred orientation, and the half-width at 0.707 of it."""
    from scipy.interpolate import CubicSpline

    smooth = curves + 0.4 * (np.roll(curves, 1, axis=1) + np.roll(curves, -1, axis=1))
    closed = np.hstack([smooth, smooth[:, :1]])
    angles = np.linspace(0, 180, FINE * len(ORIENTATIONS), endpoint=False)
    fine = CubicSpline([*ORIENTATIONS, 180], closed, axis=1, bc_type="periodic")(angles)
    peak = fine.argmax(axis=1)
    around = np.concatenate([angles - 180, angles, angles + 180])
    below, above = _flanks(np.tile(fine, 3), peak + len(angles), around)
    return angles[peak], (above - below) / 2


def frequency_peak(curves: np.ndarray, frequencies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (unit, frequency): the best frequency, and 100 low / high at 0.707 of its response.

    So a larger bandwidth figure means narrower tuning, as in Schiller et al. (1976).
    """
    from scipy.interpolate import CubicSpline

    padded = np.pad(curves, ((0, 0), (1, 1)), mode="edge")
    smooth = curves + 0.2 * (padded[:, :-2] + padded[:, 2:])
    logs = np.log(frequencies)
    steps = np.linspace(logs[0], logs[-1], FINE * (len(logs) - 1) + 1)
    fine = CubicSpline(logs, smooth, axis=1)(steps)
    peak = fine.argmax(axis=1)
    below, above = _flanks(fine, peak, steps)
    return np.exp(steps[peak]), 100 * np.exp(below - above)


def size_tuning(
    curves: np.ndarray, diameters: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From (unit, diameter): the suppression index; the diameter that first gives 95% of the peak;
    and, if the unit is suppressed, the first past the peak within 5% of the last response."""
    shown, curves = np.isfinite(curves), np.nan_to_num(curves)
    peak, last, logs = curves.max(axis=1), curves[:, -1], np.log(diameters)
    suppression = 1 - last / peak
    rising = _first_reaching(curves, 0.95 * peak, shown.argmax(axis=1), logs)
    falling = _first_reaching(-curves, -1.05 * last, curves.argmax(axis=1), logs)
    surround = np.where(suppression > MIN_SUPPRESSION, np.exp(falling), np.nan)
    return suppression, np.exp(rising), surround


def _flanks(curves: np.ndarray, peak: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest x on each side of the peak at which a curve has fallen to the criterion."""
    level = CRITERION * curves[np.arange(len(curves)), peak]
    below = _first_reaching(-curves[:, ::-1], -level, len(x) - 1 - peak, x[::-1])
    return below, _first_reaching(-curves, -level, peak, x)


def _first_reaching(
    curves: np.ndarray, level: np.ndarray, start: np.ndarray, x: np.ndarray
) -> np.ndarray:
    """The x, interpolated, at which each curve first rises to its level from `start` on; or NaN."""
    reached = (curves >= level[:, None]) & (np.arange(len(x)) >= start[:, None])
    units, after = np.arange(len(curves)), reached.argmax(axis=1)
    before = np.maximum(after - 1, start)
    rise = curves[units, after] - curves[units, before]
    share = (level - curves[units, before]) / np.where(rise > 0, rise, np.inf)
    return np.where(reached.any(axis=1), x[before] + share * (x[after] - x[before]), np.nan)
