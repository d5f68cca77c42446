"""`fit`, `load_dataset`, and a result's predictions and RDMs, against the scores of `run`."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import pearsonr, spearmanr
from sklearn.cross_decomposition import PLSRegression

import benchmark_core as bc

SPLIT = ["train"] * 70 + ["validation"] * 20


def layers(images):
    return {
        "scrambled": np.sin(1e3 * images[:, None]),
        "linear": images[:, None] * np.arange(1, 1 + images.shape[2]),
    }


def net(standardize=False):
    return bc.Features(layers, layers=["scrambled", "linear"], standardize=standardize)


class Nearest(bc.Readout):
    needs = "kernel"

    def fit(self, layer, responses, groups):
        self.responses = responses

    def predict(self, layer):
        return self.responses[layer.argmax(axis=1)]


@pytest.mark.parametrize(
    ("model", "readout", "side"),
    [
        ("pixels", None, 4),
        ("pixels", None, 12),
        ({"net[standardize=true]": bc.ModelSpec("net", net)}, None, 12),
        ({"net[standardize=true]": bc.ModelSpec("net", net)}, "retinotopic", 6),
        ({"net": net()}, "ridge-per-unit", 4),
        ({"net": net()}, PLSRegression(3), 6),
        ("pixels[size=2|6]", Nearest, 6),
        ("sta[size=3|6]", None, 6),
        ("hsm[restarts=2,size=6,lgn=3,steps=200]", None, 6),
    ],
)
def test_predictions_of_the_held_out_images_give_runs_score(model, readout, side, recording):
    data = recording(n=90, side=side, split=SPLIT)
    units = bc.run(model, data, readout=readout, metrics="validation_r").units
    units = units[units.model.str.contains(":best") | ~units.model.str.contains(":")]
    observed = data.mean_responses().to_numpy()[70:]

    fitted = bc.fit(model, data, readout=readout)
    r = pearsonr(fitted.predict(data.images[70:]), observed).statistic
    np.testing.assert_allclose(r, units.r, atol=1e-4)
    assert list(fitted.units.unit) == list(units.unit)
    one = bc.fit(model, data, "s1", readout=readout)
    np.testing.assert_allclose(
        one.predict(data.images), fitted.predict(data.images)[:, 8:16], atol=1e-4
    )


@pytest.mark.parametrize("side", [4, 12])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("readout", ["ridge", "retinotopic", PLSRegression(3)])
def test_the_weights_are_the_linear_map_that_predicts(readout, standardize, side, recording):
    data = recording(side=side)
    model = bc.Features(lambda x: layers(x)["linear"].swapaxes(2, 3), standardize=standardize)
    fitted = bc.fit(model, data, readout=readout)
    new = np.random.default_rng(1).random((5, side, side))
    linear = np.tensordot(model.function(new), fitted.weights, ([1, 2, 3], [1, 2, 3]))
    assert fitted.weights.shape == (24, 1, side, side)
    np.testing.assert_allclose(
        np.diff(linear, axis=0), np.diff(fitted.predict(new), axis=0), atol=1e-3
    )


def test_the_inner_model_is_the_sessions_own(recording):
    data = recording()
    assert bc.fit("sta[size=6]", data, "s2").model.receptive_fields().shape == (8, 6, 6)
    assert bc.fit("pixels", data, "s2", readout=PLSRegression(2)).readout.n_components == 2
    with pytest.raises(bc.InputError, match="session="):
        _ = bc.fit("sta[size=6]", data).model
    with pytest.raises(bc.InputError, match="Did you mean 's"):
        bc.fit("pixels", data, "s9")


def test_new_images_are_shown_as_the_datasets_were(recording):
    data = recording()
    stored = (255 * data.images).astype(np.uint8)
    fitted = bc.fit("pixels", replace(data, images=stored))
    faint = stored[:3] // 32
    expected = fitted.predict(faint)
    for same in (faint / 255, faint.astype(float), list(faint), np.stack([faint] * 3, axis=-1)):
        np.testing.assert_allclose(fitted.predict(same), expected, atol=1e-4)
    assert fitted.predict([np.zeros((40, 20), np.uint8)]).shape == (1, 24)
    with pytest.raises(bc.InputError, match="pixel_range"):
        fitted.predict(faint - 3.0)


def test_a_huge_baseline_comes_back_in_the_predictions(recording):
    data = recording()
    raised = replace(
        data, sessions=[replace(s, responses=s.responses + 1e9) for s in data.sessions]
    )
    plain, high = (bc.fit("pixels", own).predict(data.images) for own in (data, raised))
    np.testing.assert_allclose(high - 1e9, plain, atol=1e-4)
    plain, high = (bc.run("pixels", own).results[0].predictions() for own in (data, raised))
    np.testing.assert_allclose(high - 1e9, plain, atol=1e-4)


@pytest.mark.parametrize("subjects", [1, 3])
def test_the_obvious_calculation_on_a_result_gives_its_scores(subjects, recording):
    data = recording(subjects=subjects, group=np.arange(60) // 6, subset=np.tile(["a", "b"], 30))
    data.images[:] += np.repeat(np.linspace(0, 2, 10), 6)[:, None, None]  # folds' means differ
    metrics = ["validation_r", "rdm_fixed", "rdm_fitted", "rdm_crossnobis"]
    for result in bc.run({"net": net()}, data, metrics=metrics).results:
        for score in result.scores:
            if score.metric == "validation_r":
                value = (
                    result.predictions(subset=score.subset).corrwith(data.mean_responses()).mean()
                )
            else:
                rdms = result.rdms(score.metric, subset=score.subset)
                value = np.mean([spearmanr(own.model, own.neural)[0] for own in rdms])
            assert value == pytest.approx(score.score, abs=1e-5)


def test_a_file_takes_selectors_in_every_command(project, cli, score):
    whole = bc.run("sta[size=6]", "data.npz").units
    part = bc.run("sta[size=6]", "data.npz[subject=a+c]", out="out")
    assert score(part).score == pytest.approx(whole.query("subject != 'b'").r.mean())
    assert len(bc.load_dataset("data.npz[subject=a+c]").sessions) == 2
    cli("baseline", "out", "--out", "scores.json")
    assert "2 ok" in cli("check", "scores.json")
    assert "Did you mean 'subject" in cli("run", "-m", "pixels", "-d", "data.npz[subjet=a]", code=2)


def test_tab_completion_and_reprs(recording):
    assert {"run", "Features", "explain", "fit", "load_dataset"} <= set(dir(bc))
    assert all(hasattr(bc, name) for name in dir(bc)) and "hsm_weights" in dir(bc.explain)
    assert repr(net()) == "<Features: any size, grey; layers scrambled, linear>"
    assert repr(bc.fit("pixels", recording())) == "<pixels, fitted to 24 units>"


def test_predictions_have_the_columns_of_the_dataset(recording):
    data = recording(noise=0.1)
    data = replace(data, sessions=data.sessions[::-1])
    fitted, observed = bc.fit("pixels", data), data.mean_responses()
    assert fitted.units.session.tolist() == observed.columns.get_level_values("session").tolist()
    assert np.abs(fitted.predict(data.images) - observed.to_numpy()).mean() < 0.1


def test_images_from_0_to_1_are_never_read_on_another_scale(recording):
    data = recording()
    bars = data.images[:3] > 0.5
    signed = bc.fit("pixels", replace(data, images=2 * data.images - 1))
    bytes_ = bc.fit("pixels", replace(data, images=(255 * data.images).astype(np.uint8)))
    np.testing.assert_allclose(bytes_.predict(bars), bytes_.predict(bars * np.uint8(255)))
    for fitted, images in ((signed, data.images), (bytes_, bars.astype(np.uint8))):
        with pytest.raises(bc.InputError, match="pixel_range"):
            fitted.predict(images)


def test_a_selector_that_looks_like_a_number_keeps_its_spelling(project):
    np.savez("ids.npz", **{**np.load("data.npz"), "subject": np.repeat(["1", "01", "1.10"], 8)})
    for name in ("1", "01", "1.10"):
        assert [s.subject for s in bc.load_dataset(f"ids.npz[subject={name}]").sessions] == [name]
