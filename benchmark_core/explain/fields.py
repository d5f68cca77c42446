"""One neuron's receptive field under several models."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from benchmark_core.explain.drawing import field_grid
from benchmark_core.explain.neurons import Neurons
from benchmark_core.explain.study import Explanation, Plugins, Study, chosen_layers, imported
from benchmark_core.plugin_api.models import Input
from benchmark_core.protocol.fit import training_rows
from benchmark_core.request import label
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
    fields, scores = {}, {}
    for choice in study.models:
        with imported(choice) as model:
            layered = len(model.first.layers) > 1 and not model.first.encodes
            for layer in chosen_layers(model) if layered else [""]:
                name = label(choice.spec.name, layer, choice.params)
                one = replace(model, layers=[layer] if layer else None)
                neurons = Neurons.of(name, one, study, session, units)
                scores[name], fitted = neurons.r, neurons.fitted
                has_fields = model.first.encodes and hasattr(fitted.model, "receptive_fields")
                fields[name] = (
                    fitted.model.receptive_fields() if has_fields else _linearise(neurons)
                )

    names = neurons.recorded.unit.tolist()
    table = pd.DataFrame(scores, pd.Index(names, name="unit"))
    shown = neurons.choose(6, table.mean(axis=1).to_numpy())
    captions = {
        (k, m): f"r = {r:.2f}" for k, n in enumerate(shown) for m, r in enumerate(table.iloc[n])
    }
    rows = {neurons.name(n): [own[n] for own in fields.values()] for n in shown}
    title = f"Linear receptive fields: {study.title}, {neurons.describe(shown)}"
    typical = table.mean().to_frame(f"mean of all {len(names)}").T
    summary = f"{title}\nValidation r, as `run` scores it\n"
    summary += pd.concat([table.iloc[shown], typical]).round(2).to_string()
    long = table.reset_index().melt("unit", var_name="model", value_name="r")
    figures = {"receptive-fields": field_grid(title, rows, list(fields), captions)}
    return Explanation("receptive-fields", summary, long, figures, fields)


def _linearise(neurons: Neurons) -> np.ndarray:
    """Each unit's field in its own view: (unit, y, x)."""

    def smooth(images: np.ndarray) -> np.ndarray:
        return gaussian_filter(images, (0, SMOOTHING, SMOOTHING), mode="constant")

    sessions, stimuli = neurons.recorded, neurons.data.stimuli
    train = training_rows(sessions)
    predictions = neurons.fitted.predict_rows(stimuli, sessions.stimuli[train])
    fields = np.empty((len(sessions.unit), FIELD_SIZE, FIELD_SIZE))
    for view in set(neurons.views):
        # Smoothing on the way in and out is a prior for smooth fields, which photographs need.
        images = stimuli.through(view).batch(sessions.stimuli[train], Input(FIELD_SIZE))
        pixels, own = smooth(images).reshape(len(train), -1), neurons.views == view
        pixels = pixels - pixels.mean(axis=0, dtype=np.float64)
        ridge = kernel_ridge(pixels @ pixels.T, predictions[:, own], sessions.groups[train])
        # The response to one lit pixel is that pixel's weight.
        fields[own] = smooth(ridge.centred(pixels.T).T.reshape(-1, FIELD_SIZE, FIELD_SIZE))
    return fields
