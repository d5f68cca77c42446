"""`check`: rerun a baseline, compare, and accept the changes that were meant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchmark_core.errors import InputError, unknown
from benchmark_core.gate.baseline import (
    Baseline,
    RunRecord,
    read_baseline,
    refuse_older_protocol,
    score_record,
)
from benchmark_core.gate.reports import terminal
from benchmark_core.gate.rerun import NO_SUCH_ROW, Rerun, rerun, whole_model
from benchmark_core.gate.verdicts import DEFAULT_MARGIN, GATES, Verdict, exit_code, judge
from benchmark_core.request import parse
from benchmark_core.results.merge import grouped
from benchmark_core.results.result import BEST, OK
from benchmark_core.running.dispatch import Dispatcher


@dataclass(frozen=True, repr=False)
class Check:
    verdicts: list[Verdict]
    accepted: list[str]

    @property
    def exit_code(self) -> int:
        return exit_code(self.verdicts)

    def __repr__(self) -> str:
        return "\n".join([*(f"Accepted {run}." for run in self.accepted), terminal(self.verdicts)])


def check(
    file: str | Path,
    *,
    gate: str = GATES[0],
    margin: float = DEFAULT_MARGIN,
    models: Sequence[str] = (),
    datasets: Sequence[str] = (),
    accept: Sequence[str] = (),
    accept_all: bool = False,
    jobs: int | None = None,
    device: str = "cpu",
    timeout: float | None = None,
    cache: bool = False,
    progress: bool = True,
) -> Check:
    """Rerun what a baseline records, and compare. The options are those of `v1bench check`.

    >>> assert check("scores.json").exit_code == 0
    """
    path = Path(file).resolve()
    baseline = read_baseline(Path(file))
    runs = _of_models(baseline.runs, models) if models else baseline.runs
    for name in set(datasets) - {run.dataset for run in runs}:
        raise unknown("dataset in the baseline:", name, {run.dataset for run in runs})
    runs = [run for run in runs if not datasets or run.dataset in datasets]
    if not runs:
        raise InputError(f"{file} has no rows, so it would guard nothing. Record it again.")
    accepting = runs if accept_all else _of_models(runs, accept)
    if not accepting:
        refuse_older_protocol(runs, file)

    dispatcher = Dispatcher(jobs, timeout=timeout)
    folder = path.parent / baseline.folder
    reruns = rerun(runs, baseline.scores, folder, dispatcher, device, cache, progress, accepting)
    accepted: list[str] = []
    recorded = {(run.dataset, run.model) for run in baseline.runs}
    if accepting:
        baseline, accepted = _accept(baseline, accepting, reruns)
        baseline.write(path)
    checked = {(run.dataset, run.model) for run in runs} | set(reruns).difference(recorded)
    scores = [score for score in baseline.scores if score.key[:2] in checked]
    return Check(judge(baseline.runs, scores, reruns, gate, margin), accepted)


def _of_models(runs: Sequence[RunRecord], names: Sequence[str]) -> list[RunRecord]:
    """The runs of these models; a name without a layer or parameters stands for all of them."""
    chosen: list[RunRecord] = []
    for name in names:
        wanted = parse(name)
        own = [
            run
            for run in runs
            if (have := parse(run.model))
            and wanted
            == replace(
                have, layer=wanted.layer and have.layer, params=wanted.params and have.params
            )
        ]
        if not own:
            raise unknown("model in the baseline:", name, {run.model for run in runs})
        chosen += [run for run in own if run not in chosen]
    return chosen


def _accept(
    baseline: Baseline, accepting: Sequence[RunRecord], reruns: Mapping[tuple[str, str], Rerun]
) -> tuple[Baseline, list[str]]:
    """Tolerances are kept, and a failure can't be accepted.

    A layer that is gone is dropped. The model's new layers are then guarded in its place, as they
    are wherever the baseline holds the whole model.
    """
    runs = {(run.dataset, run.model): run for run in baseline.runs}
    scores, accepted = {score.key: score for score in baseline.scores}, []
    for (dataset, model), own in grouped(
        accepting, lambda r: (r.dataset, whole_model(r.model))
    ).items():
        old = [(dataset, run.model) for run in own]
        scored = [
            key
            for key, new in reruns.items()
            if (key[0], whole_model(key[1])) == (dataset, model)
            and new.result
            and new.result.status == OK
        ]
        gone = [key for key in old if scored and reruns[key] == Rerun(missing=NO_SUCH_ROW)]
        is_whole = len(own) > 1 and any(parse(run.model).layer == BEST for run in own)
        tolerances = {k: score.tolerance for k, score in scores.items() if k[:2] in old}
        for key in (
            key for key in scored if key in old or (key not in runs and (gone or is_whole))
        ):
            result, record = reruns[key].result, reruns[key].record
            assert result is not None and record is not None
            usual = max(tolerances.values()) if key not in old else result.model.tolerance
            scores = {k: score for k, score in scores.items() if k[:2] != key}
            for score in (score for score in result.scores if score.status == OK):
                tolerance = tolerances.get((*key, score.area, score.subset, score.metric), usual)
                new = score_record(record, result, score, tolerance)
                scores[new.key] = new
            accepted.append(f"{'' if key in old else 'the new row '}{key[1]} on {dataset}")
            runs[key] = record
        for key in gone:
            del runs[key]
            scores = {k: score for k, score in scores.items() if k[:2] != key}
            accepted.append(f"the removal of {key[1]} on {dataset}")
    update = {"runs": list(runs.values()), "scores": list(scores.values())}
    return baseline.model_copy(update=update), accepted
