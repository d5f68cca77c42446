"""A dataset as it is scored. Stimuli are numbered in the natural order of their ids."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from benchmark_core.data.histograms import Histogram
from benchmark_core.data.stimuli import Stimuli
from benchmark_core.data.view import WHOLE, View
from benchmark_core.fingerprint import LENGTH, digest
from benchmark_core.scoring.reliability import Noise, Trials, measure_noise
from benchmark_core.scoring.splits import Split

ALL = "all"
MAX_PADDED = 2**32  # values; padding more than this, even to hash it, would take minutes


@dataclass(frozen=True)
class StimulusTable:
    """The images, and the design's labels for each: arrays of shape (stimulus,).

    groups
        Integers. The stimuli of a group are held out together.
    subsets
        Names, "" for none.
    validation
        True for the held-out side of a declared split; None if there is no such split.
    """

    stimuli: Stimuli
    groups: np.ndarray
    subsets: np.ndarray
    validation: np.ndarray | None
    groups_declared: bool

    def in_subset(self, subset: str, stimuli: np.ndarray) -> np.ndarray:
        return np.full(len(stimuli), True) if subset == ALL else self.subsets[stimuli] == subset


@dataclass(frozen=True)
class SessionGroup:
    """The units of all sessions that saw the same stimuli, and so share their fits.

    stimuli, groups
        (stimulus,): each one's row in the `StimulusTable`, and its group.
    splits, held_out
        Each fold's training and held-out rows of `stimuli`, and all the held-out ones.
    responses
        (stimulus, unit), averaged over repeats, less `offset`.
    trials
        The single trials of the held-out stimuli, less `offset`. None if most have only one.
    session, subject, area, unit
        (unit,), as text.
    offset
        (unit,): a baseline that dwarfs the responses, such as 1e9, and otherwise 0. Add it to
        predictions to get the units that the responses were given in.
    with_offset
        The averages of the responses as given, if there is an offset.
    views
        (fold, unit): the `View` of each fit. A further last row is for a fit to all the stimuli.

    The responses that predictions are scored against are `group.responses[group.held_out]`.
    """

    stimuli: np.ndarray
    groups: np.ndarray
    splits: list[Split]
    held_out: np.ndarray
    responses: np.ndarray
    trials: Trials | None
    session: np.ndarray
    subject: np.ndarray
    area: np.ndarray
    unit: np.ndarray
    offset: np.ndarray
    with_offset: np.ndarray | None = None
    views: np.ndarray = field(default_factory=lambda: np.array(WHOLE))

    @property
    def scored(self) -> np.ndarray:
        """The held-out stimuli."""
        return self.stimuli[self.held_out]

    @property
    def given_responses(self) -> np.ndarray:
        """`responses` with their offset."""
        return self.responses if self.with_offset is None else self.with_offset

    @cached_property
    def fold(self) -> np.ndarray:
        """The split that holds out each scored stimulus."""
        fold = np.zeros(len(self.stimuli), int)
        for k, (_, test) in enumerate(self.splits):
            fold[test] = k
        return fold[self.held_out]

    @cached_property
    def noise(self) -> Noise | None:
        return None if self.trials is None else measure_noise(self.trials)

    def with_units(self, units: np.ndarray) -> "SessionGroup":
        """Just these columns of the responses."""
        names = "responses", "session", "subject", "area", "unit", "offset", "with_offset"
        own = {k: v[..., units] for k in names if (v := getattr(self, k)) is not None}
        trials = self.trials and self.trials.select(np.arange(len(self.held_out)), units)
        views = self.views[:, units] if self.views.ndim else self.views
        return replace(self, trials=trials, views=views, **own)

    def views_in(self, fold: int) -> np.ndarray:
        """Each unit's view in one fold; -1 gives those of a fit that holds no fold out."""
        return self.views[fold] if self.views.ndim else np.full(len(self.unit), self.views)

    def sessions(self) -> list[np.ndarray]:
        """Each session's columns."""
        return [np.flatnonzero(self.session == name) for name in dict.fromkeys(self.session)]


@dataclass(frozen=True)
class SubjectUnits:
    """Where some of the units behind a subject's RDM are.

    session_group
        Its number in `PreparedDataset.session_groups`.
    rows, columns
        The RDM's stimuli among the group's held-out ones, and the subject's units.
    offset
        Those units' `SessionGroup.offset`.
    """

    session_group: int
    rows: np.ndarray
    columns: np.ndarray
    offset: np.ndarray

    def take(self, per_group: Sequence[np.ndarray]) -> np.ndarray:
        """Its part of arrays, one for each session group, that end in (held-out stimulus, unit)."""
        return per_group[self.session_group][..., self.rows[:, None], self.columns]


@dataclass(frozen=True)
class SubjectRDMs:
    """The RDMs of the subjects who saw the same held-out stimuli, in one area.

    stimuli
        Rows of the `StimulusTable`.
    rdms
        (subject, pair), with the pairs of `stimuli` in the order of `scipy`'s `pdist`.
    members
        For each subject, the units behind its RDM. Empty where the dataset gave only RDMs.
    views
        (subject, part, part): the `View` of a model's RDM for the pairs between two of the
        stimuli's `parts`.
    """

    area: str
    stimuli: np.ndarray
    subjects: list[str]
    rdms: np.ndarray
    members: list[list[SubjectUnits]]
    views: np.ndarray = field(default_factory=lambda: np.array(WHOLE))


@dataclass(frozen=True)
class Presentation:
    """One pass of some `stimuli` through a model, and the numbers of what that pass serves."""

    stimuli: np.ndarray
    view: View
    session_groups: list[int] = field(default_factory=list)
    rdm_sets: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class PreparedDataset:
    """A checked dataset in the one order that every score is computed from: `prepare(dataset)`.

    session_groups
        The recorded units. Empty where the dataset gave only RDMs.
    rdm_sets
        The subjects' RDMs, given or made from their units.
    excluded
        The number of units left out, by reason.
    given_order
        The sessions' names in the order that the dataset gave them. No score depends on it.
    histograms
        Of tuning properties, in place of units and RDMs. The stimuli are then only samples.
    """

    table: StimulusTable
    session_groups: list[SessionGroup]
    rdm_sets: list[SubjectRDMs]
    excluded: dict[str, int]
    simulated: bool
    given_order: Sequence[str]
    histograms: Sequence[Histogram] = ()

    @property
    def stimuli(self) -> Stimuli:
        return self.table.stimuli

    @property
    def in_place_of_units(self) -> str:
        """What a dataset without units has, in words."""
        return "histograms of tuning" if self.histograms else "RDMs"

    @cached_property
    def areas(self) -> list[str]:
        recorded = {str(area) for group in self.session_groups for area in set(group.area)}
        recorded |= {histogram.area for histogram in self.histograms}
        return sorted(recorded | {rdm_set.area for rdm_set in self.rdm_sets})

    @cached_property
    def subsets(self) -> list[str]:
        of_stimuli = sorted(set(self.table.subsets.tolist()) - {""})
        return [ALL, *of_stimuli, *(own.name for own in self.histograms)]

    @cached_property
    def stimulus_sets(self) -> list[np.ndarray]:
        """Stimuli that go through a model together. Sessions that mostly overlap share a set."""
        shown = [group.stimuli for group in self.session_groups]
        shown = shown or [rdm_set.stimuli for rdm_set in self.rdm_sets]
        shown = shown or [np.arange(len(self.stimuli))]
        clusters = overlapping(shown, 0.5)
        return [np.unique(np.concatenate([shown[k] for k in cluster])) for cluster in clusters]

    @cached_property
    def presentations(self) -> list["Presentation"]:
        """Each set of stimuli, under each view that some fit or RDM needs."""
        found: dict[tuple[int, View], Presentation] = {}

        def of(stimuli: np.ndarray, view: View) -> Presentation:
            number = self.stimulus_set_of(stimuli)
            return found.setdefault((number, view), Presentation(self.stimulus_sets[number], view))

        for number, own in enumerate(self.session_groups):
            for view in {view for fold in range(len(own.splits)) for view in own.views_in(fold)}:
                of(own.stimuli, view).session_groups.append(number)
        for number, rdm_set in enumerate(self.rdm_sets):
            for view in set(rdm_set.views.flat):
                of(rdm_set.stimuli, view).rdm_sets.append(number)
        return [found[key] for key in sorted(found)]

    def stimulus_set_of(self, stimuli: np.ndarray) -> int:
        return next(k for k, own in enumerate(self.stimulus_sets) if np.isin(stimuli, own).all())

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """Hashes of all that a score can depend on, in parts that a person can tell apart."""
        if self.histograms:
            parts = (digest(h.name, h.edges, h.counts, h.study, h.area) for h in self.histograms)
            return {"histograms": digest(*parts)}
        stimuli, table = self.stimuli, self.table
        recorded = list(map(_fingerprint, self.session_groups))
        given = [
            digest(s.area, s.stimuli, s.subjects, s.rdms) for s in self.rdm_sets if not s.members
        ]
        return {
            "stimuli": digest(stimuli.digests, stimuli.ranges, stimuli.degrees, stimuli.background),
            "responses": digest(recorded, given, self.excluded),
            "design": digest(stimuli.ids, table.groups.tolist(), table.subsets, table.validation),
        }


def _fingerprint(group: SessionGroup) -> str:
    """The `digest` of a group's arrays, with its trials as a NaN-padded (repeat, stimulus, unit).

    Stored results hold this value. The padded array is hashed a repeat at a time, and never made.
    """
    trials, labels = group.trials, (group.session, group.subject, group.area, group.unit)
    if trials is None:
        return digest(group.stimuli, group.given_responses, None, *labels)
    shape = int(trials.repeat.max()) + 1, trials.n_stimuli, len(group.unit)
    if np.prod(shape) > MAX_PADDED:
        own = trials.values, trials.stimulus, trials.repeat
        return digest(group.stimuli, group.given_responses, *own, *labels)
    hasher = hashlib.sha256()
    for array in (group.stimuli, group.given_responses):
        hasher.update(f"{array.dtype.str}{array.shape}".encode() + array.tobytes())
    hasher.update(f"{trials.values.dtype.str}{shape}".encode())
    for repeat in _padded_repeats(trials, group.offset):
        hasher.update(repeat.data)
    for texts in labels:
        hasher.update(json.dumps(texts.tolist()).encode() + b"\0")
    return hasher.hexdigest()[:LENGTH]


def _padded_repeats(trials: Trials, offset: np.ndarray) -> Iterator[np.ndarray]:
    padded = np.full((trials.n_stimuli, len(offset)), np.nan)
    order = np.argsort(trials.repeat, kind="stable")
    for rows in np.split(order, np.cumsum(np.bincount(trials.repeat))[:-1]):
        values = trials.values[rows]
        padded[trials.stimulus[rows]] = np.where(offset == 0, values, values + offset)
        yield padded
        padded[trials.stimulus[rows]] = np.nan


def overlapping(sets: Sequence[np.ndarray], share: float) -> list[list[int]]:
    """Cluster sets of stimuli, so that in each cluster `share` of the union is common to all."""
    clusters: list[list[int]] = []
    bounds: list[tuple[np.ndarray, np.ndarray]] = []
    for k, stimuli in enumerate(sets):
        for c, (common, union) in enumerate(bounds):
            common, union = np.intersect1d(common, stimuli), np.union1d(union, stimuli)
            if len(common) >= share * len(union):
                clusters[c].append(k)
                bounds[c] = common, union
                break
        else:
            clusters.append([k])
            bounds.append((stimuli, stimuli))
    return clusters
