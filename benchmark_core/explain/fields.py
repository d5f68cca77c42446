"""One neuron's receptive field under several models."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from benchmark_core.data.prepared import PreparedDataset
from benchmark_core.data.view import WHOLE, View
from benchmark_core.errors import unknown
from benchmark_core.explain.drawing import field_grid
from benchmark_core.explain.study import Explanation, Plugins, Study, chosen_layers, imported
from benchmark_core.plugin_api.models import Input
from benchmark_core.protocol.evaluate import evaluate
from benchmark_core.protocol.fit import FittedModel, fit_model, sessions_for, training_rows
from benchmark_core.protocol.workspace import Workspace
from benchmark_core.request import label
from benchmark_core.scoring.correlation import pearson
from benchmark_core.scoring.ridge import kernel_ridge

FIELD_SIZE, SMOOTHING = 31, 2.0  # pixels


def receptive_fields(
    models: Any,
    dataset: Any,
    *,
    session: str | None = None,
    units: Sequence[Any] = (),
    view: str = "auto",
    plugins: Plugins = (),
) -> Explanation:
    """Neurons' linear receptive fields under each model, with their validation r as `run` gives it.

    session, units
        By default the first session, and its six best predicted units.

    A model's own `receptive_fields()` is used where it has one. Any other is linearised: its
    predictions for the training stimuli are regressed on their pixels.

    >>> receptive_fields(["sta", "kay-wavelet"], "simulated-mouse").write("figures")
    """
    study = Study.of(models, dataset, plugins, view)
    session = str(session or study.data.session_groups[0].session[0])
    fields, scores = {}, {}
    for choice in study.models:
        with imported(choice) as model:
            data = sessions_for(model, study.data, session)
            (sessions,) = data.session_groups
            own = sessions.session == session
            names = sessions.unit[own].tolist()
            for unit in set(map(str, units)) - set(names):
                raise unknown(f"unit of session {session}", unit, names)
            layered = len(model.first.layers) > 1 and not model.first.encodes
            for layer in chosen_layers(model) if layered else [""]:
                name = label(choice.spec.name, layer, choice.params)
                one = replace(model, layers=[layer] if layer else None)
                predictions = evaluate(one, data, {}, Workspace())[layer].predictions
                if predictions.problem:
                    raise predictions.problem
                centred = predictions.responses[0].centred
                scores[name] = pearson(centred, sessions.responses[sessions.held_out])[own]
                fitted = fit_model(one, name, data, session)
                seen = fitted.units.view[0]
                has_fields = model.first.encodes and hasattr(fitted.model, "receptive_fields")
                fields[name] = (
                    fitted.model.receptive_fields()
                    if has_fields
                    else _linearise(fitted, data, seen)
                )

    table = pd.DataFrame(scores, pd.Index(names, name="unit"))
    best = np.argsort(-table.mean(axis=1).to_numpy())[:6].tolist()
    shown = [names.index(str(unit)) for unit in units] or best
    captions = {
        (k, m): f"r = {r:.2f}" for k, n in enumerate(shown) for m, r in enumerate(table.iloc[n])
    }
    rows = {f"unit {names[n]}": [own[n] for own in fields.values()] for n in shown}
    title = f"Linear receptive fields: {study.title}, session {session}"
    title += f", in {seen}" * (seen != WHOLE)
    title += "" if units else f". The {len(shown)} best predicted of {len(names)} units"
    typical = table.mean().to_frame(f"mean of all {len(names)}").T
    summary = f"{title}\nValidation r, as `run` scores it\n"
    summary += pd.concat([table.iloc[shown], typical]).round(2).to_string()
    long = table.reset_index().melt("unit", var_name="model", value_name="r")
    figures = {"receptive-fields": field_grid(title, rows, list(fields), captions)}
    return Explanation("receptive-fields", summary, long, figures, fields)


def _linearise(fitted: FittedModel, data: PreparedDataset, view: View) -> np.ndarray:
    def smooth(images: np.ndarray) -> np.ndarray:
        return gaussian_filter(images, (0, SMOOTHING, SMOOTHING), mode="constant")

    (sessions,) = data.session_groups
    train = training_rows(sessions)
    predictions = fitted.predict_rows(data.stimuli, sessions.stimuli[train])
    # Smoothing on the way in and out is a prior for smooth fields, which photographs need.
    images = data.stimuli.through(view).batch(sessions.stimuli[train], Input(FIELD_SIZE))
    pixels = smooth(images).reshape(len(train), -1)
    pixels = pixels - pixels.mean(axis=0, dtype=np.float64)
    ridge = kernel_ridge(pixels @ pixels.T, predictions, sessions.groups[train])
    # The response to one lit pixel is that pixel's weight.
    return smooth(ridge.centred(pixels.T).T.reshape(-1, FIELD_SIZE, FIELD_SIZE))
