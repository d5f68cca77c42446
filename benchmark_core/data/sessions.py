"""Average each session's repeats, leave out unusable units, and group sessions by their stimuli."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmark_core.data.dataset import Dataset, Session
from benchmark_core.data.labels import as_text, natural_order
from benchmark_core.data.prepared import SessionGroup, StimulusTable
from benchmark_core.data.stimulus_table import locate_stimuli, stimulus_table
from benchmark_core.errors import InputError, some
from benchmark_core.limits import MAX_RESPONSES, refuse_past
from benchmark_core.scoring.bootstrap import MIN_GROUPS
from benchmark_core.scoring.reliability import Trials, occurrence
from benchmark_core.scoring.splits import Split, folds

if TYPE_CHECKING:
    import pandas as pd

INCOMPLETE, CONSTANT = "no trial of some stimuli", "constant response"
TOO_FEW = "in a session with too few stimuli"


class _Unusable(InputError):
    """A session has nothing to score."""


def group_sessions(
    sessions: Sequence[Session], table: StimulusTable
) -> tuple[list[SessionGroup], dict[str, int]]:
    """The session groups, and the count of units left out for each reason."""
    names = session_names(sessions)
    excluded: Counter[str] = Counter()
    by_stimuli: dict[bytes, list[SessionGroup]] = {}
    problems = []
    for k in natural_order(names):
        try:
            alone = _prepare_session(sessions[k], names[k], table, excluded)
        except _Unusable as problem:
            problems.append(str(problem))
        else:
            by_stimuli.setdefault(alone.stimuli.tobytes(), []).append(alone)
    if problems and not by_stimuli:
        raise InputError("No session can be scored. " * (len(problems) > 1) + problems[0])
    return [_side_by_side(alike) for alike in by_stimuli.values()], dict(+excluded)


def session_names(sessions: Sequence[Session]) -> list[str]:
    """A distinct name for each session, since encoding models are fitted by name."""
    names = [str(session.name or session.subject) for session in sessions]
    counts = Counter(names)
    names = [
        f"{session.subject}/{name}" if session.name and counts[name] > 1 else name
        for session, name in zip(sessions, names, strict=True)
    ]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{count} sessions are called {name!r}; give each its own name.")
    return names


def session_responses(session: Session) -> np.ndarray:
    """As a plain array, in which a masked trial is NaN."""
    if np.ma.is_masked(session.responses):
        return np.ma.filled(session.responses.astype(np.float64), np.nan)
    return np.asarray(session.responses)


def unit_labels(session: Session, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's area and id, as text."""
    what, count = f"Session {name!r}", np.shape(session.responses)[-1]
    area = as_text(session.area, count, f"{what}: area", "units")
    ids = np.arange(count) if session.units is None else session.units
    ids = as_text(ids, count, f"{what}: the list of unit ids", "units")
    counts = Counter(zip(area.tolist(), ids.tolist(), strict=True))
    if twice := [unit for (_, unit), times in counts.items() if times > 1]:
        raise InputError(
            f"{what} has several units with the id {some(twice)}. Give each its own id, such as "
            "its probe and number, or put units of different recordings in separate sessions."
        )
    return area, ids


def session_trials(session: Session, name: str, table: StimulusTable) -> tuple[np.ndarray, Trials]:
    """The stimuli that a session has responses to, and its trials of them."""
    what, responses = f"Session {name!r}", session_responses(session)
    if responses.ndim not in (2, 3) or responses.dtype.kind not in "biuf" or not responses.size:
        raise InputError(
            f"{what} has {responses.dtype} responses of shape {responses.shape}; "
            "they must be numbers, ([repeat,] stimulus, unit)."
        )
    frame: Any = session.responses
    if session.stimuli is None and hasattr(frame, "iloc"):
        index = as_text(frame.index, len(responses), f"{what}: the index", "rows").tolist()
        given = table.stimuli.ids[np.argsort(table.stimuli.order)].tolist()
        if index not in (given, [str(row) for row in range(len(index))]):
            raise InputError(
                f"{what}'s table has an index that is not the images' ids in their order. Give "
                "stimuli=table.index to join by it, or table.to_numpy() to pair rows by position."
            )
    refuse_past(f"{what}'s responses", responses.size, MAX_RESPONSES, "Split its units.")
    if np.isinf(responses).any():
        raise InputError(f"{what} has infinite responses; use NaN where there was no trial.")
    shown = locate_stimuli(
        table, session.stimuli, responses.shape[-2], f"{what}, of shape {responses.shape},"
    )
    values = responses.reshape(-1, responses.shape[-1])
    shown = np.tile(shown, len(values) // len(shown))
    if not (recorded := ~np.isnan(values).all(axis=1)).all():
        values, shown = values[recorded], shown[recorded]
    stimuli, row = np.unique(shown, return_inverse=True)
    return stimuli, Trials(values, row, occurrence(row), len(stimuli))


def mean_responses(dataset: Dataset) -> "pd.DataFrame":
    """See `Dataset.mean_responses`."""
    import pandas as pd

    if not dataset.sessions:
        what, field = ("histograms",) * 2 if dataset.histograms else ("RDMs", "rdms")
        raise InputError(f"The dataset has no responses, only {what}: see its `{field}`.")
    table, frames = stimulus_table(dataset), []
    for session, name in zip(dataset.sessions, session_names(dataset.sessions), strict=True):
        stimuli, trials = session_trials(session, name, table)
        areas, units = (labels.tolist() for labels in unit_labels(session, name))
        columns = pd.MultiIndex.from_arrays(
            [[str(session.subject)] * len(units), [name] * len(units), areas, units],
            names=["subject", "session", "area", "unit"],
        )
        frames.append(pd.DataFrame(trials.mean(), table.stimuli.ids[stimuli], columns))
    ids = pd.Index(table.stimuli.ids[np.argsort(table.stimuli.order)], name="stimulus")
    return pd.concat([frame.reindex(ids) for frame in frames], axis=1)


def _prepare_session(
    session: Session, name: str, table: StimulusTable, excluded: Counter[str]
) -> SessionGroup:
    stimuli, trials = session_trials(session, name, table)
    area, unit = unit_labels(session, name)
    groups = table.groups[stimuli]
    try:
        splits = _splits(groups, None if table.validation is None else table.validation[stimuli])
    except _Unusable as problem:
        excluded[TOO_FEW if len(stimuli) else INCOMPLETE] += len(unit)
        raise _Unusable(f"Session {name!r} {problem}") from None
    held_out = np.sort(np.concatenate([test for _, test in splits]))

    low, high = (f.reduce(trials.values).astype(np.float64) for f in (np.fmin, np.fmax))
    offset = _offset(low, high)
    given = mean = trials.mean()
    if offset.any():
        trials = Trials(trials.values - offset, trials.stimulus, trials.repeat, len(stimuli))
        mean = trials.mean()

    complete = ~np.isnan(mean).any(axis=0)
    varies = (high > low) & _varies(mean[held_out], offset)
    if len(splits) == 1:
        varies &= _varies(mean[splits[0][0]], offset)
    excluded[INCOMPLETE] += int((~complete).sum())
    excluded[CONSTANT] += int((complete & ~varies).sum())
    keep = np.flatnonzero(complete & varies)
    if not len(keep):
        raise _Unusable(
            f"Session {name!r} has no unit to score: {(~complete).sum()} lack a trial of some "
            f"stimulus and {(complete & ~varies).sum()} never vary. Units with different stimuli "
            "belong in different sessions."
        )
    repeated = np.mean(np.bincount(trials.stimulus)[held_out] > 1) >= 0.5
    return SessionGroup(
        stimuli,
        groups,
        splits,
        held_out,
        responses=mean if len(keep) == len(unit) else mean.take(keep, axis=1),
        trials=trials.select(held_out, keep) if repeated else None,
        session=np.full(len(keep), name),
        subject=np.full(len(keep), str(session.subject)),
        area=area[keep],
        unit=unit[keep],
        offset=offset[keep],
        with_offset=given.take(keep, axis=1) if offset.any() else None,
    )


def _splits(groups: np.ndarray, validation: np.ndarray | None) -> list[Split]:
    sides = {"": np.full(len(groups), True)}
    if validation is not None:
        sides = {"training ": ~validation, "validation ": validation}
    for side, mask in sides.items():
        if (n := len(np.unique(groups[mask]))) < MIN_GROUPS:
            raise _Unusable(
                f"has responses to {n} groups of {side}stimuli; scoring takes at least "
                f"{MIN_GROUPS}. Without groups, each distinct image is one. Groups that hold an "
                "identical image, such as a blank frame, count as one: leave that image out."
            )
    if validation is None:
        return folds(groups)
    return [(np.flatnonzero(~validation), np.flatnonzero(validation))]


def _offset(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Each unit's leading digits, if its baseline is over 50 times the widest range of any unit.

    A float32 model would lose the responses in them. The roundest offset is preferred, so that
    counts plus 1e9 become the counts again, and not merely numbers of their size. Failing
    that, it is the unit's least response.
    """
    span = np.nan_to_num(high - low).max()
    if span == 0:
        return np.zeros(len(low))
    low, digit = np.nan_to_num(low), 10 ** np.ceil(np.log10(span))
    hundreds = np.round(low / (100 * digit))
    near = np.abs(low - hundreds * (100 * digit)) <= 50 * span
    if not near.all():  # then a baseline may be near a round number by chance
        near &= hundreds % 100 == 0
    return np.where(near, hundreds * (100 * digit), low) + 0.0  # never -0.0


def _varies(mean: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """By more than rounding, whether in the averaging or in the numbers as they were given."""
    low, high = mean.min(axis=0), mean.max(axis=0)
    return high - low > 1e-12 * np.maximum(np.abs(low), np.abs(high)) + 2e-15 * np.abs(offset)


def _side_by_side(sessions: list[SessionGroup]) -> SessionGroup:
    """Sessions with the same stimuli, as one set of units."""
    first = sessions[0]
    columns: dict[str, Any] = {
        field: np.concatenate([getattr(one, field) for one in sessions], axis=-1)
        for field in ("responses", "session", "subject", "area", "unit", "offset")
    }
    if any(one.with_offset is not None for one in sessions):
        columns["with_offset"] = np.hstack([one.given_responses for one in sessions])

    # The sessions share a row for each repeat of each stimulus that any of them has.
    n, trials = len(first.held_out), None
    if repeated := {str(one.session[0]): one.trials for one in sessions if one.trials is not None}:
        places = {name: own.repeat * n + own.stimulus for name, own in repeated.items()}
        rows = np.unique(np.concatenate(list(places.values())))
        values = np.full((len(rows), len(columns["unit"])), np.nan)
        for name, own in repeated.items():
            where = np.ix_(np.searchsorted(rows, places[name]), columns["session"] == name)
            values[where] = own.values
        trials = Trials(values, rows % n, rows // n, n)
    return SessionGroup(
        first.stimuli, first.groups, first.splits, first.held_out, trials=trials, **columns
    )
