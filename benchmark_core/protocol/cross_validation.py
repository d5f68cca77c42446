"""Step 3: fit to each fold's training stimuli, and predict its held-out ones."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from benchmark_core.data.prepared import PreparedDataset, Presentation, SessionGroup
from benchmark_core.data.view import View
from benchmark_core.parallel import side_by_side
from benchmark_core.plugin_api.learner import IMAGES, Learner
from benchmark_core.protocol.layers import Layer
from benchmark_core.protocol.leaks import watch_for_leaks
from benchmark_core.protocol.training import Training
from benchmark_core.protocol.workspace import Workspace

HeldOut = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class FoldFit:
    """One fit, to some `units` in one `fold` of a `session_group`.

    `error`, (unit,), comes from the training stimuli alone, and is there if candidates compete.
    The units that have one label in `choose_by` choose together. `held_out` gives the centred
    predictions, (held-out stimulus, unit), and the mean that they lost, (unit,).
    """

    fold: int
    units: np.ndarray
    error: np.ndarray | None
    choose_by: np.ndarray
    held_out: Callable[[], HeldOut]
    session_group: int = 0


def cross_validate(
    learner: Learner,
    layer: Layer,
    shown: Presentation,
    data: PreparedDataset,
    choosing: bool,
    workspace: Workspace,
) -> list[FoldFit]:
    """The fits of all the folds and units that have these stimuli and this view."""
    fits: list[FoldFit] = []
    for number in shown.session_groups if layer.values is not None else ():
        sessions = data.session_groups[number]
        watched = number == 0 and not learner.trusted
        with (
            watch_for_leaks(Training.first(learner, layer, sessions)) if watched else nullcontext()
        ):
            own = fit_folds(learner, layer, sessions, choosing, workspace, shown.view)
            fits += [replace(fit, session_group=number) for fit in own]
    return fits


def fit_folds(
    learner: Learner,
    layer: Layer,
    sessions: SessionGroup,
    choosing: bool,
    workspace: Workspace,
    view: View | None = None,
) -> Iterator[FoldFit]:
    """For the units that have this `view`; by default, for all."""
    populations, encodes = learner.populations(sessions), learner.needs == IMAGES
    choose_by = sessions.session if encodes else sessions.area

    def held_out_later(training: Training, test: np.ndarray) -> HeldOut:
        with workspace.timed("fit"):
            return training.centred_predictions(test)

    def fit(which: tuple[int, np.ndarray]) -> FoldFit:
        fold, units = which
        train, test = sessions.splits[fold]
        training = Training(learner, layer, sessions, train, units)
        error = training.error() if choosing else None
        # An encoding model's fits are slow, so only the setting that is chosen gets its own.
        if encodes and choosing:
            held_out = partial(held_out_later, training, test)
        else:
            held_out = partial(_known, training.centred_predictions(test))
        return FoldFit(fold, units, error, choose_by[units], held_out)

    todo = [
        (fold, units if view is None else units[sessions.views_in(fold)[units] == view])
        for fold, units in product(range(len(sessions.splits)), populations)
    ]
    todo = [(fold, units) for fold, units in todo if len(units)]
    fits = (
        side_by_side(fit, todo, workspace.threads, workspace.fits_at_once)
        if learner.thread_safe
        else map(fit, todo)
    )
    with workspace.timed("fit"):
        for done, own in enumerate(fits, 1):
            yield own
            workspace.progress(f"fits {layer.name}", done, len(todo))


def _known(held_out: HeldOut) -> HeldOut:
    """Stands for predictions that are made already, and holds on to no layer."""
    return held_out
