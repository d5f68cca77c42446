"""A folder of results: where each is kept, and which may replace which."""

import logging
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmark_core.errors import InputError, V1benchError
from benchmark_core.fingerprint import digest
from benchmark_core.paths import atomic
from benchmark_core.request import command
from benchmark_core.results.merge import comparable
from benchmark_core.results.result import FAILED, OK, UNAVAILABLE, DatasetInfo, Result, load_result

log = logging.getLogger("v1bench")


def result_path(folder: Path, dataset: str, model: str) -> Path:
    """Names that are safe on any file system, and distinct even where it ignores case."""
    names = [f"{_slug(label)}.{digest(label)[:8]}" for label in (dataset, model)]
    return folder / "results" / names[0] / f"{names[1]}.npz"


def load_results(*folders: str | Path) -> list[Result]:
    """The results that `run` stored in these folders, or below them. Other files are ignored.

    >>> (result,) = load_results("v1bench-results")
    >>> result.scores[0].score, result.predictions()
    """
    results: list[Result] = []
    for folder in map(Path, folders):
        own = list(_read(folder.glob("**/results/*/*.npz"), strict=True).values())
        if not own:
            raise InputError(f"No results in {folder}. Name a folder that `run --out` wrote.")
        results += own
    return results


def stored_results(folder: Path, known: Sequence[Result] = ()) -> list[Result]:
    """Those of this folder alone. One that can't be read is reported, and stops no run.

    `known` were read from it just now, and are not read again.
    """
    read = {own.file: own for own in known if own.file}
    return list(_read(folder.absolute().glob("results/*/*.npz"), known=read).values())


def label_for(info: DatasetInfo, names: Sequence[str], folder: Path | None) -> str:
    """The first of `names` that holds this dataset in the folder, or else the first free one."""
    if folder is None:
        return names[0]
    same = (k for k in names if any(_same_dataset(info, it) for it in _datasets_called(k, folder)))
    return next(same, None) or next(k for k in names if not any(_datasets_called(k, folder)))


def holds_other_view(folder: Path, info: DatasetInfo) -> bool:
    return any(own.view != info.view for own in _datasets_called(info.label, folder))


def store(folder: Path, request: str, contents: Sequence[bytes], every_layer: bool) -> list[Result]:
    """Keep one job's results, and return them. A failure never replaces a score.

    `request` is the model's label as it was asked for.
    """
    results = [load_result(content, glance=True) for content in contents]
    first = results[0]
    paths = [result_path(folder, r.dataset.label, r.model.label) for r in results]
    before = _read(paths[0].parent.glob(f"{_slug(first.model.name)}*.npz"), glance=True)
    before = {p: r for p, r in before.items() if r.whole_model in (first.whole_model, request)}
    for k, (path, new) in enumerate(zip(paths, results, strict=True)):
        if new.status in (FAILED, UNAVAILABLE) and not new.has_scores:
            # Without a layer's name, it is a failure of all the model's layers.
            rivals = [old for at, old in before.items() if at == path or not new.model.layer]
            if any(old.has_scores for old in rivals):
                continue
        whole = _with_other_metrics(new, before[path]) if path in before else new
        _write(path, contents[k] if whole is new else whole.to_bytes())
        if whole is new:
            results[k] = load_result(path)  # its arrays needn't stay in memory

    if any(result.status not in (FAILED, UNAVAILABLE) for result in results):
        layers = {"", *(result.model.layer for result in results)}
        for path, old in before.items():
            answered = old.model.layer in layers and not old.has_scores
            if path not in paths and (every_layer or answered):
                path.unlink(missing_ok=True)  # a layer that the model has lost, or an old failure
    return results


def _with_other_metrics(new: Result, old: Result) -> Result:
    """A run with other metrics adds to a row, as long as its model and data are the same."""
    scored = {score.metric for score in new.scores if score.status != FAILED}
    kept = {score.metric for score in old.scores if score.status == OK} - scored
    old = replace(old, metrics={name: old.metrics[name] for name in kept})
    if not kept:
        return new
    if not _same_model_and_data(new, old):
        log.warning(
            "%s on %s is not what it was, or can't be shown to be, so its earlier %s scores are "
            "dropped. Run it with all the metrics that you want.",
            *(new.model.label, new.dataset.label, ", ".join(sorted(kept))),
        )
        return new
    scores = [s for s in old.scores if s.metric in kept] + [
        s for s in new.scores if s.metric not in kept
    ]
    plugins = list(dict.fromkeys([*old.provenance.plugins, *new.provenance.plugins]))
    metrics = list(dict.fromkeys(score.metric for score in scores))
    again = command(
        new.model.label,
        new.dataset.source,
        metrics,
        plugins,
        new.provenance.device,
        new.dataset.view,
    )
    rerunnable = new.provenance.command and old.provenance.command
    return replace(
        new,
        scores=scores,
        provenance=replace(new.provenance, plugins=plugins, command=rerunnable and again),
        choices=old.choices | new.choices,
        arrays={**old.arrays, **new.arrays},
        metrics=new.metrics | old.metrics,
        histograms=old.histograms | new.histograms,
    )


def _same_model_and_data(new: Result, old: Result) -> bool:
    known = new.provenance.code or (new.provenance.behaviour and old.provenance.behaviour)
    if not known or len(comparable([replace(new, metrics={}), old])[0]) < 2:
        return False
    # Nothing else that is recorded says what a readout did.
    predictions = (name for name in new.arrays if name.endswith("/centred") and name in old.arrays)
    pairs = ((new.arrays[name], old.arrays[name]) for name in predictions)
    return all(np.linalg.norm(a - b) <= 0.01 * np.linalg.norm(b) for a, b in pairs)


def _read(
    paths: Iterable[Path],
    strict: bool = False,
    glance: bool = False,
    known: Mapping[Path, Result] | None = None,
) -> dict[Path, Result]:
    """A file is a result if it has a result's name or header. A copy yields to its original."""
    results = {}
    for path in sorted(paths):
        if re.fullmatch(r"[\w-]+\.[0-9a-f]{8}\.npz", path.name) or _has_header(path):
            try:
                results[path] = (known or {}).get(path) or load_result(path, glance)
            except V1benchError as error:
                if strict:
                    raise
                log.warning("%s", error)
    homes = {
        p: result_path(p.parents[2], r.dataset.label, r.model.label) for p, r in results.items()
    }
    return {p: r for p, r in results.items() if homes[p] == p or homes[p] not in results}


def _has_header(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive, archive.open("header.npy") as header:
            return b'{"model": {"label"' in header.read(256)
    except (OSError, KeyError, zipfile.BadZipFile):
        return False


def _datasets_called(name: str, folder: Path) -> Iterator[DatasetInfo]:
    for path in result_path(folder, name, "").parent.glob("*.npz"):
        yield from (own.dataset for own in _read([path], glance=True).values() if own.has_scores)


def _same_dataset(new: DatasetInfo, old: DatasetInfo) -> bool:
    """The same data, or a later state of the same file or plugin."""
    same_place = new.location == old.location if old.location else new.source == old.source
    same_place &= bool(new.source) and new.view == old.view
    return new.fingerprints == old.fingerprints or same_place


def _slug(label: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", label)[:60]


def _write(path: Path, content: bytes) -> None:
    try:
        with atomic(path) as partial:
            partial.write_bytes(content)
    except OSError as error:
        raise V1benchError(
            f"Can't write {path}: {error.strerror}. The finished jobs are kept; "
            "free some space or choose another --out, and run again to resume."
        ) from error
