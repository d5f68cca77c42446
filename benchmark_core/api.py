"""The functions that a notebook calls: `run`, `fit`, `load_dataset` and `load_stimuli`."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmark_core.data.dataset import Dataset
from benchmark_core.data.selection import select_units
from benchmark_core.errors import InputError, Unavailable
from benchmark_core.plugin_api.models import Input
from benchmark_core.plugin_api.registry import Registry
from benchmark_core.protocol.fit import FittedModel, fit_model
from benchmark_core.report.board import Leaderboard, leaderboard_folder
from benchmark_core.results.folder import stored_results
from benchmark_core.results.merge import comparable
from benchmark_core.results.result import FAILED
from benchmark_core.running.dispatch import Dispatcher
from benchmark_core.running.fetching import fetch_if_missing
from benchmark_core.running.runner import run_selection
from benchmark_core.running.selection import select, select_dataset

Plugins = Sequence[str | Path]

log = logging.getLogger("v1bench")


@dataclass(frozen=True, repr=False)
class Run(Leaderboard):
    """A run's leaderboard. `exit_code` is the command line's; `traces` are tracebacks by job."""

    exit_code: int = 0
    traces: dict[str, str] = field(default_factory=dict)


def run(
    models: Any = None,
    datasets: Any = None,
    *,
    suite: str | Path | None = None,
    plugins: Plugins = (),
    out: str | Path | None = None,
    download: bool = False,
    jobs: int | None = None,
    device: str = "cpu",
    scheduler: str | None = None,
    readout: Any = None,
    metrics: Any = None,
    view: str = "auto",
    timeout: float | None = None,
    cache: bool = True,
    progress: bool = True,
) -> Run:
    """Score each model on each dataset, and return the leaderboard.

    models, datasets
        Names or objects: one, a list, or a dict that names them. By default, the suite's.
    metrics
        Likewise: names, `Metric`s, or functions of (predicted, observed). By default
        validation_r, rdm_fixed and rdm_fitted.
    readout
        For the feature models: a name, a `Readout` or a scikit-learn regressor. By default, ridge.
    view
        "auto" shows the models the part of the image that the units respond to; "full", all of it.
    out
        A folder for the result files and the tables; by default nothing is written.

    The other options are those of `v1bench run`. Bad input raises `InputError`. A model that fails
    only gets rows that say so.

    >>> board = run(["kay-wavelet", "pixels"], "simulated-macaque")
    >>> board.table  # a row for each model, area, subset and metric
    """
    dispatcher, folder = Dispatcher(jobs, scheduler, timeout), None if out is None else Path(out)
    selection = select(models, datasets, suite, plugins, readout, metrics, timeout, view)
    if folder:
        leaderboard_folder(folder)  # refuses now, and not after hours of work
    choices: list[Any] = [*selection.datasets, *selection.models]
    if download:  # a suite's datasets are then asked for, just as those named with -d are
        selection = replace(
            selection, datasets=[replace(d, named=True) for d in selection.datasets]
        )
    unfetched = False
    for choice in choices if download else ():
        try:
            choice.call(fetch_if_missing, choice.params)
        except Unavailable as error:  # it then shows as unavailable
            log.warning("%s", error)
            unfetched = True
    finished = run_selection(selection, dispatcher, folder, device, cache, progress)
    code = finished.exit_code or (Unavailable.exit_code if unfetched else 0)
    board = Run(finished.results, code, finished.traces)
    if folder:
        _whole_folder(folder, board).write(folder)
    return board


def fit(
    model: Any,
    dataset: Any,
    session: str | int | None = None,
    *,
    readout: Any = None,
    plugins: Plugins = (),
    view: str = "auto",
    device: str = "cpu",
) -> FittedModel:
    """Fit a model to a dataset's responses, to predict new images or to look inside.

    It is fitted as `run` fits it: to the training stimuli of a declared split, and else to all the
    stimuli. Any layer or setting that is left open is chosen by cross-validation among those.

    model, dataset, readout, view
        As for `run`, with one model and one dataset. New images are shown through the same view.
    session
        The name of the one session to fit. By default, all.

    >>> fitted = fit("kay-wavelet", "simulated-macaque")
    >>> fitted.predict(images)  # (image, unit)
    >>> fitted.units, fitted.weights
    """
    selection = select(model, dataset, plugins=plugins, readout=readout, view=view)
    if len(selection.models) > 1 or len(selection.datasets) > 1:
        raise InputError("fit takes one model and one dataset.")
    (choice,), (data, _) = selection.models, selection.datasets[0].load()
    with choice.requested(device) as requested:
        fitted = fit_model(requested, choice.label, data, None if session is None else str(session))
    return replace(fitted, _importable=choice.origin.importable) if choice.origin else fitted


def load_dataset(dataset: Any, *, plugins: Plugins = (), **selectors: Any) -> Dataset:
    """A dataset's images and responses, as its plugin or file gives them.

    dataset
        What `-d` takes: a name, a manifest or an .npz file, with any parameters in brackets.
    session, subject, area, reliability
        Keep only these units, as the same parameters in brackets would.

    >>> data = load_dataset("simulated-macaque", area="V1")
    >>> data.images, data.sessions[0].responses, data.mean_responses()
    """
    whole = select_dataset(dataset, Registry.discover(plugins)).read()
    labels = {k: getattr(whole, k) for k in ("ids", "group", "subset", "split")}
    arrays: dict[str, Any] = {k: np.asarray(v) for k, v in labels.items() if np.ndim(v)}
    whole = replace(whole, **arrays)
    return select_units(whole, **selectors) if selectors else whole


def load_stimuli(
    dataset: Any, input: Input | None = None, plugins: Plugins = ()
) -> tuple[np.ndarray, np.ndarray]:
    """A dataset's stimulus ids, and its images as a model with this `input` would get them.

    The images are whole, and float32 from 0 to 1: (image, y, x[, rgb]), in their ids' order.

    >>> ids, images = load_stimuli("simulated-macaque", Input(size=32))
    """
    choice = replace(select_dataset(dataset, Registry.discover(plugins)), view="full")
    stimuli = choice.load()[0].stimuli
    return stimuli.ids, stimuli.batch(np.arange(len(stimuli)), input or Input(color=None))


def _whole_folder(folder: Path, run: Run) -> Leaderboard:
    """All of a folder's results that can stand beside the newest, with a note on any other."""
    new = run.results
    stored = stored_results(folder, new)
    if set(map(id, stored)) == set(map(id, new)):
        return run  # so that it is ranked only once
    stored = sorted(stored, key=lambda result: result.provenance.created)[::-1]
    ours = {(result.dataset.label, result.model.label) for result in new if result.has_scores}
    stored.sort(key=lambda result: (result.dataset.label, result.model.label) not in ours)
    kept, outdated = comparable(stored)
    notes = dict.fromkeys(
        f"{result.whole_model} on {result.dataset.label} is left out of the tables. {conflict}"
        for result, conflict in outdated
    )
    for failure in (result for result in new if result.status == FAILED):
        row = failure.dataset.label, failure.whole_model
        earlier = (old for old in kept if (old.dataset.label, old.model.label) not in ours)
        if any(old.has_scores and (old.dataset.label, old.whole_model) == row for old in earlier):
            notes[
                f"The last run of {row[1]} on {row[0]} failed ({failure.reason}). "
                "Its scores in the tables are from before."
            ] = None
    for note in notes:
        log.warning("%s", note)
    return Leaderboard([*kept, *(r for r in new if not r.has_scores)], notes=list(notes))
