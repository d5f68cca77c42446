"""What a dataset plugin returns. `benchmark_core.data.prepare` checks it and puts it in order."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from benchmark_core.data.histograms import Histogram
from benchmark_core.data.view import View

if TYPE_CHECKING:
    import pandas as pd

Labels = Sequence[Any] | np.ndarray


@dataclass(frozen=True)
class Session:
    """Units that were recorded together.

    responses
        (row, unit) or (repeat, row, unit), NaN where there was no trial.
    stimuli
        The stimulus id of each row; by default all the dataset's stimuli, in their order.
        Rows with the same id are repeats, so a trial table needs no padding.
    subject, name
        The animal, and the session's own name; by default the animal's.
    area
        One name, or one for each unit.
    units
        An id for each unit; by default the column numbers, from 0.
    true_rates
        (row, unit), the noise-free responses of simulated units.
    window, trial_order
        For `v1bench inspect`: the time window in words, and (row,), the time or number of each
        row's trial, from which it measures slow drift.

    For example, `Session(counts, subject="monkey1", area="V1")`.
    """

    responses: np.ndarray
    _: KW_ONLY
    subject: str = "subject"
    name: str = ""
    area: str | Labels = "unknown"
    stimuli: Labels | None = None
    units: Labels | None = None
    true_rates: np.ndarray | None = None
    window: str = ""
    trial_order: np.ndarray | None = None

    def __repr__(self) -> str:
        areas = "+".join(dict.fromkeys(map(str, np.ravel(self.area))))
        return (
            f"<Session {str(self.name or self.subject)!r} of {str(self.subject)!r}: "
            f"responses {np.shape(self.responses)}, area {areas}>"
        )


@dataclass(frozen=True)
class SubjectRDM:
    """One subject's dissimilarities, square or condensed, over `stimuli` (by default all).

    Several RDMs of one subject and area over the same stimuli are averaged.

    For example, `SubjectRDM(1 - np.corrcoef(patterns), subject="S01", area="V1")`.
    """

    rdm: np.ndarray
    _: KW_ONLY
    subject: str
    area: str = "unknown"
    stimuli: Labels | None = None

    def __repr__(self) -> str:
        return f"<SubjectRDM of {str(self.subject)!r}: {np.shape(self.rdm)}, area {self.area}>"


@dataclass(frozen=True)
class Dataset:
    """Stimuli, with either recording sessions or RDMs; or else `histograms` alone.

    images
        (stimulus, y, x[, rgb]), or a sequence of (y, x[, rgb]) arrays, which may differ in size.
        A sequence may decode on access, if it can be pickled.
    histograms
        Of neurons' tuning properties. They take no images: models are shown gratings.
    ids
        One for each stimulus, compared as text; by default the row numbers, from 0.
    group, subset, split
        One label for each stimulus. A group is held out whole; `group="none"` declares that
        similar images are independent. Each subset is also scored alone. `split` is "train"
        or "validation"; without one, stimuli are held out in folds.
    degrees
        The visual angle of the images' longer side.
    pixel_range
        The stored values of black and white. By default: see docs/protocol.md.
    background
        The grey, from 0 to 1, that pads the images.
    view
        The part of the images that models are shown: a `View`, or "full". By default it is found.
    aligned
        True declares that rows are paired with the right stimuli, so no other order is tried.
    independent
        True declares that similar images in different groups are separate conditions.

    For example, `Dataset(images, [Session(counts, area="V1")], group=movie_of_each_image)`.
    """

    images: np.ndarray | Sequence[np.ndarray] = ()
    sessions: Sequence[Session] = ()
    _: KW_ONLY
    rdms: Sequence[SubjectRDM] = ()
    histograms: Sequence[Histogram] = ()
    ids: Labels | None = None
    group: Labels | Literal["none"] | None = None
    subset: Labels | None = None
    split: Labels | None = None
    degrees: float | None = None
    pixel_range: tuple[float, float] | None = None
    background: float = 0.5
    view: View | Literal["auto", "full"] = "auto"
    aligned: bool = False
    independent: bool = False
    simulated: bool = False
    name: str = "dataset"

    def __repr__(self) -> str:
        units = sum(sum(np.shape(session.responses)[-1:]) for session in self.sessions)
        recorded = f"{len(self.sessions)} sessions, {units:,} units"
        recorded = f"{len(self.rdms)} RDMs" if self.rdms else recorded
        holds = f"{len(self.images):,} images, {recorded}"
        holds = f"{len(self.histograms)} histograms" if self.histograms else holds
        return f"<Dataset {self.name!r}{' (simulated)' * self.simulated}: {holds}>"

    def mean_responses(self) -> "pd.DataFrame":
        """Every unit's responses, averaged over repeats, and NaN where it has no trial.

        There is a row for each image, in the order of `images`, indexed by its id as text. The
        columns are (subject, session, area, unit), as in a run's `units`.

        For example, `dataset.mean_responses().xs("V1", axis=1, level="area")`.
        """
        from benchmark_core.data.sessions import mean_responses

        return mean_responses(self)
