"""A dataset of tuning properties: how many neurons had each value. See docs/tuning.md."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple

import numpy as np

from benchmark_core.errors import InputError, unknown
from benchmark_core.limits import refuse_past
from benchmark_core.scoring import gratings
from benchmark_core.scoring.bootstrap import MIN_GROUPS

SIDE = 128  # pixels, for a model that takes images of any size
MAX_NEURONS, MAX_BINS = 20_000, 100


class Property(NamedTuple):
    """`degrees` is the power of degrees of visual angle in its unit."""

    title: str
    degrees: int = 0


PROPERTIES = {
    "circular_variance": Property("Circular variance"),
    "orientation_bandwidth": Property("Orientation half-width, degrees"),
    "orthogonal_to_preferred": Property("Orthogonal / preferred"),
    "f1_to_f0": Property("F1 / F0"),
    "frequency_bandwidth": Property("Frequency band, 100 low / high"),
    "suppression_index": Property("Suppression index"),
    "surround_to_summation": Property("Surround / summation"),
    "peak_frequency": Property("Peak frequency, cycles / degree", -1),
    "field_size": Property("Field size, degrees", 1),
}


@dataclass(frozen=True)
class Histogram:
    """The distribution of one tuning property among recorded neurons.

    name
        The property: docs/tuning.md lists and defines them.
    edges
        (bin + 1,), rising. A bin holds its lower edge, and the end bins all that lies beyond.
    counts
        (animal, bin) where each neuron's animal is known, and otherwise (bin,).
    study
        Histograms that share any neuron must have the same study, and its animals in one order.

    For example, `Histogram("f1_to_f0", [0, 1, 2], [178, 130], study="Ours", area="V1")`.
    """

    name: str
    edges: Sequence[float] | np.ndarray
    counts: Sequence[int] | Sequence[Sequence[int]] | np.ndarray
    _: KW_ONLY
    study: str
    area: str = "unknown"

    @property
    def by_animal(self) -> bool:
        return np.ndim(self.counts) == 2

    @property
    def ranked(self) -> bool:
        """A property in degrees is not: it says as much of a declared scale as of the model."""
        return not PROPERTIES[self.name].degrees

    @property
    def groups(self) -> np.ndarray:
        """What is resampled, (group, bin): each animal's counts, or else a row for each neuron."""
        counts = np.asarray(self.counts)
        return counts if self.by_animal else np.eye(len(counts), dtype=int).repeat(counts, axis=0)

    @property
    def sample(self) -> str:
        """Histograms of one sample have the same groups, and are resampled together. Without
        animals, we can't tell which neuron of one is which of another, so each is its own."""
        return self.study if self.by_animal else f"{self.study}: {self.name}"

    @property
    def totals(self) -> np.ndarray:
        """The neurons in each bin, (bin,)."""
        return np.atleast_2d(self.counts).sum(axis=0)

    def count(self, values: np.ndarray) -> np.ndarray:
        """How many of some units' values, (unit,), fall in each bin: (bin,)."""
        bins = np.searchsorted(np.asarray(self.edges)[1:-1], values, side="right")
        return np.bincount(bins, minlength=len(self.edges) - 1)


def checked_histograms(histograms: Sequence[Histogram]) -> list[Histogram]:
    """As arrays, in the order of `PROPERTIES`."""
    found: dict[str, Histogram] = {}
    animals: dict[str, int] = {}
    for own in map(_checked, histograms):
        if found.setdefault(own.name, own) is not own:
            raise InputError(f"There are two histograms of {own.name}. Pool them, or keep one.")
        if own.by_animal and animals.setdefault(own.study, len(own.counts)) != len(own.counts):
            raise InputError(
                f"The histograms of {own.study} differ in their number of animals. Give each a "
                "row for every animal, with zeros where it has no neuron."
            )
    if len({own.area for own in found.values()}) > 1:
        raise InputError("The histograms are of several areas. Make a dataset for each area.")
    if not any(own.ranked for own in found.values()):
        raise InputError("Properties in degrees are not ranked. Add one that needs no degrees.")
    return [found[name] for name in PROPERTIES if name in found]


def neurons_in(histograms: Sequence[Histogram]) -> int:
    """Counting each study's largest histogram."""
    most = {own.study: own.totals.sum() for own in sorted(histograms, key=lambda h: h.totals.sum())}
    return int(sum(most.values()))


def sample_gratings() -> np.ndarray:
    """A few like those that a model will be shown, to know it by: uint8 (image, y, x)."""
    shape, count = (SIDE, SIDE), len(gratings.ORIENTATIONS)
    frequencies = np.resize(gratings.frequencies(shape)[:2:-1], count)
    diameters = np.resize(gratings.diameters(shape)[:4:-1], count)
    values = zip(gratings.ORIENTATIONS, frequencies, diameters, strict=True)
    images = [gratings.grating(shape, angle, f, diameter=d) for angle, f, d in values]
    return np.rint(255 * np.array(images)).astype(np.uint8)


def _checked(own: Histogram) -> Histogram:
    if own.name not in PROPERTIES:
        raise unknown("tuning property", str(own.name), PROPERTIES)
    what = f"The histogram of {own.name}"
    try:
        edges, counts = np.array(own.edges, float), np.array(own.counts, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} needs numbers, with as many bins for each animal.") from error
    if (
        edges.ndim != 1
        or len(edges) < 3
        or not (np.isfinite(edges).all() and min(np.diff(edges)) > 0)
    ):
        raise InputError(f"{what} needs three or more edges, finite and rising.")
    if counts.ndim not in (1, 2) or counts.shape[-1] != len(edges) - 1:
        raise InputError(
            f"{what} has {len(edges)} edges and counts of shape {counts.shape}. Give "
            f"{len(edges) - 1} counts, or that many for each animal."
        )
    if not ((counts >= 0) & (counts == np.rint(counts))).all():
        raise InputError(f"{what} needs whole numbers of neurons, not shares of them.")
    refuse_past(f"{what}'s neurons", counts.sum(), MAX_NEURONS, "Count a sample of them.")
    refuse_past(f"{what}'s bins", counts.shape[-1], MAX_BINS, "Join neighbouring bins.")
    own = replace(
        own, edges=edges, counts=counts.astype(int), study=str(own.study), area=str(own.area)
    )
    if own.groups.any(axis=1).sum() < MIN_GROUPS:
        raise InputError(
            f"{what} needs {MIN_GROUPS} or more animals or neurons to resample. With fewer "
            "animals, give one row of counts."
        )
    return own
