from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from safetensors.numpy import load_file

import benchmark_core as bc
from benchmark_core import explain
from benchmark_core.explain.drawing import numeric_axis
from v1bench_models.alexnet import alexnet


def test_planted_alexnet_units_are_found_and_pictured(mirror):
    _, images = bc.load_stimuli("simulated-macaque", bc.Input(96, color=True))
    layers = ["conv1", "pool1", "conv2", "conv3"]
    features = alexnet(96).features(images, layers)
    planted, responses = [], []
    for layer in layers:
        activity = features[layer].numpy()
        spread = activity.std(axis=0) * ((activity > 0).mean(axis=0) > 0.4)
        for flat in np.argsort(-spread.ravel())[:300:100]:
            position = tuple(map(int, np.unravel_index(flat, spread.shape)))
            planted.append((layer, position))
            responses.append(activity[:, *position] / spread[position])
    trials = np.transpose(responses) + 0.1 * np.random.default_rng(0).normal(size=(150, 12))
    data = bc.Dataset(images, [bc.Session(trials)], group="none", aligned=True, simulated=True)

    found = explain.best_units("alexnet[size=96]", data, pictures=12)
    assert list(zip(found.table.layer, found.table.position, strict=True)) == planted
    assert found.table.r.min() > 0.95
    weights = load_file(mirror / "reference/alexnet_features.safetensors")["features.0.weight"]
    picture, kernel = found.arrays["subject/0/all"], weights[planted[0][1][0]].transpose(1, 2, 0)
    assert np.corrcoef(picture.ravel(), kernel.ravel())[0, 1] > 0.9999


def test_a_unit_that_matches_by_chance_scores_nothing_held_out(recording):
    table = explain.best_units("noise", recording(subset=np.tile(["a", "b"], 30))).table
    assert set(table.subset) == {"all", "a", "b"}
    assert table.training_r.mean() > 0.4 > 0.08 > abs(table.r.mean())


def test_every_model_recovers_a_linear_neurons_field():
    rng = np.random.default_rng(0)
    images = bc.present(rng.random((400, 8, 8)), bc.Input(31))
    field = np.zeros((31, 31))
    field[4:12, 18:26] = 1
    responses = np.tensordot(images, field)[:, None] + rng.normal(size=(400, 3))
    data = bc.Dataset(images, [bc.Session(responses)], group="none", aligned=True)
    fields = explain.receptive_fields(["sta", "pixels"], data, units=[1]).arrays
    for own in fields.values():
        assert np.corrcoef(own[1].ravel(), field.ravel())[0, 1] > 0.8


@pytest.mark.parametrize("model", ["pixels", "pixels[readout=ridge-per-unit]", "sta[size=6]"])
def test_fields_show_the_scores_that_run_gives(model, recording):
    shown = explain.receptive_fields(model, recording(), session="s1")
    units = bc.run(model, recording()).units.query("session == 's1'")
    np.testing.assert_allclose(shown.table.r, units.r, atol=1e-6)
    assert "6 best predicted of 8" in shown.summary and f"{units.r.mean():.2f}" in shown.summary


def test_a_sweep_is_the_runs_of_each_value(project, score):
    table = explain.sweep("pixels[size=6|2]", "data.npz").table.query("metric == 'validation_r'")
    run = bc.run(["pixels[size=6]", "pixels[size=2]"], "data.npz")
    assert list(table.score) == [score(run, model=f"pixels[size={n}]").score for n in table.setting]
    assert list(table.setting) == ["6", "2"]
    with pytest.raises(bc.InputError, match="values to sweep"):
        explain.sweep("pixels", "data.npz")


def test_a_sweep_over_numbers_is_a_curve_and_seeds_are_never_its_axis(recording):
    swept = explain.sweep("noise[seed=0|1,units=9|2]", recording(subjects=1))
    scores = swept.table.query("metric == 'validation_r'").sort_values("value", kind="stable").score
    curves = swept.figures["sweep"].axes[0].lines
    assert [list(curve.get_xdata()) for curve in curves] == [[2, 9]] * 2
    assert list(np.transpose([curve.get_ydata() for curve in curves]).flat) == list(scores)


@pytest.mark.parametrize("steps", [[0, 10, 100, 1000, 10_000], [1, 4, 16], [2, 4, 6], [-1, 0, 1]])
def test_a_numeric_axis_spaces_even_steps_evenly(steps):
    axis = Figure().subplots()
    numeric_axis(axis, steps)
    gaps = np.diff(axis.xaxis.get_transform().transform(np.array(steps, float)))
    np.testing.assert_allclose(gaps, gaps[0])


def test_the_full_view_is_that_of_run(recording, score):
    data = recording(subjects=1, view=bc.View(size=0.5))
    scores = {
        view: explain.resample("pixels", data, draws=1, view=view).table.score[0]
        for view in ("auto", "full")
    }
    assert scores["full"] == pytest.approx(score(bc.run("pixels", data, view="full")).score)
    assert scores["full"] > scores["auto"] + 0.2


def test_resampling_starts_from_the_real_score_and_loses_a_little(recording, score):
    table = explain.resample("pixels", recording(), draws=4).table
    assert table.score[0] == pytest.approx(score(bc.run("pixels", recording())).score)
    assert table.score[1:].nunique() == 4 and (table.score[1:] < table.score[0]).all()


def test_the_command_writes_an_hsms_parts(project, cli):
    cli(
        "explain",
        "hsm",
        "-d",
        "data.npz",
        "-m",
        "hsm[restarts=1,size=6,lgn=3,steps=200]",
        "--out",
        "out",
    )
    assert np.load("out/hsm-weights.npz")["lgn_fields"].shape == (3, 6, 6)
    scored = bc.run("hsm[restarts=1,size=6,lgn=3,steps=200]", "data.npz[subject=a]").units
    np.testing.assert_allclose(pd.read_csv("out/hsm-weights.csv").r, scored.r, atol=5e-3)
    assert Path("out/hsm-weights.pdf").read_bytes().startswith(b"%PDF")
    assert "no HSM" in cli("explain", "hsm", "-d", "data.npz", "-m", "pixels", code=2)
