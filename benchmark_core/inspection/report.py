"""A dataset's sizes, repeats, reliability, ceilings and checks, as text."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from tabulate import tabulate

from benchmark_core.data.dataset import Dataset
from benchmark_core.data.guards import Finding
from benchmark_core.data.prepared import PreparedDataset, SessionGroup
from benchmark_core.errors import some
from benchmark_core.inspection.drift import drift_in_words
from benchmark_core.protocol.ceilings import Band
from benchmark_core.results.result import RDM_FIXED, VALIDATION_R, DatasetInfo

Ceilings = Mapping[tuple[str, str, str], Band]  # by area, subset and metric

MIN_FEV = 0.15  # Sensorium's threshold for a reliable unit


def report(
    prepared: PreparedDataset, info: DatasetInfo, ceilings: Ceilings, findings: Sequence[Finding]
) -> str:
    title = info.label + (" (simulated)" if info.simulated else "")
    if prepared.histograms:
        return "\n\n".join([title, _histograms(prepared), _ceilings(ceilings)])
    recorded = _sessions(prepared) if prepared.session_groups else _rdms(prepared)
    checks = [
        (f.check, "REFUSED by `run`. " * f.refuses + "WARNING. " * f.warns + f.text)
        for f in findings
    ]
    parts = title, _facts(_overview(prepared, info)), recorded, _ceilings(ceilings), _facts(checks)
    return "\n\n".join(parts)


def about_trials(dataset: Dataset) -> list[Finding]:
    """What only the dataset as it was given can tell: its time windows, and slow drift."""
    if not dataset.sessions:
        return []
    windows = "; ".join(dict.fromkeys(one.window for one in dataset.sessions if one.window))
    drift = Finding("Drift", drift_in_words(dataset.sessions))
    return [Finding("Window", windows), drift] if windows else [drift]


def _facts(facts: Sequence[tuple[str, str]]) -> str:
    wrapper = textwrap.TextWrapper(82, break_long_words=False, break_on_hyphens=False)
    return "\n".join(f"{name:<17}" + f"\n{'':17}".join(wrapper.wrap(text)) for name, text in facts)


def _table(rows: Sequence[Sequence[object]], *headers: str) -> str:
    return tabulate(rows, headers, disable_numparse=True)


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _overview(prepared: PreparedDataset, info: DatasetInfo) -> list[tuple[str, str]]:
    stimuli, table = prepared.stimuli, prepared.table
    height, width = stimuli.shape
    degrees = f"{stimuli.degrees:g} degrees" if stimuli.degrees else "degrees not given"
    ranges = [f"{kind}, black {a:g}, white {b:g}" for kind, (a, b) in stimuli.ranges.items()]
    twins = len(stimuli) - len(set(stimuli.digests.tolist()))
    unused = len(stimuli) - len(np.unique(np.concatenate(prepared.stimulus_sets)))
    if table.validation is not None:
        held_out = f"{table.validation.sum():,} stimuli; {(~table.validation).sum():,} train"
    else:
        folds = sorted({len(group.splits) for group in prepared.session_groups})
        held_out = f"in {' or '.join(map(str, folds))} folds" if folds else "nothing is fitted"
    facts = [
        (
            "Stimuli",
            f"{len(stimuli):,}, {'colour' if stimuli.color else 'grey'}, up to {height} high and "
            f"{width} wide, {degrees}"
            + (f"; {twins:,} identical to another" if twins else "")
            + (f"; {unused:,} not used" if unused else ""),
        ),
        ("Ids", some(stimuli.ids)),
        ("Pixels", "; ".join(ranges)),
        ("View", info.shown or "the whole image"),
        ("Groups", f"{table.groups.max() + 1:,}"),
        ("Held out", held_out),
        ("Subsets", some(prepared.subsets, 10)),
        ("Subjects", str(info.subjects)),
    ]
    if prepared.session_groups:
        left_out = [f"{count:,} ({reason})" for reason, count in prepared.excluded.items()]
        facts.append(("Units", f"{info.units:,} scored; left out: {', '.join(left_out) or 'none'}"))
    return facts


def _sessions(prepared: PreparedDataset) -> str:
    rows = [
        (
            group.session[units[0]],
            group.subject[units[0]],
            " ".join(np.unique(group.area[units])),
            f"{len(units):,}",
            f"{len(group.stimuli):,}",
            *_reliability(group, units),
        )
        for group in prepared.session_groups
        for units in group.sessions()
    ]
    headers = "Session", "Subject", "Area", "Units", "Stimuli", "Repeats", "CCmax", "Reliable"
    return _table(rows, *headers) + (
        "\nRepeats are of held-out stimuli. CCmax is the units' mean. A reliable unit has an\n"
        f"explainable variance of at least {MIN_FEV:.0%}."
    )


def _reliability(group: SessionGroup, units: np.ndarray) -> tuple[str, str, str]:
    noise = group.noise
    if noise is None or not (counts := noise.counts[:, units]).any():
        return "1", "-", "-"
    ccmax = noise.ccmax[units][np.isfinite(noise.ccmax[units])]
    return (
        " to ".join(map(str, sorted({counts.min(), counts.max()}))),
        _number(ccmax.mean() if len(ccmax) else None),
        f"{(noise.fev[units] >= MIN_FEV).sum():,}",
    )


def _rdms(prepared: PreparedDataset) -> str:
    rows = [(s.area, len(s.stimuli), some(s.subjects, 6)) for s in prepared.rdm_sets]
    return _table(rows, "Area", "Stimuli", "Subjects")


def _histograms(prepared: PreparedDataset) -> str:
    rows = [
        (
            own.name + " (unranked)" * (not own.ranked),
            own.study,
            own.totals.sum(),
            len(own.groups) if own.by_animal else "unknown",
            f"{len(own.totals)}, from {own.edges[0]:g} to {own.edges[-1]:g}",
        )
        for own in prepared.histograms
    ]
    return _table(rows, "Property", "Study", "Neurons", "Animals", "Bins") + (
        "\nNothing is fitted. Each model is shown gratings at its own size; the sheet has samples."
    )


def _ceilings(ceilings: Ceilings) -> str:
    names = {VALIDATION_R: "validation r", RDM_FIXED: "RDM"}
    rows = [
        (area, subset, names.get(metric, metric), _number(band.low), _number(band.high), band.kind)
        for (area, subset, metric), band in ceilings.items()
    ]
    return _table(rows, "Area", "Subset", "Ceiling of", "Low", "High", "Kind")
