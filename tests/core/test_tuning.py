"""`v1-tuning` and `tuning_match`, from a model's units to the leaderboard's rows."""

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.stats import ks_2samp

import benchmark_core as bc
from benchmark_core.cli import main
from benchmark_core.data.prepare import prepare
from benchmark_core.metrics.tuning_match import TuningMatch
from benchmark_core.protocol.tuning_scores import Scorer
from benchmark_core.protocol.unit_tuning import SAMPLED
from benchmark_core.scoring.comparison import compare

from .planted_cells import SHAPE, complex_cells, filtered, gabor

RANKED = 7
BANK = [gabor(angle, wavelength, 3) for angle in range(0, 180, 30) for wavelength in (5.7, 8)]


@pytest.fixture(scope="module")
def neurons():
    return prepare(bc.load_dataset("v1-tuning")).histograms


def drawn_like(histograms, n, random, shift=0.0):
    """Simulated units' values, from the neurons' distributions or `shift` bins above them."""
    tuning = {}
    for own in histograms:
        bins = random.choice(len(own.totals), n, p=own.totals / own.totals.sum())
        places = bins + random.random(n) + shift
        tuning[own.name] = np.interp(places, np.arange(len(own.edges)), own.edges)
    return tuning


def scored(scorer, **candidates):
    values, choices = scorer.of_best(candidates)
    return {score.subset: score for score, _ in scorer.scores(values)}, choices


def test_the_match_is_one_minus_scipys_ks_on_the_bins():
    random, edges = np.random.default_rng(0), np.linspace(0, 1, 21)
    cells, units = random.beta(2, 3, (5, 40)), random.normal(0.5, 0.3, 150)
    counts = [np.histogram(own, edges)[0] for own in cells]
    data = bc.Histogram("circular_variance", edges, counts, study="simulated")
    weights = np.array([[1, 1, 1, 1, 1], [3, 0, 2, 0, 0]])

    def bins(values):
        return np.clip(np.floor(20 * values.ravel()), 0, 19)

    expected = [1 - ks_2samp(bins(units), bins(cells.repeat(own, 0))).statistic for own in weights]
    assert TuningMatch().score(units, data, weights) == pytest.approx(expected)
    assert TuningMatch().score(units[:0], data, weights).tolist() == [0, 0]
    assert TuningMatch().score(units[:1], data, weights).max() <= 0.1


def test_a_population_like_the_neurons_reaches_the_ceiling(neurons):
    scorer, random = Scorer("match", TuningMatch(), neurons), np.random.default_rng(0)
    alike, _ = scored(scorer, only=drawn_like(neurons, 500, random))
    unlike, _ = scored(scorer, only=drawn_like(neurons, 500, random, shift=2))
    assert all(own.score >= own.ceiling_low for own in alike.values())
    assert unlike["all"].ci_high < unlike["all"].ceiling_low
    members = [own.score for name, own in alike.items() if own.ranked and name != "all"]
    assert len(members) == RANKED and alike["all"].score == pytest.approx(np.mean(members))
    by_animal, by_neuron = alike["f1_to_f0"], alike["suppression_index"]
    assert (by_animal.groups, by_animal.resampled, by_animal.n) == (26, "animals", 308)
    assert (by_neuron.groups, by_neuron.resampled, by_neuron.n) == (190, "neurons", 190)


def simulated_study(random, animals=20, name="circular_variance"):
    """Each animal's neurons have their own mean, so they aren't independent."""
    edges = np.linspace(0, 1, 21)
    cells = random.normal(0.5 + random.normal(0, 0.1, (animals, 1)), 0.15, (animals, 15))
    counts = [np.histogram(own.clip(0, 1), edges)[0] for own in cells]
    return bc.Histogram(name, edges, np.array(counts), study="simulated")


class WithoutCeiling(TuningMatch):
    def ceiling(self, data, weights):
        return bc.Ceiling()


def test_intervals_cover_the_truth_when_animals_differ():
    random, sd = np.random.default_rng(0), np.hypot(0.1, 0.15)
    units = random.normal(0.62, sd, 5000)
    everyone = simulated_study(random, animals=3000)
    truth = TuningMatch().score(units, everyone, np.ones((1, 3000)))[0]
    covered = 0
    for _ in range(100):
        scorer = Scorer("match", WithoutCeiling(), [simulated_study(random)])
        own = scored(scorer, only={"circular_variance": units})[0]["all"]
        covered += own.ci_low <= truth <= own.ci_high
    assert 88 <= covered < 100


def test_the_upper_ceiling_is_what_the_true_distribution_scores():
    random = np.random.default_rng(0)
    units = random.normal(0.5, np.hypot(0.1, 0.15), 20_000)
    studies, once = [simulated_study(random) for _ in range(60)], np.ones((1, 20))
    scores = [TuningMatch().score(units, own, once)[0] for own in studies]
    edges = [TuningMatch().ceiling(own, once).high for own in studies]
    assert np.mean(edges) == pytest.approx(np.mean(scores), abs=0.01)


def test_best_gains_nothing_by_choosing_among_equal_layers():
    """Two layers err equally, to either side of the truth. Picking the top one would gain."""
    random, sd = np.random.default_rng(0), np.hypot(0.1, 0.15)
    spread = random.normal(0, sd, 2000)
    layers = {k: {"circular_variance": 0.5 + k * spread + k * 0.08} for k in (-1, 1)}
    gains = []
    for _ in range(100):
        scorer = Scorer("match", WithoutCeiling(), [simulated_study(random)])
        each = [scorer.of_best({"": own})[0]["circular_variance"][0] for own in layers.values()]
        best = scorer.of_best(layers)[0]["circular_variance"][0]
        gains.append(np.subtract([best, max(each)], np.mean(each)))
    honest, cheating = np.mean(gains, axis=0)
    assert cheating > 0.025 and abs(honest) < cheating / 3


def test_best_finds_a_layer_that_is_clearly_better(neurons):
    scorer, random = Scorer("match", WithoutCeiling(), neurons), np.random.default_rng(0)
    good, bad = (drawn_like(neurons, 300, random, shift) for shift in (0, 2))
    best, choices = scored(scorer, bad=bad, good=good)
    assert best["all"].score == pytest.approx(scored(scorer, good=good)[0]["all"].score)
    assert all(list(own) == ["good"] for own in choices.values())


def test_best_gains_nothing_from_neurons_that_two_histograms_may_share(neurons):
    """Only the suppression index favours layer "a", and only the surround's extent "b"."""
    scorer, random = Scorer("match", WithoutCeiling(), neurons), np.random.default_rng(0)
    good, bad = (drawn_like(neurons, 300, random, shift) for shift in (0, 2))
    a = good | {"surround_to_summation": bad["surround_to_summation"]}
    b = good | {"suppression_index": bad["suppression_index"]}
    each = [scored(scorer, only=own)[0]["all"].score for own in (a, b)]
    assert scored(scorer, a=a, b=b)[0]["all"].score <= max(each)


class Planted(bc.FeatureModel):
    """Simulated cells. "map" and "flat" add copies that lie far from the image's middle."""

    input = bc.Input(size=SHAPE[0])
    layers = ("signed", "rectified", "energy", "map", "flat", "silent")

    def __init__(self):
        self.elsewhere = [np.roll(own, (20, -20), (0, 1)) for own in BANK]

    def features(self, images, layers):
        linear, energy = filtered(images, BANK).real, complex_cells(BANK)(images)
        far = complex_cells(self.elsewhere)(images)
        maps = np.tile(far[..., None, None], (3, 3))
        maps[..., 1, 1] = energy
        outputs = (1000 * linear - 7, linear.clip(min=0), energy, maps, np.hstack([far, energy]))
        return dict(zip(self.layers, [*outputs, np.ones((len(images), 2))], strict=True))


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("V1BENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        board = bc.run({"cells[degrees=4]": Planted}, "v1-tuning", progress=False)
    return {result.model.layer: result for result in board.results}, board


def test_planted_layers_give_their_known_values(planted):
    layers, _ = planted
    assert layers["rectified"].arrays["tuning/f1_to_f0"] == pytest.approx(np.pi / 2, abs=0.09)
    assert layers["energy"].arrays["tuning/f1_to_f0"] == pytest.approx(0, abs=1e-3)
    cycles_per_degree = np.tile(SHAPE[0] / 4 / np.array([5.7, 8]), 6)
    found = layers["energy"].arrays["tuning/peak_frequency"]
    assert found == pytest.approx(cycles_per_degree, rel=0.05)
    assert sum(layers["energy"].histograms["f1_to_f0"].units) == len(BANK)
    assert layers["silent"].status == "not-applicable" and "No unit" in layers["silent"].reason


@pytest.mark.parametrize(
    ("layer", "same_as"), [("signed", "rectified"), ("map", "energy"), ("flat", "energy")]
)
def test_gain_sign_and_layout_leave_a_layer_as_it_is(planted, layer, same_as):
    layers, _ = planted
    assert layers[layer].histograms == layers[same_as].histograms
    assert layers[layer].scores == layers[same_as].scores


def test_properties_in_degrees_are_shown_but_not_ranked(planted):
    table = planted[1].table.query("status == 'ok'")
    in_degrees = table.subset.isin(["peak_frequency", "field_size"])
    assert in_degrees.any() and table["rank"].isna().tolist() == in_degrees.tolist()
    assert "not ranked" in planted[1].text("peak_frequency")


def test_controls_and_encoding_models(score):
    board = bc.run(["pixels[size=16]", "noise[size=16]", "sta", "bwt"], "v1-tuning")
    pixels, bwt = (score(board, "tuning_match", model=m) for m in ("pixels[size=16]", "bwt"))
    assert pixels.ci_high < bwt.ci_low and board.exit_code == 0
    assert "repeatably" in score(board, "tuning_match", model="noise[size=16]").reason
    assert "explain tuning" in score(board, "tuning_match", model="sta").reason
    assert "degrees" in score(board, "tuning_match", "peak_frequency", model="bwt").reason


def test_it_stays_out_of_the_mean_over_recordings(recording):
    datasets = {"a": recording(), "b": recording(seed=1), "tuning": "v1-tuning"}
    board = bc.run("bwt[size=9]", datasets, metrics=["validation_r", "tuning_match"])
    assert board.overall[["metric", "datasets"]].values.tolist() == [["validation_r", "a, b"]]
    ok = board.table.query("status == 'ok'")
    assert set(zip(ok.dataset, ok.metric, strict=True)) == {
        ("a", "validation_r"),
        ("b", "validation_r"),
        ("tuning", "tuning_match"),
    }
    assert not ok.simulated.any()


def test_the_commands_take_it(project):
    def v1bench(*words):
        done = CliRunner().invoke(main, words)
        assert done.exit_code == 0, done.output
        return done.output

    asked = "-m", "bwt[size=9]", "-d", "v1-tuning"
    assert "to run" in v1bench("run", *asked, "--dry-run")
    assert "Ringach" in v1bench("inspect", "v1-tuning")
    assert "Leave out --metric" in v1bench("run", *asked, "--out", "out", "--metric", "cka")
    assert "tuning_match" in v1bench("run", *asked, "--out", "out")
    bc.run("bwt[size=9]", "v1-tuning", metrics="cka", out="out")
    (result,) = bc.load_results("out")  # the last run took nothing from the one before
    assert result.has_scores and len(result.histograms) == RANKED
    v1bench("baseline", "out", "--out", "scores.json")
    assert bc.check("scores.json", progress=False).exit_code == 0
    with pytest.raises(bc.InputError, match="no responses to fit"):
        bc.fit("bwt", "v1-tuning")
    with pytest.raises(bc.InputError, match="no units to select"):
        bc.load_dataset("v1-tuning[subject=a]")


def test_a_tuning_metric_is_checked_like_any_other():
    class Distance(TuningMatch):
        def score(self, model, data, weights):
            return 1 - super().score(model, data, weights)

    bc.check_plugin("tuning_match")
    with pytest.raises(bc.ContractError, match="Higher must be better"):
        bc.check_plugin(bc.MetricSpec("distance", Distance))


@pytest.mark.parametrize(
    ("name", "edges", "counts", "message"),
    [
        ("f1f0", [0, 1, 2], [5, 5], "Did you mean 'f1_to_f0'"),
        ("f1_to_f0", [0, 2, 1], [5, 5], "rising"),
        ("f1_to_f0", [0, 1, 2], [5, 5, 5], "Give 2 counts"),
        ("f1_to_f0", [0, 1, 2], [0.4, 0.6], "whole numbers"),
        ("f1_to_f0", [0, 1, 2], [[5, 5], [5]], "as many bins"),
        ("f1_to_f0", [0, 1, 2], [[5, 5], [4, 4]], "3 or more animals"),
        ("field_size", [0, 1, 2], [5, 5], "not ranked"),
    ],
)
def test_bad_histograms_are_explained(name, edges, counts, message):
    with pytest.raises(bc.InputError, match=message):
        prepare(bc.Dataset(histograms=[bc.Histogram(name, edges, counts, study="ours")]))


def test_samples_of_one_wide_layer_are_not_told_apart(neurons):
    scorer, random = Scorer("match", TuningMatch(), neurons), np.random.default_rng(0)
    samples = (drawn_like(neurons, 2048, random, shift=2) | {SAMPLED: True} for _ in range(12))
    ranked = [own.name for own in neurons if own.ranked]
    values = (scorer.of_best({"": own})[0] for own in samples)
    draws = np.array([np.mean([own[name] for name in ranked], axis=0) for own in values])
    assert not compare(draws[:, 0], draws[:, 1:], 26).better.any()


def test_a_broken_layer_fails_alone_and_a_model_that_mixes_its_batch_fails_whole():
    def layers(images):
        drive = filtered(images, BANK).real[..., None, None]
        with np.errstate(invalid="ignore"):
            return {"plain": drive, "divided": drive / np.abs(drive).sum(axis=1, keepdims=True)}

    models = {
        "net": bc.Features(layers, layers=("plain", "divided"), size=SHAPE[0]),
        "batch": bc.Features(lambda x: layers(x / x.std())["plain"], size=SHAPE[0]),
    }
    results = {own.model.label: own for own in bc.run(models, "v1-tuning", progress=False).results}
    assert [name for name, own in results.items() if own.status != "failed"] == ["net:plain"]
    assert "'divided' has NaN" in results["net:best"].reason
    assert "alone than in a batch" in results["batch"].reason
