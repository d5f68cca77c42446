"""Measure any units' tuning as a physiologist would: search coarsely, then one curve at a time.

What a unit is shown depends on its own responses alone, so its curves are the same whichever other
units are measured with it. A grating that several units need is shown once.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np

from benchmark_core.errors import ContractError, InputError
from benchmark_core.scoring import gratings
from benchmark_core.scoring.gratings import GREY, ORIENTATIONS, PHASES, grating
from benchmark_core.scoring.tuning import TuningCurves

Respond = Callable[[np.ndarray], np.ndarray]  # from grey images, (image, y, x), to (image, unit)

MIN_SIDE = 8
BATCH = 64
ROUNDING = 1e-5  # of a unit's blank: a smaller response is float32's error
TIE = 1e-3  # responses this close are equal, so that rounding never chooses between gratings
RETESTS, RETEST_CONTRAST, REPEATABLE = 16, 0.999, 20
SEARCHED_DISCS = 3  # every third diameter is searched, which is a step of 4

# A unit's setting is a row of indices: which orientation, frequency and diameter.
ORIENTATION, FREQUENCY, DIAMETER = range(3)


def measure_tuning(
    respond: Respond,
    shape: tuple[int, int],
    centres: np.ndarray | None = None,
    thorough: bool = False,
    phases: int = 8,
) -> TuningCurves:
    """The tuning curves of a model's units. Their `.properties()` are bandwidths and the like.

    respond
        Maps grey images, float32 (image, y, x) in [0, 1], to outputs, (image, unit), of any sign.
    shape
        The images' (y, x). Use the model's own, so that nothing is resampled.
    centres
        (unit, 2), the row and column of each unit's field, as from `field_centres`. By default
        all are in the image's middle. Each distinct centre needs its own discs.
    thorough
        Search every orientation, frequency and disc, and show every size. It takes more images.
    phases
        How many F0 is the mean of. 4 saves nearly half the images, and serves complex cells; a
        simple cell with a high threshold may fall silent between them. F1/F0 always has 8.

    >>> edge = lambda images: images[:, 15:17].mean(axis=2) @ [[1], [-1]]
    >>> float(measure_tuning(edge, (32, 32)).properties()["preferred_orientation"][0])
    0.0
    """
    if min(shape) < MIN_SIDE:
        raise InputError(f"Gratings need {MIN_SIDE} pixels a side, not {shape}. Raise the size.")
    if phases not in (4, 8):
        raise InputError(f"phases must be 4 or 8, not {phases!r}.")
    screen = _Screen(respond, shape, centres, PHASES if phases == 8 else PHASES[1::2])
    best = _search(screen, thorough)
    # These two barely depend on the last step of orientation or frequency. Taking them at the
    # search's coarser values lets more units share each image.
    size, phase = _size_curves(screen, best, thorough), screen.responses(best, PHASES)
    for axis in (ORIENTATION, FREQUENCY):
        best[:, axis] = _best(screen.curves(best, axis))
    orientation = screen.curves(best, ORIENTATION)
    best[:, ORIENTATION] = _best(orientation)
    peak = np.nanmax(size, axis=1)
    floor = np.maximum(ROUNDING * np.abs(screen.blank), REPEATABLE * screen.retest_error())
    return TuningCurves(
        orientation,
        screen.curves(best, FREQUENCY),
        size,
        phase,
        screen.blank,
        peak > floor,
        screen.frequencies,
        screen.diameters,
        screen.images,
    )


def _search(screen: "_Screen", thorough: bool) -> np.ndarray:
    """Each unit's best setting, (unit, 3), on a chequerboard of orientations and frequencies."""
    discs = range(len(screen.diameters) - 1, -1, -1 if thorough else -SEARCHED_DISCS)
    settings = np.array(
        [
            (orientation, frequency, disc)
            for disc in discs
            for frequency in np.flatnonzero(screen.frequencies * screen.diameters[disc] >= 0.5)
            for orientation in range(len(ORIENTATIONS))
            if thorough or (orientation + frequency) % 2 == 0
        ]
    )
    every = np.broadcast_to(settings, (len(screen.blank), *settings.shape))
    return settings[_best(screen.f0(every))]


def _size_curves(screen: "_Screen", best: np.ndarray, thorough: bool) -> np.ndarray:
    """From the largest disc down. Under one wavelength, only while the response holds up."""
    curves = np.full((len(best), len(screen.diameters)), np.nan)
    wanted, settings = np.full(len(best), True), best.copy()
    for disc in reversed(range(len(screen.diameters))):
        settings[:, DIAMETER] = disc
        wanted |= thorough | (disc >= best[:, DIAMETER])
        wanted |= screen.diameters[disc] * screen.frequencies[best[:, FREQUENCY]] >= 1
        curves[wanted, disc] = screen.f0(settings[:, None], wanted)[wanted, 0]
        wanted &= curves[:, disc] > 0.5 * np.nanmax(curves, axis=1)
    return curves


def _best(responses: np.ndarray) -> np.ndarray:
    """For each unit, the first of its responses, (unit, option), that ties with its largest."""
    return (responses >= (1 - TIE) * responses.max(axis=1, keepdims=True)).argmax(axis=1)


def outputs_for(respond: Respond, images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Each image's outputs in turn, (unit,). The images are made and shown a batch at a time."""
    remaining = iter(images)
    while batch := list(islice(remaining, BATCH)):
        outputs = np.asarray(respond(np.stack(batch)), np.float64)
        if outputs.ndim != 2 or len(outputs) != len(batch):
            raise ContractError(
                f"{len(batch)} images gave shape {outputs.shape}. Return (image, unit)."
            )
        if not np.isfinite(outputs).all():
            raise ContractError(
                "The output has NaN or infinite values for a test image, such as a grating or "
                "plain grey. Look for a division by an image's contrast, which may be 0."
            )
        yield from outputs


class _Screen:
    """Shows gratings, and remembers the responses to them."""

    def __init__(
        self,
        respond: Respond,
        shape: tuple[int, int],
        centres: np.ndarray | None,
        phases: np.ndarray,
    ) -> None:
        self.respond, self.shape, self.phases, self.images = respond, shape, phases, 0
        self.frequencies, self.diameters = gratings.frequencies(shape), gratings.diameters(shape)
        self.counts = len(ORIENTATIONS), len(self.frequencies), len(self.diameters)
        (self.blank,) = self._show([np.full(shape, GREY, np.float32)])
        middle = (np.array(shape) - 1) / 2
        centres = np.tile(middle, (len(self.blank), 1)) if centres is None else np.asarray(centres)
        if centres.shape != (len(self.blank), 2) or not np.isfinite(centres).all():
            raise InputError(
                f"Give a finite row and column for each of the {len(self.blank)} units' centres, "
                f"not an array of shape {centres.shape}."
            )
        # Place 0 is the middle, where a grating that fills the image is shown to every unit.
        places, self.place = np.unique(centres, axis=0, return_inverse=True)
        self.places, self.place = np.vstack([middle, places]), self.place.ravel() + 1
        self.members = [
            np.flatnonzero((self.place == k) | (k == 0)) for k in range(len(places) + 1)
        ]
        self.known: dict[tuple[int, float], np.ndarray] = {}  # (condition, phase): of its members

    def curves(self, best: np.ndarray, axis: int) -> np.ndarray:
        """F0 at every value of one parameter, with the others at each unit's `best`."""
        settings = np.repeat(best[:, None], self.counts[axis], axis=1)
        settings[..., axis] = np.arange(self.counts[axis])
        return self.f0(settings)

    def f0(self, settings: np.ndarray, wanted: np.ndarray | bool = True) -> np.ndarray:
        """From (unit, option, 3) to (unit, option). It is 0 for units that are not `wanted`."""
        self._prepare(settings, self.phases, wanted)  # all at once, to fill the batches
        options = (self.responses(own, self.phases, wanted) for own in settings.swapaxes(0, 1))
        return np.stack([own.mean(axis=1) for own in options], axis=1)

    def responses(
        self, settings: np.ndarray, phases: np.ndarray, wanted: np.ndarray | bool = True
    ) -> np.ndarray:
        """From (unit, 3) to (unit, phase). It is 0 for units that are not `wanted`."""
        conditions = self._prepare(settings[:, None], phases, wanted)[:, 0]
        found = np.zeros((len(settings), len(phases)))
        for condition in np.unique(conditions[conditions >= 0]).tolist():
            units = np.flatnonzero(conditions == condition)
            columns = np.searchsorted(self.members[self._unpack(condition)[0]], units)
            found[units] = np.transpose([self.known[condition, p][columns] for p in phases])
        return found

    def retest_error(self) -> np.ndarray:
        """How far each unit's output moves when a grating changes imperceptibly, (unit,).

        A neuron's tuning is trusted because it repeats. A model repeats an identical image
        exactly, even if its output is a hash of the pixels, so the repeat here is nearly identical.
        """
        picks = zip(
            np.resize(ORIENTATIONS, RETESTS), np.resize(self.frequencies, RETESTS), strict=True
        )
        images = np.stack([grating(self.shape, *pick, phase=30) for pick in picks])
        fainter = GREY + RETEST_CONTRAST * (images - GREY)
        changes = np.subtract([*self._show(images)], [*self._show(fainter)])
        return np.median(np.abs(changes), axis=0)

    def _prepare(
        self, settings: np.ndarray, phases: np.ndarray, wanted: np.ndarray | bool
    ) -> np.ndarray:
        """Show what is new. Returns a number for each place and setting, or -1 if not `wanted`."""
        place = np.where(settings[..., DIAMETER] == len(self.diameters) - 1, 0, self.place[:, None])
        index = place, *np.moveaxis(settings, -1, 0)
        conditions = np.ravel_multi_index(index, (len(self.places), *self.counts))
        conditions = np.where(np.reshape(wanted, (-1, 1)), conditions, -1)
        needed = np.unique(conditions[conditions >= 0]).tolist()
        new = [(c, p) for c in needed for p in phases.tolist() if (c, p) not in self.known]
        for key, outputs in zip(new, self._show(self._image(*key) for key in new), strict=True):
            units = self.members[self._unpack(key[0])[0]]
            self.known[key] = np.maximum(outputs - self.blank, 0)[units].astype(np.float32)
        return conditions

    def _unpack(self, condition: int) -> tuple[np.intp, ...]:
        return np.unravel_index(condition, (len(self.places), *self.counts))

    def _image(self, condition: int, phase: float) -> np.ndarray:
        place, orientation, frequency, disc = self._unpack(condition)
        values = ORIENTATIONS[orientation], self.frequencies[frequency], phase, self.diameters[disc]
        return grating(self.shape, *values, tuple(self.places[place]))

    def _show(self, images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for outputs in outputs_for(self.respond, images):
            self.images += 1
            yield outputs
