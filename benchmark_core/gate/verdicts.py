"""Compare a rerun with its baseline, row by row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtr

from benchmark_core.errors import InputError
from benchmark_core.gate.baseline import KEPT_DRAWS, RunRecord, ScoreRecord, score_record
from benchmark_core.gate.rerun import Rerun
from benchmark_core.results.result import FAILED, OK, UNAVAILABLE, Score
from benchmark_core.scoring.bootstrap import standard_error
from benchmark_core.scoring.comparison import benjamini_hochberg

MOVED, WORSE, MISSING, INCOMPARABLE = "moved", "worse", "missing", "not comparable"
EXIT_CODES = {OK: 0, MOVED: 1, WORSE: 1, MISSING: 3, FAILED: 3, UNAVAILABLE: 3, INCOMPARABLE: 4}
GATES = ("drift", "worsening")
DEFAULT_MARGIN = 0.005


@dataclass(frozen=True)
class Verdict:
    """`changes` names the fingerprints that differ, whether or not the score does."""

    old: ScoreRecord
    state: str
    new: ScoreRecord | None = None
    detail: str = ""
    changes: tuple[str, ...] = ()

    @property
    def run(self) -> str:
        return f"{self.old.model} on {self.old.dataset}"

    @property
    def row(self) -> str:
        return " ".join(self.old.key[2:])

    @property
    def summary(self) -> str:
        if self.new is None:
            return f"was {self.old.score:.5f}, now {self.state}: {self.detail}"
        change = self.new.score - self.old.score
        return f"{self.old.score:.5f} -> {self.new.score:.5f} ({change:+.5f}; {self.detail})"

    @property
    def cause(self) -> str:
        if self.changes:
            return f"Changed: {'; '.join(self.changes)}."
        unseen = (
            "No fingerprint changed: look for a file, variable or program that it doesn't declare."
        )
        return unseen if self.state in (MOVED, WORSE) else ""


def judge(
    runs: Sequence[RunRecord],
    scores: Sequence[ScoreRecord],
    reruns: Mapping[tuple[str, str], Rerun],
    gate: str = GATES[0],
    margin: float = DEFAULT_MARGIN,
) -> list[Verdict]:
    if gate not in GATES or not margin >= 0:
        raise InputError(f"The gate is {' or '.join(GATES)}, and the margin at least 0.")
    old_runs = {(run.dataset, run.model): run for run in runs}
    judged = [_drift(old, old_runs[old.key[:2]], reruns[old.key[:2]]) for old in scores]
    verdicts = [verdict for verdict, _ in judged]
    if gate == "worsening":
        # Only the rows that moved are tested: the others would just dilute the correction.
        moved = [k for k, verdict in enumerate(verdicts) if verdict.state == MOVED]
        p = np.array([_p_worse(*judged[k], margin) for k in moved])
        for k, value, worse in zip(moved, p, benjamini_hochberg(p) <= 0.05, strict=True):
            detail = f"p = {value:.2g} for a loss past {margin:g}"
            verdicts[k] = replace(verdicts[k], state=WORSE if worse else OK, detail=detail)
    return verdicts


def exit_code(verdicts: Sequence[Verdict]) -> int:
    return max(EXIT_CODES[verdict.state] for verdict in verdicts)


def _drift(old: ScoreRecord, old_run: RunRecord, rerun: Rerun) -> tuple[Verdict, Score | None]:
    """The verdict of the drift gate, and the new score if it could be compared."""
    if rerun.result is None or rerun.record is None:
        return Verdict(old, MISSING, detail=rerun.missing), None
    result, run = rerun.result, rerun.record
    if result.status in (FAILED, UNAVAILABLE) and not result.has_scores:
        return Verdict(old, result.status, detail=result.reason), None
    changes = tuple(_changes(old_run, run))
    score = next((s for s in result.scores if (s.area, s.subset, s.metric) == old.key[2:]), None)
    new = score_record(run, result, score, old.tolerance) if score and score.status == OK else None
    if (old_run.data, old_run.protocol) != (run.data, run.protocol):
        return Verdict(old, INCOMPARABLE, new, "other data or protocol", changes), None
    if score is None or new is None:
        state = FAILED if score and score.status == FAILED else MISSING
        return Verdict(old, state, None, score.reason if score else rerun.missing, changes), None
    moved = list(_moved_ceilings(old, new))
    state = MOVED if moved or abs(new.score - old.score) > old.tolerance else OK
    detail = "; ".join([f"tolerance {old.tolerance:g}", *moved])
    return Verdict(old, state, new, detail, changes), score


def _moved_ceilings(old: ScoreRecord, new: ScoreRecord) -> Iterator[str]:
    for edge, a, b in zip(("lower", "upper"), old.ceilings or (), new.ceilings or (), strict=False):
        if (a is None) != (b is None) or abs((a or 0) - (b or 0)) > old.tolerance:
            yield f"the {edge} ceiling moved from {a} to {b}"


def _p_worse(verdict: Verdict, score: Score | None, margin: float) -> float:
    """One-sided paired t: the p of a loss this large, were the true loss just the margin.

    A baseline keeps too few draws to correct for pairs, so an RDM's error is on the high side.
    """
    assert verdict.new is not None and score is not None
    groups, changes = score.groups, verdict.new.all_draws() - verdict.old.all_draws()
    error = standard_error(changes, groups) * np.sqrt(score.inflation)
    past = verdict.new.score - verdict.old.score + margin
    return float(stdtr(min(groups, KEPT_DRAWS) - 1, past / max(float(error), 1e-12)))


def _changes(old: RunRecord, new: RunRecord) -> Iterator[str]:
    for kind in ("data", "code", "weights", "metrics", "parameters", "libraries"):
        before, after = getattr(old, kind), getattr(new, kind)
        names = sorted(k for k in {*before, *after} if before.get(k) != after.get(k))
        if kind in ("parameters", "libraries"):
            names = [f"{name} {before.get(name)} -> {after.get(name)}" for name in names]
        if names:
            yield f"{kind} ({', '.join(names)})"
    if old.protocol != new.protocol:
        yield f"protocol ({old.protocol} -> {new.protocol})"
    if old.harness != new.harness:
        yield "v1bench's own code"
