"""The rules that every model, readout and metric must keep, each tried on a small synthetic set."""

import copy
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from benchmark_core.data.dataset import Dataset, Session
from benchmark_core.data.histograms import Histogram
from benchmark_core.data.prepare import prepare
from benchmark_core.data.prepared import ALL, PreparedDataset
from benchmark_core.errors import ContractError
from benchmark_core.plugin_api.learner import Fit, Learner
from benchmark_core.plugin_api.loaded_model import LoadedModel
from benchmark_core.plugin_api.metric import Metric, Predicted, RDMMetric, TuningMetric
from benchmark_core.plugin_api.models import Input
from benchmark_core.protocol.ceilings import per_column
from benchmark_core.protocol.feature_matrix import FeatureMatrix
from benchmark_core.protocol.layers import Layer, ReadoutInput
from benchmark_core.protocol.leaks import watch_for_leaks
from benchmark_core.protocol.requested_model import RequestedModel
from benchmark_core.protocol.subsets import rdm_parts, unit_parts
from benchmark_core.protocol.training import Training
from benchmark_core.scoring.bootstrap import average, draw_counts

N_TRAINING, N_PROBES, N_UNITS = 48, 6, 5
SYNTHETIC_SHAPE = 64, 64, 3
TOLERANCE = 1e-3  # of an output's range: above float32's rounding, below any real dependence

FIXES = {
    "finite": "Guard divisions, logs and roots; a blank image is a valid stimulus.",
    "not constant": "Make it depend on the image, whose pixels run from 0 to 1.",
    "inputs untouched": "Copy first, or write `x = x - m` in place of `x -= m`.",
    "evaluation mode": "Call .eval() on the network first, or wrap it in TorchModel.",
    "deterministic": "Seed a generator of your own, as numpy.random.default_rng(0) or "
    "torch.Generator().manual_seed(0), and keep no state from one call or fit to the next.",
    "batch size": "Use each image alone: take no mean or other statistic over axis 0.",
    "order": "Keep the images' order, and let none depend on its place in the batch.",
    "no state between fits": "Reset in fit() all that it learns, and keep nothing in class "
    "attributes, globals or a network that instances share.",
    "fit follows the responses": "",
}


def synthetic_data(
    ids: np.ndarray | None = None, shape: tuple[int, int, int] = SYNTHETIC_SHAPE
) -> PreparedDataset:
    """Two subjects' noisy responses to colour noise with the 1/f spectrum of photographs.

    The last few images are held out, and the very last is blank. It is the same on every machine.
    """
    random, n = np.random.RandomState(0), N_TRAINING + N_PROBES if ids is None else len(ids)
    height, width, channels = shape if ids is None else (4, 4, 3)  # stored features see no image
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    spectrum = np.fft.rfft2(random.randn(n, channels, height, width)) / (frequency + 1 / width)
    images = np.fft.irfft2(spectrum, (height, width)).transpose(0, 2, 3, 1)
    images[-1] = 0
    images = np.clip(0.5 + 0.2 * images / images.std(), 0, 1).round(3)
    pixels = images.mean(axis=3).reshape(n, -1)[
        :, random.randint(height * width, size=(2, N_UNITS))
    ]
    sessions = [
        Session(random.poisson(1 + 20 * pixels[:, k], (4, n, N_UNITS)), subject=name, area="V1")
        for k, name in enumerate("ab")
    ]
    split = np.where(np.arange(n) < n - N_PROBES, "train", "validation")
    group = np.where(split == "train", np.arange(n) // 2, np.arange(n))
    return prepare(Dataset(images, sessions, ids=ids, group=group, split=split))


def model_violations(model: RequestedModel) -> list[str]:
    """Each broken rule, with its fix. A wrong shape or any other exception is raised."""
    found: dict[str, str] = {}
    for setting in model.settings:
        loaded, again = model.load(setting), model.load(dict(setting))
        data = synthetic_data(loaded.stimulus_ids)
        sessions = data.session_groups[0]
        images = loaded.present(data.stimuli, sessions.stimuli)
        probes = images.make(sessions.scored)
        if layers := model.available_layers(loaded):
            call, fresh = (partial(own.features, layers=layers) for own in (loaded, again))
            found |= dict(_check_function("features()", call, fresh, probes))
        if loaded.encodes:
            if hasattr(loaded.model, "transform"):
                call, fresh = (partial(_transform, own) for own in (loaded, again))
                found |= dict(_check_function("transform()", call, fresh, probes))
            layer = Layer("", sessions.stimuli, loaded.inputs(images))
            found |= dict(_check_fit(Training.first(model.learner(setting), layer, sessions)))
    return [f"{rule}: {what} {FIXES[rule]}".strip() for rule, what in found.items()]


def readout_violations(readout: Learner) -> list[str]:
    data = synthetic_data()
    sessions = data.session_groups[0]
    maps = np.moveaxis(data.stimuli.batch(sessions.stimuli, Input(8, color=True)), -1, 1)
    matrix = FeatureMatrix.of(maps)
    layer = ReadoutInput(matrix, readout.needs, False).layer("", sessions.stimuli)
    found = dict(_check_fit(Training.first(readout, layer, sessions)))
    return [f"{rule}: {what} {FIXES[rule]}".strip() for rule, what in found.items()]


def check_metric(metric: Metric, name: str) -> list[float]:
    """Raise `ContractError` if it would mislead. Returns a few of its values, to know it by."""
    if isinstance(metric, TuningMetric):
        return _check_tuning_metric(metric, name)
    data, random = synthetic_data(), np.random.RandomState(0)
    if isinstance(metric, RDMMetric):
        part = next(rdm_parts(data, "V1", ALL, metric))
        truth = part.data.rdms.T
    else:
        part = next(unit_parts(data, "V1", ALL, metric, _no_other_subjects))
        truth = part.data.responses
    if not part.counted.any():
        return []
    close = truth + 0.3 * truth.std(axis=0) * random.randn(*truth.shape)
    weights = draw_counts(N_PROBES)[:8].astype(np.int32)

    def values(own: np.ndarray) -> np.ndarray:
        mean = own.mean(axis=0, keepdims=True)
        predicted = Predicted(own - mean, mean, np.zeros(len(own), int))
        scores = metric.score(
            own.T if isinstance(metric, RDMMetric) else predicted, part.data, weights
        )
        return average(per_column(scores, part, len(weights)))

    return _judge(name, values(close), values(close), values(np.roll(close, 1, axis=0)))


def _check_tuning_metric(metric: TuningMetric, name: str) -> list[float]:
    random, edges = np.random.RandomState(0), np.linspace(0, 1, 11)
    counts = [np.histogram(own, edges)[0] for own in random.beta(2, 4, (N_PROBES, 20))]
    data = Histogram("circular_variance", edges, np.array(counts), study="synthetic")
    close, weights = random.beta(2, 4, 100), draw_counts(N_PROBES)[:8].astype(np.int32)
    values = (np.asarray(metric.score(own, data, weights)) for own in (close, close, 1 - close))
    return _judge(name, *map(np.atleast_1d, values))


def _judge(name: str, good: np.ndarray, again: np.ndarray, bad: np.ndarray) -> list[float]:
    """From its values in a few draws: twice for a good model, and once for a bad one."""
    if not np.allclose(good, again, equal_nan=True):
        raise ContractError(f"The metric {name} gave another answer when called again. Seed it.")
    if good[0] < bad[0]:
        raise ContractError(
            f"The metric {name} is higher for shuffled predictions than for good ones, so it would "
            "rank models backwards. Higher must be better: return an error's negative."
        )
    if np.nanstd(bad) == 0 and np.nanstd(good) == 0 and good[0] != bad[0]:
        raise ContractError(
            f"The metric {name} gave one value for every row of `weights`, so its intervals would "
            "have no width. Count stimulus i weights[draw, i] times."
        )
    return [float(f"{value:.5g}") for value in np.nan_to_num([*good, *bad])]


def metric_fingerprint(metric: Metric, name: str) -> list[float]:
    """`check_metric`, for a run. Any other error will show on the real data, if it matters."""
    try:
        return check_metric(metric, name)
    except ContractError:
        raise
    except Exception:
        return []


def _no_other_subjects(number: int) -> NoReturn:
    raise ContractError("other_subjects() is for a metric's ceiling, not for its score.")


Call = Callable[[np.ndarray], dict[str, np.ndarray]]


def _transform(model: LoadedModel, images: np.ndarray) -> dict[str, np.ndarray]:
    return {"": model.transform(images)}


def _check_function(
    name: str, call: Call, fresh: Call, inputs: Any, may_be_flat: bool = False
) -> Iterator[tuple[str, str]]:
    def run(function: Call, rows: Any) -> dict[str, np.ndarray]:
        # Copies, as a model may hand out one buffer again and again.
        return {
            k: np.array(v, np.float64) for k, v in function(copy.deepcopy(inputs[rows])).items()
        }

    given = copy.deepcopy(inputs)
    first = {layer: np.array(values, np.float64) for layer, values in call(given).items()}
    if not np.array_equal(given, inputs):
        yield "inputs untouched", f"{name} changed the array that it was given."
    for layer, values in first.items():
        where = f"{name}'s layer {layer!r}" if len(first) > 1 else name
        if not np.isfinite(values).all():
            yield "finite", f"{where} has NaN or infinite values."
            return
        if not may_be_flat and (values == values[0]).all():
            yield "not constant", f"{where} is the same for every image."

    with _training_modules() as training:
        again = run(call, slice(None))
    if training:
        yield "evaluation mode", f"{name} ran {', '.join(sorted(training))} in training mode."
    elif _differ(first, again):
        yield "deterministic", f"{name} gave another answer when called again."
    elif _differ(first, run(fresh, slice(None))):
        yield "deterministic", f"{name} gave another answer in a newly built model."
    else:
        backwards = {k: v[::-1] for k, v in run(call, slice(None, None, -1)).items()}
        alone = [run(call, slice(k, k + 1)) for k in range(len(inputs))]
        if _differ(first, backwards):
            yield "order", f"{name} changed with the order of the images."
        elif _differ(first, {k: np.concatenate([one[k] for one in alone]) for k in first}):
            yield "batch size", f"{name} gave an image other values alone than in a batch."


def _check_fit(training: Training) -> Iterator[tuple[str, str]]:
    learner, sessions, responses = training.learner, training.sessions, training.responses
    probes, groups = training.inputs(sessions.held_out), sessions.groups[training.train]
    areas = sessions.area[training.units]

    def predictor(fit: Fit) -> Call:
        return lambda x: {"": fit.predict(x)}

    given = training.inputs(training.train), responses.copy(), groups.copy()
    first = predictor(learner.fit(*given, areas))
    if not all(map(np.array_equal, given, (training.inputs(training.train), responses, groups))):
        yield "inputs untouched", "fit() changed the images, responses or groups that it was given."
        return
    expected = {"": np.array(first(training.inputs(sessions.held_out))[""], np.float64)}
    fresh = predictor(training.fit_to(responses.copy()))
    broken = dict(_check_function("predict()", first, fresh, probes, True))
    yield from broken.items()
    if broken:
        return
    # Another fold's fit: other responses, which cover the probes too.
    other = replace(training, train=np.arange(len(sessions.stimuli)))
    other.fit_to(other.responses[::-1].copy())
    if _differ(expected, predictor(training.fit_to(responses.copy()))(probes)):
        yield "no state between fits", "Another instance's fit changed this one's predictions."
        return
    instance = learner.make()
    reused = replace(learner, make=lambda: instance)
    replace(other, learner=reused).fit_to(other.responses[::-1].copy())
    if _differ(expected, predictor(replace(training, learner=reused).fit)(probes)):
        yield "no state between fits", "A second fit() remembered the first."
        return
    try:
        with watch_for_leaks(training):
            pass
    except ContractError as error:
        yield "fit follows the responses", str(error)


def _differ(a: dict[str, np.ndarray], b: dict[str, np.ndarray]) -> bool:
    return any(
        a[k].shape != b[k].shape
        or not np.allclose(a[k], b[k], rtol=1e-5, atol=TOLERANCE * np.ptp(a[k], axis=0).max())
        for k in a
    )


@contextmanager
def _training_modules() -> Iterator[set[str]]:
    """The kinds of dropout and batch norm that ran in training mode, wherever they are kept."""
    names: set[str] = set()
    if (torch := sys.modules.get("torch")) is None:
        yield names
        return

    def note(module: Any, inputs: Any) -> None:
        kind = type(module).__name__
        if module.training and ("BatchNorm" in kind or ("Dropout" in kind and module.p > 0)):
            names.add(kind)

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        yield names
