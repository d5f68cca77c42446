"""Keep some of a dataset's sessions, subjects, areas or units."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np

from benchmark_core.data.dataset import Dataset, Session
from benchmark_core.data.labels import as_text
from benchmark_core.data.prepare import prepare
from benchmark_core.data.sessions import session_names, session_responses, unit_labels
from benchmark_core.errors import InputError, unknown

SELECTORS = ("session", "subject", "area", "reliability")

Names = str | float | Sequence[str | float] | None


def select_units(
    dataset: Dataset,
    *,
    session: Names = None,
    subject: Names = None,
    area: Names = None,
    reliability: float | None = None,
) -> Dataset:
    """The dataset with only the units that meet every condition. They keep their ids.

    session, subject, area
        A name, a list of names, or names joined with "+".
    reliability
        The least explainable variance, from 0 to 1, in the repeats of the held-out stimuli.
        `v1bench inspect` counts the units that reach 0.15.

    For example, `select_units(dataset, area="V1", subject="m1+m2", reliability=0.15)`.
    """
    if session is subject is area is reliability is None:
        return dataset
    if dataset.histograms:
        if not (session is subject is reliability is None):
            raise InputError("The dataset has only histograms, and so no units to select among.")
        _wanted("area", area, (own.area for own in dataset.histograms))  # it has just one
        return dataset
    if not dataset.sessions:
        if session is not None or reliability is not None:
            raise InputError(
                "The dataset has only RDMs, and so no sessions or units. Select by subject or area."
            )
        subjects = _wanted("subject", subject, (str(rdm.subject) for rdm in dataset.rdms))
        areas = _wanted("area", area, (str(rdm.area) for rdm in dataset.rdms))
        rdms = [r for r in dataset.rdms if str(r.subject) in subjects and str(r.area) in areas]
        return _not_empty(replace(dataset, rdms=rdms))

    named = dict(zip(session_names(dataset.sessions), dataset.sessions, strict=True))
    labels = {name: unit_labels(one, name) for name, one in named.items()}
    # "day1" stands for "m1/day1" and "m2/day1" too.
    sessions = _wanted(
        "session", session, [*named, *(str(s.name) for s in named.values() if s.name)]
    )
    subjects = _wanted("subject", subject, (str(one.subject) for one in named.values()))
    areas = _wanted("area", area, (str(a) for own, _ in labels.values() for a in own))
    reliable = None if reliability is None else _reliable(dataset, reliability)
    kept = []
    for name, one in named.items():
        own_areas, ids = labels[name]
        keep = np.isin(own_areas, list(areas))
        if reliable is not None:
            keep &= [(name, *unit) in reliable for unit in zip(own_areas, ids, strict=True)]
        if keep.any() and str(one.subject) in subjects and {name, str(one.name)} & sessions:
            kept.append(_with_units(one, name, keep, own_areas, ids))
    return _not_empty(replace(dataset, sessions=kept))


def _wanted(kind: str, asked: Names, names: Iterable[str]) -> set[str]:
    known = set(names)
    if asked is None:
        return known
    items = np.asarray(asked, object).ravel()
    texts = as_text(items, len(items), kind, "names").tolist()
    wanted = [p.strip() for text in texts for p in ([text] if text in known else text.split("+"))]
    for name in wanted:
        if name not in known:
            raise unknown(kind, name, known)
    return set(wanted)


def _reliable(dataset: Dataset, least: float) -> set[tuple[str, str, str]]:
    """The session, area and id of each unit with this much explainable variance."""
    if isinstance(least, bool) or not isinstance(least, Real) or not 0 <= least <= 1:
        raise InputError(f"reliability is a number from 0 to 1, such as 0.15, not {least!r}.")
    measured = [(g, g.noise.fev) for g in prepare(dataset).session_groups if g.noise is not None]
    if not measured:
        raise InputError(
            "Reliability is measured from repeats, and most of the held-out stimuli have only one "
            "trial. Give the single trials, or leave out `reliability`."
        )
    return {
        (group.session[k], group.area[k], group.unit[k])
        for group, fev in measured
        for k in np.flatnonzero(fev >= least)
    }


def _with_units(
    session: Session, name: str, keep: np.ndarray, areas: np.ndarray, ids: np.ndarray
) -> Session:
    # A DataFrame stays one, so that its index is still checked.
    table = getattr(session.responses, "iloc", None)
    responses = session_responses(session)[..., keep] if table is None else table[:, keep]
    rates = None if session.true_rates is None else np.asarray(session.true_rates)[..., keep]
    return replace(
        session, responses=responses, name=name, area=areas[keep], units=ids[keep], true_rates=rates
    )


def _not_empty(dataset: Dataset) -> Dataset:
    if not dataset.sessions and not dataset.rdms:
        raise InputError(
            "Nothing meets all the conditions. Relax one; `v1bench inspect` lists each session's "
            "subject, areas and reliable units."
        )
    return dataset
