"""Before step 1: give each fit and each RDM its view, from data that doesn't score it.

window_search.py finds the part of the image that some units respond to. This file decides which
responses it may see. No benchmarked model is involved, so all are shown the same.
"""

from dataclasses import replace
from functools import cache, reduce
from itertools import combinations_with_replacement, product

import numpy as np

from benchmark_core.data.prepared import PreparedDataset, SessionGroup, SubjectRDMs
from benchmark_core.data.view import WHOLE, View, enclosing
from benchmark_core.parallel import side_by_side
from benchmark_core.protocol.window_search import Ladder, Search, window_grids
from benchmark_core.scoring.splits import N_FOLDS, parts

MAX_STIMULI = 1500  # that a search looks at


def with_view(data: PreparedDataset, view: View) -> PreparedDataset:
    """The dataset with one view for every fit and every RDM."""
    return replace(
        data,
        session_groups=[replace(own, views=np.array(view)) for own in data.session_groups],
        rdm_sets=[replace(own, views=np.array(view)) for own in data.rdm_sets],
    )


def with_found_views(data: PreparedDataset) -> PreparedDataset:
    """The dataset with the views that its units respond to."""
    if not data.session_groups or not window_grids(data.stimuli):
        return with_view(data, WHOLE)  # only RDMs, or tiny images
    table = data.table
    ladders = cache(lambda stimuli: Ladder(data.stimuli, np.frombuffer(stimuli, int)))

    def search_in(stimuli: np.ndarray, responses: np.ndarray) -> Search:
        """On these stimuli, but for the validation stimuli of a declared split."""
        rows = np.argsort(data.stimuli.digests[stimuli], kind="stable")  # whatever their ids
        rows = rows if table.validation is None else rows[~table.validation[stimuli[rows]]]
        stimuli, responses = stimuli[rows[:MAX_STIMULI]], responses[rows[:MAX_STIMULI]]
        return Search(ladders(stimuli.tobytes()), table.groups[stimuli], responses)

    def for_rdms(rdms: SubjectRDMs) -> np.ndarray:
        if table.validation is not None:
            return _as_for_fits(data, rdms)
        stimuli, responses, subject = _units_behind(data, rdms)
        return _for_pairs(table.groups[rdms.stimuli], subject, search_in(stimuli, responses))

    fits = [
        replace(own, views=_for_fits(own, search_in(own.stimuli, own.responses)))
        for own in data.session_groups
    ]
    data = replace(data, session_groups=fits)
    return replace(data, rdm_sets=[replace(own, views=for_rdms(own)) for own in data.rdm_sets])


def _for_fits(sessions: SessionGroup, search: Search) -> np.ndarray:
    """(fold, unit). An area's sessions share a fold's view, unless one clearly needs its own."""
    held_out = [sessions.groups[test] for _, test in sessions.splits]
    held_out += [np.empty(0)] * (len(held_out) > 1)  # for `fit`, which holds no fold out
    views = np.full((len(held_out), len(sessions.unit)), WHOLE)

    def find(fit: tuple[int, str]) -> None:
        fold, area = fit
        training, in_area = search.without(held_out[fold]), sessions.area == area
        shared, names = training.of(np.flatnonzero(in_area)).best(), set(sessions.session[in_area])
        for units in (np.flatnonzero(in_area & (sessions.session == name)) for name in names):
            own = training.of(units)
            views[fold, units] = own.view(own.best(usual=shared) if len(names) > 1 else shared)

    list(side_by_side(find, product(range(len(held_out)), np.unique(sessions.area))))
    return views


def _as_for_fits(data: PreparedDataset, rdms: SubjectRDMs) -> np.ndarray:
    """(subject, part, part). A declared split's fits saw none of an RDM's stimuli."""
    views = np.full((len(rdms.subjects), N_FOLDS, N_FOLDS), WHOLE)
    for table, members in zip(views, rdms.members, strict=True):
        own = [data.session_groups[m.session_group].views_in(0)[m.columns] for m in members]
        table[:] = enclosing(np.concatenate(own), data.stimuli.shape)
    return views


def _for_pairs(groups: np.ndarray, subject: np.ndarray, search: Search) -> np.ndarray:
    """(subject, part, part). A subject's own responses to a pair of stimuli never choose its view.

    It gets the other subjects' view, unless its responses to other stimuli clearly need another.
    """
    views = np.full((subject.max() + 1, N_FOLDS, N_FOLDS), WHOLE)
    others = (search.of(np.flatnonzero(subject != s)) for s in range(len(views)))
    usual = list(side_by_side(Search.best, others)) if len(views) > 1 else [None]

    def find(which: tuple[int, tuple[int, int]]) -> None:
        s, (a, b) = which
        hidden = groups[np.isin(parts(groups), (a, b))]
        own = search.of(np.flatnonzero(subject == s)).without(hidden)
        views[s, a, b] = views[s, b, a] = own.view(own.best(usual[s]))

    pairs = combinations_with_replacement(range(N_FOLDS), 2)
    list(side_by_side(find, product(range(len(views)), pairs)))
    return views


def _units_behind(data: PreparedDataset, rdms: SubjectRDMs) -> tuple[np.ndarray, ...]:
    """The stimuli that they all saw, their responses to those, and each one's subject's number."""
    members = [
        (s, data.session_groups[member.session_group], member.columns)
        for s, own in enumerate(rdms.members)
        for member in own
    ]
    stimuli = reduce(np.intersect1d, [group.stimuli for _, group, _ in members])
    responses = [
        group.responses[np.ix_(np.searchsorted(group.stimuli, stimuli), units)]
        for _, group, units in members
    ]
    subject = [np.full(len(units), s) for s, _, units in members]
    return stimuli, np.hstack(responses), np.concatenate(subject)
