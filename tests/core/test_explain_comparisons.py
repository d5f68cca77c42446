"""`explain partition` and `explain learning-curve`, on simulated units."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import benchmark_core as bc
from benchmark_core import explain
from benchmark_core.cli.explain import explain as command
from benchmark_core.data.prepare import prepare
from benchmark_core.explain.intervals import AreaScores
from benchmark_core.explain.learning import smaller_training
from benchmark_core.scoring.banded_ridge import MIXES
from benchmark_core.scoring.ridge import PENALTIES

SHARES = {"unique to A": 0.3, "shared": 0.2, "unique to B": 0.1}
HALVES = {  # they overlap in the middle column, and their scales differ
    "left": bc.Features(lambda images: images[:, :, :2]),
    "right": bc.Features(lambda images: 1000 * images[:, :, 1:]),
}


def planted(train, test, units=12):
    """The three columns of each image give the three `SHARES` of each unit's variance."""
    rng = np.random.default_rng(0)
    images, weights = rng.random((train + test, 3, 3)), rng.normal(size=(3, 3, units))
    weights *= np.sqrt(12 * np.array([*SHARES.values()]))[:, None] / np.linalg.norm(weights, axis=0)
    responses = np.tensordot(images, weights) + 0.4**0.5 * rng.normal(size=(len(images), units))
    responses /= responses[:train].std(axis=0)
    split, group = np.repeat(["train", "validation"], [train, test]), np.arange(len(images)) // 10
    sessions = [bc.Session(responses)]
    return bc.Dataset(
        images, sessions, split=split, group=group, aligned=True, view="full", simulated=True
    )


def test_planted_shares_are_recovered():
    found = explain.partition(HALVES, planted(400, 600))
    table = found.table.set_index("part")
    for part, share in SHARES.items():
        assert table.r2[part] == pytest.approx(share, abs=0.025)
        assert table.ci_low[part] < share < table.ci_high[part] < table.ci_low[part] + 0.12
        assert found.arrays[part].mean() == pytest.approx(table.r2[part])
    assert "(simulated)" in found.summary


def test_partition_agrees_with_himalayas_banded_ridge():
    ridge = pytest.importorskip("himalaya.ridge")
    data, train = planted(60, 100), np.arange(160) < 60
    y, groups = data.sessions[0].responses, data.group[train]
    spaces = [model.function(data.images).reshape(160, -1) for model in HALVES.values()]
    spaces = [x / np.sqrt(x[train].var(axis=0).sum()) for x in spaces]

    def fitted(spaces, mixes):
        search = {"n_iter": mixes, "alphas": PENALTIES, "local_alpha": False, "progress_bar": False}
        left_out = [(np.flatnonzero(groups != g), np.flatnonzero(groups == g)) for g in range(6)]
        model = ridge.BandedRidgeCV("input", solver_params=search, cv=left_out, fit_intercept=True)
        return model.fit([x[train] for x in spaces], y[train])

    def explained(spaces, mix):
        errors = y[~train] - fitted(spaces, np.array([mix])).predict([x[~train] for x in spaces])
        return 1 - (errors**2).sum(0) / ((y[~train] - y[train].mean(0)) ** 2).sum(0)

    # himalaya would give each unit its own mix. Its errors, summed, give the one that they share.
    mixes = np.column_stack([MIXES, 1 - MIXES])[1:-1]
    joint = explained(spaces, mixes[fitted(spaces, mixes).cv_scores_.sum(axis=1).argmax()])
    a, b = (explained([x], [1.0]) for x in spaces)
    ours = explain.partition(HALVES, data).arrays
    for part, theirs in zip(SHARES, (joint - b, a + b - joint, joint - a), strict=True):
        np.testing.assert_allclose(ours[part], theirs, atol=1e-4)


def test_a_model_alone_has_runs_score_and_noise_adds_nothing(recording, score):
    data = recording(subjects=2, group=np.arange(60) // 3, view=bc.View(size=0.67))
    data = replace(data, sessions=[data.sessions[0], replace(data.sessions[1], area="V2")])
    models = ["pixels[size=1|4]", "noise"]
    table = explain.partition(models, data).table.set_index(["area", "part"])
    run = bc.run(models[0], data, metrics="validation_r")
    for area in ("V1", "V2"):
        own = table.loc[area]
        assert own.validation_r["A alone"] == pytest.approx(score(run, area=area).score, abs=1e-5)
        assert max(own.ci_low[["unique to B", "shared"]]) <= 0
        assert own.r2["unique to A"] > 0.05


def test_a_model_that_no_fit_uses_is_named():
    found = explain.partition(["pixels", "noise[units=5]"], planted(100, 40))
    assert "no joint fit gave B any weight" in found.summary and "gave A" not in found.summary


def test_held_out_responses_choose_nothing():
    """If they did, r would not be exactly reversed when they are."""
    data = planted(40, 40)
    flipped = data.sessions[0].responses * np.repeat([1, -1], 40)[:, None]
    r = [
        explain.partition(["pixels[size=1|2|3]", HALVES["left"]], own).table.validation_r[:3]
        for own in (data, replace(data, sessions=[bc.Session(flipped)]))
    ]
    np.testing.assert_allclose(r[0], -r[1], atol=1e-6)


def test_two_layers_of_one_model_are_two_models():
    both = bc.Features(lambda x: {"a": x[:, :, :2], "b": x[:, :, 1:]}, layers=["a", "b"])
    spec, data = bc.ModelSpec("net", lambda: both), planted(40, 40)
    table = explain.partition({"net:a": spec, "net:b": spec}, data).table
    np.testing.assert_allclose(table.r2, explain.partition(HALVES, data).table.r2, atol=1e-5)
    assert (table.A[0], table.B[0]) == ("net:a", "net:b")


@pytest.mark.parametrize(
    ("models", "message"),
    [
        (["pixels"], "two different models"),
        (["pixels", "pixels"], "given twice"),
        (["pixels", "sta"], "fitted in its own way"),
        (["pixels[readout=retinotopic]", "noise"], "default readout"),
    ],
)
def test_partition_refuses(models, message):
    with pytest.raises(bc.InputError, match=message):
        explain.partition(models, planted(40, 40))


def test_smaller_training_sets_are_nested_whole_groups(recording):
    (sessions,) = prepare(recording(group=np.arange(60) // 4)).session_groups
    small, large, other = (smaller_training(sessions, *own) for own in ((15, 0), (32, 0), (15, 1)))
    for (few, test), (more, _), whole in zip(
        small.splits, large.splits, sessions.splits, strict=True
    ):
        assert set(few) < set(more) < set(whole[0]) and list(test) == list(whole[1])
        assert list(np.unique(sessions.groups[few], return_counts=True)[1]) == [4] * 4
    assert set(small.splits[0][0]) != set(other.splits[0][0])


def test_a_curve_follows_theory_and_ends_at_runs_score(score):
    data = planted(200, 400)
    table = explain.learning_curve(["pixels", HALVES["left"]], data, sizes=[30, 80]).table
    pixels, left = (
        own.set_index("training_stimuli") for _, own in table.groupby("model", sort=False)
    )
    run = score(bc.run("pixels", data, metrics="validation_r"))
    np.testing.assert_allclose(
        pixels.loc[200, ["score", "ci_low", "ci_high"]].astype(float),
        [run.score, run.ci_low, run.ci_high],
    )
    # Least squares on 9 pixels adds 9 / (n - 11) of the noise's variance to a prediction's.
    n = np.array([30, 80, 200])
    np.testing.assert_allclose(pixels.score[n], 0.6 / np.sqrt(0.6 + 3.6 / (n - 11)), atol=0.03)
    np.testing.assert_allclose(left.less_first, left.score - pixels.score)
    assert (pixels.less_whole_high[[30, 80]] < 0).all()
    assert pixels.less_whole_high[80] - pixels.less_whole[80] < (run.ci_high - run.score) / 2


def test_an_interval_counts_the_spread_between_training_sets():
    scores = np.array([0.1, 0.4, 0.2, 0.25])
    values = np.tile(scores[:, None], 1001)  # the held-out stimuli make no difference
    _, *interval = AreaScores(values, groups=50, inflation=2).interval(values)
    np.testing.assert_allclose(interval, stats.ttest_1samp(scores, 0).confidence_interval())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": [20]}, "from 30 to 40"),
        ({"sizes": [41]}, "from 30 to 40"),
        ({"draws": 1}, "from 2"),
    ],
)
def test_learning_curve_refuses(options, message):
    with pytest.raises(bc.InputError, match=message):
        explain.learning_curve("pixels", planted(40, 40), **options)


def test_the_commands_write_their_numbers(project):
    common = ["-m", "pixels", "-m", "noise", "-d", "data.npz", "--view", "full", "--out", "."]
    project("partition.csv", "mine")
    refused = CliRunner().invoke(command, ["partition", *common])
    assert "would replace partition.csv" in str(refused.exception)
    assert Path("partition.csv").read_text() == "mine"
    done = CliRunner().invoke(command, ["learning-curve", *common, "--size", "20", "--draws", "2"])
    assert "(full view)" in done.output and Path("learning-curve.svg").exists()
    assert list(pd.read_csv("learning-curve.csv").training_stimuli) == [20, 48] * 2
