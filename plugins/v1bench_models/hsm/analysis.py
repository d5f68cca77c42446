"""`v1bench explain hsm`: a fitted HSM's LGN fields, hidden-unit fields and output weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmark_core import InputError, explain, fit, load_dataset, run

PARTS = ("lgn_fields", "hidden_fields", "output_weights")


def hsm_weights(
    dataset: Any,
    model: Any = "hsm",
    *,
    session: str | None = None,
    view: str = "auto",
    plugins: Sequence[str | Path] = (),
) -> explain.Explanation:
    """The parts of an HSM fitted to one session, by default the first, and each unit's r.

    The parts are those of `benchmark_core.fit`, and r is as `run` scores it.
    """
    data = load_dataset(dataset, plugins=plugins)
    session = session or data.mean_responses().columns.get_level_values("session")[0]
    data = load_dataset(data, session=session)
    fitted = fit(model, data, plugins=plugins, view=view)
    if not all(hasattr(fitted.model, name) for name in PARTS):
        raise InputError(f"{fitted.label} is no HSM: it lacks {', '.join(PARTS)}.")
    arrays = {name: getattr(fitted.model, name)() for name in PARTS}
    scored = run([model], data, plugins=plugins, metrics="validation_r", view=view, progress=False)
    if scored.exit_code:
        raise InputError(f"{fitted.label} can't be scored: {scored.results[0].reason}")
    table = scored.units[["session", "unit", "r"]]
    title = f"{fitted.label} on {data.name}{' (simulated)' * data.simulated}, session {session}"
    title += f", in {fitted.units.view[0]}"
    summary = f"{title}: validation r = {table.r.mean():.3f}, as `run` scores it"
    figures = {"hsm-weights": _figure(title, *arrays.values())}
    return explain.Explanation("hsm-weights", summary, table, figures, arrays)


def _figure(title: str, lgn: np.ndarray, hidden: np.ndarray, weights: np.ndarray) -> Figure:
    across = 10
    heights = [-(-len(lgn) // across), -(-len(hidden) // across), 2]
    figure = Figure((9, 1.4 + 0.95 * sum(heights)), layout="constrained")
    figure.suptitle(explain.plain(title), fontsize=10)
    parts: Any = figure.subfigures(3, 1, height_ratios=[height + 0.3 for height in heights])
    for part, name, fields, rows in zip(
        parts, ("LGN fields", "Hidden-unit fields"), (lgn, hidden), heights, strict=False
    ):
        part.suptitle(name, fontsize=9)
        for k, axis in enumerate(part.subplots(rows, across, squeeze=False).flat):
            explain.show_field(axis, fields[k] if k < len(fields) else None)
    parts[2].suptitle("Output weights", fontsize=9)
    axis, peak = parts[2].subplots(), np.abs(weights).max()
    image = axis.imshow(
        weights.T, cmap="RdBu_r", vmin=-peak, vmax=peak, aspect="auto", interpolation="nearest"
    )
    axis.set(xlabel="Neuron", ylabel="Hidden unit")
    axis.locator_params(integer=True)
    parts[2].colorbar(image, pad=0.01)
    return figure
