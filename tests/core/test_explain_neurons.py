"""`explain tuning` and `explain exciting`, on simulated cells in a corner of a wide image."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import benchmark_core as bc
from benchmark_core import explain
from benchmark_core.cli.explain import explain as command
from benchmark_core.scoring.synthesis import at_contrast, most_exciting

SHAPE, VIEW = (24, 40), bc.View(x=0.75, y=0.375, size=0.4)  # rows 1 to 16, columns 22 to 37
ORIENTATIONS, CENTRES, WAVELENGTH = [20, 110, 160], [(6, 27), (11, 32), (8, 31)], 6


def gabor(orientation, centre):
    up, right = centre[0] - np.arange(SHAPE[0])[:, None], np.arange(SHAPE[1]) - centre[1]
    across = up * np.cos(np.radians(orientation)) - right * np.sin(np.radians(orientation))
    return np.exp(-(up**2 + right**2) / (2 * 2.2**2)) * np.sin(2 * np.pi * across / WAVELENGTH)


FILTERS = np.array(list(map(gabor, ORIENTATIONS, CENTRES)))
IN_VIEW = bc.Features(lambda images: images, size=16)


@pytest.fixture(scope="module")
def cells():
    rng = np.random.default_rng(0)
    images = rng.random((1540, *SHAPE), np.float32)
    rates = np.maximum(np.tensordot(images - 0.5, FILTERS, [(1, 2), (1, 2)]) + 0.5, 0)
    session = bc.Session(rates + 0.1 * rng.normal(size=rates.shape), units=["a", "b", "$c^$"])
    split, group = np.repeat(["train", "validation"], [1500, 40]), np.arange(1540) // 10
    return bc.Dataset(
        images, [session], split=split, group=group, view=VIEW, aligned=True, simulated=True
    )


def test_tuning_recovers_planted_cells_in_degrees(cells, tmp_path):
    found = explain.tuning(IN_VIEW, replace(cells, degrees=10), units=["a", "b", "$c^$"])
    table = found.table
    np.testing.assert_allclose(table.preferred_orientation, ORIENTATIONS, atol=4)
    np.testing.assert_allclose(table[["y", "x"]], CENTRES, atol=1)
    np.testing.assert_allclose(table.peak_frequency, 4 / WAVELENGTH, rtol=0.1)  # 4 pixels a degree
    np.testing.assert_allclose(table.f1_to_f0, np.pi / 2, atol=0.1)
    # A disc of 2.45 SDs holds 95% of a Gaussian.
    assert table.summation_diameter.median() == pytest.approx(2 * 2.45 * 2.2 / 4, rel=0.15)
    np.testing.assert_allclose(table.contrast, (2 / 12) ** 0.5 / 0.5, atol=0.02)
    peaks = found.arrays["orientation_values"][0, found.arrays["orientation"].argmax(axis=1)]
    assert list(peaks) == [15, 105, 165]
    found.figures["tuning"].savefig(tmp_path / "tuning.svg")  # as mathematics, a name would fail


def test_the_synthesised_picture_is_a_simple_cells_filter(cells):
    found = explain.exciting_stimuli(IN_VIEW, cells, units=["a", "b", "$c^$"], size=12)
    pictures, table = found.arrays["synthesised"], found.table
    for picture, planted in zip(pictures, FILTERS, strict=True):
        assert np.corrcoef(picture.ravel(), planted.ravel())[0, 1] > 0.95
        assert np.std(picture[1:17, 22:38]) == pytest.approx(0.05, rel=0.01)
    again = bc.fit(IN_VIEW, cells).predict(pictures, pixel_range=(0, 1)).diagonal()
    np.testing.assert_allclose(table.query("kind == 'synthesised'").predicted, again, rtol=1e-3)

    top = table.query("unit == 'b'").set_index("kind")
    recorded = cells.sessions[0].responses[:, 1]
    assert list(top.stimulus["top recorded"]) == list(map(str, np.argsort(-recorded)[:4]))
    held_out = top.stimulus["top predicted"].astype(int)
    assert held_out.min() >= 1500 and recorded[held_out].min() > np.median(recorded) + 0.5


def test_the_ascent_finds_a_quadratic_cells_leading_eigenvector():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(36, 3)))[0]

    def respond(pictures):
        return ((pictures.reshape(-1, 36) - 0.5) @ axes) ** 2 @ [3, 2, -1]

    start = rng.random((6, 6))
    picture, settled = most_exciting(respond, [start], 0.5, 0.1, steps=30)
    assert settled and respond(picture) == pytest.approx(3 * 36 * 0.1**2, rel=0.01)
    assert not most_exciting(respond, [start], 0.5, 0.1, steps=1)[1]


def test_the_picture_is_never_worse_than_its_start():
    target, other = np.random.default_rng(0).normal(size=(2, 6, 6))
    target, start = at_contrast(target, 0.5, 0.1), at_contrast(target + 0.3 * other, 0.5, 0.1)

    def respond(pictures):  # silent unless the picture is close to the target
        return np.maximum(0.1 - np.square(pictures - target).sum(axis=(-2, -1)), 0)

    picture, _ = most_exciting(respond, [start], 0.5, 0.1, steps=10)
    assert respond(start) < 0.08 and respond(picture) > 0.095


def test_contrast_holds_where_the_picture_clips():
    picture = at_contrast(FILTERS[0], 0.3, 0.15)
    assert (picture.min(), picture.max()) == (0, 1)
    assert np.sqrt(np.mean((picture - 0.3) ** 2)) == pytest.approx(0.15, rel=1e-4)


@pytest.mark.parametrize("model", ["noise", bc.Features(lambda images: images > 0.5)])
def test_a_model_with_no_gradient_says_so(model, recording):
    found = explain.exciting_stimuli(model, recording(subjects=1, side=12), best=2)
    assert np.isnan(found.arrays["synthesised"]).all()
    assert "not differentiable" in found.summary and len(found.table) == 2 * 9


def test_stored_features_are_ranked_but_not_probed(project):
    np.savez("features.npz", ids=np.arange(60), features=np.load("data.npz")["images"])
    model = "precomputed[file=features.npz]"
    assert "stored features" in explain.exciting_stimuli(model, "data.npz", best=1).summary
    with pytest.raises(bc.InputError, match="can't be shown gratings"):
        explain.tuning(model, "data.npz")


@pytest.mark.parametrize(
    ("analysis", "options", "message"),
    [
        (explain.tuning, {}, "8 pixels a side"),
        (explain.tuning, {"contrast": 50}, "contrast must be"),
        (explain.tuning, {"units": ["99"]}, "Unknown unit of session s0"),
        (explain.exciting_stimuli, {"size": 500}, "size must be"),
        (explain.exciting_stimuli, {"session": "nobody"}, "Unknown session"),
    ],
)
def test_refusals(analysis, options, message, recording):
    with pytest.raises(bc.InputError, match=message):
        analysis("pixels", recording(), **options)


def test_the_commands_give_runs_r(project, recording):
    data = recording(subjects=1, side=8)
    np.savez("eight.npz", images=data.images, responses=data.sessions[0].responses, aligned=True)
    scored = bc.run("pixels", "eight.npz", metrics="validation_r").units.r[2]
    for name, *own in (["tuning", "--quick", "--contrast", "1"], ["exciting", "--steps", "0"]):
        words = [name, "-m", "pixels", "-d", "eight.npz", "--unit", "2", "--out", "out", *own]
        CliRunner().invoke(command, words, catch_exceptions=False)
        np.testing.assert_allclose(pd.read_csv(f"out/{name}.csv").r, scored, atol=1e-6)
