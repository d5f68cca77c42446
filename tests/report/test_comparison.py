import numpy as np
import pytest
from scipy import stats

from benchmark_core.scoring.bootstrap import draw_counts, half_width
from benchmark_core.scoring.comparison import benjamini_hochberg, compare, overall, reaches_band
from benchmark_core.scoring.correlation import weighted_pearson
from benchmark_core.scoring.rdm import correlation_rdm, pairs_between
from benchmark_core.scoring.rdm_match import rdm_match
from benchmark_core.scoring.variance import variances

MODELS, UNITS = 12, 8
DESIGNS = {"10 groups of 4": (10, 4), "40 single stimuli": (40, 1)}


def experiment(random, metric, n_groups, size, first_noise=1.0, other_noise=1.0):
    """Fresh stimuli, and models that are the signal plus their own errors, equal but for the first.

    Stimuli of one group share most of their signal and of each model's error, as frames do.
    Nothing is fitted here: tests/core/test_calibration.py goes through `run`.
    """
    groups = np.repeat(np.arange(n_groups), size)

    def field(*shape):
        shared = random.normal(size=(*shape, n_groups, UNITS))[..., groups, :]
        return shared + 0.5 * random.normal(size=shared.shape)

    signal, noise = field(), np.append(first_noise, np.full(MODELS - 1, other_noise))
    predictions = signal + noise[:, None, None] * field(MODELS)
    subjects, counts = signal + 0.5 * field(3), draw_counts(n_groups)
    if metric == "validation_r":
        r = weighted_pearson(
            np.hstack(predictions), np.tile(subjects[0], MODELS), counts[:, groups]
        )
        draws = r.reshape(-1, MODELS, UNITS).mean(axis=2).T
    else:
        keep, first, second = pairs_between(groups)
        neural, models = ([correlation_rdm(p)[keep] for p in x] for x in (subjects, predictions))
        draws = rdm_match(np.array(neural), models, groups[first], groups[second], counts)
    return compare(draws[:, 0], draws[:, 1:], n_groups, pairwise=metric == "rdm")


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("metric", ["validation_r", "rdm"])
def test_equal_models_are_told_apart_on_at_most_5_percent_of_leaderboards(metric, design):
    random = np.random.default_rng(0)
    boards = [experiment(random, metric, *DESIGNS[design]) for _ in range(200)]
    assert np.mean([board.better.any() for board in boards]) <= 0.05 + 0.03  # 2 standard errors


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("metric", ["validation_r", "rdm"])
def test_a_planted_difference_is_found(metric, design):
    random = np.random.default_rng(0)
    boards = [experiment(random, metric, *DESIGNS[design], 0.2) for _ in range(30)]
    assert np.mean([board.better[0, 1:].mean() for board in boards]) >= 0.5
    assert not any(board.better[:, 0].any() for board in boards)


def pair_means(random, n_groups, single):
    """200 scores, each a mean over pairs of a term for each group and one for the pair."""
    first, second = np.triu_indices(n_groups, 1)
    own = single * random.normal(size=(200, n_groups))
    values = own[:, first] + own[:, second] + random.normal(size=(200, len(first)))
    counts = draw_counts(n_groups).astype(float)
    weights = counts[:, first] * counts[:, second]
    return values @ weights.T / weights.sum(axis=1)


@pytest.mark.parametrize("n_groups", [40, 100])
def test_the_variance_of_a_mean_over_pairs_is_not_counted_three_times(n_groups):
    random, of_pairs = np.random.default_rng(9), 2 / (n_groups * (n_groups - 1))

    def variance(single, pairwise):
        draws = pair_means(random, n_groups, single)[:, 1:]
        return variances(draws, n_groups, pairwise=pairwise)[-1, :-1].mean()

    assert variance(0, False) / of_pairs == pytest.approx(3, rel=0.1)
    assert 1.4 < variance(0, True) / of_pairs < 1.8
    assert variance(1, True) / (4 / n_groups + of_pairs) == pytest.approx(1, rel=0.1)


def test_with_too_many_groups_to_measure_the_pairs_share_the_bootstrap_stands():
    draws = np.random.default_rng(10).normal(size=(2, 1000))
    np.testing.assert_array_equal(variances(draws, 1200, pairwise=True), variances(draws, 1200))


def means(values):
    """Models scored by their mean over groups, for which Student's own test is exact."""
    draws = values @ draw_counts(values.shape[1], 20_000).T / values.shape[1]
    return compare(draws[:, 0], draws[:, 1:], values.shape[1])


def test_on_means_it_is_students_paired_test():
    values = np.random.default_rng(1).normal([[0.8], [0]], size=(2, 10))
    ours, theirs = means(values), stats.ttest_rel(*values)
    assert ours.p[0, 1] == pytest.approx(theirs.pvalue, rel=0.05)
    assert 2 * ours.margins(1)[0] == pytest.approx(np.ptp(theirs.confidence_interval()), rel=0.02)


def test_pooled_datasets_follow_welch():
    random = np.random.default_rng(2)
    a, b = random.normal(0.5, 1, (1, 6)), random.normal(0.5, 2, (1, 25))
    pooled = overall([[means(a)], [means(b)]], [0, 1])
    welch = stats.ttest_ind(a[0], -b[0], equal_var=False)
    assert pooled.scores[0] == pytest.approx((a.mean() + b.mean()) / 2)
    assert pooled.freedom[0, -1] == pytest.approx(welch.df, rel=0.05)
    assert 4 * pooled.margins()[0] == pytest.approx(np.ptp(welch.confidence_interval()), rel=0.02)


def test_a_second_area_or_a_related_dataset_is_not_counted_as_independent_evidence():
    area = means(np.random.default_rng(3).normal(size=(2, 10)))
    np.testing.assert_allclose(overall([[area, area]], [0]).p, area.p)
    np.testing.assert_allclose(overall([[area], [area]], [0, 0]).p, area.p)


def test_identical_models_have_p_1_even_where_rounding_differs():
    draws = np.random.default_rng(5).normal(0.5, 0.1, 1000) + np.array([[0], [0], [1e-8]])
    same = compare(np.array([0.5, 0.5, 0.5 + 1e-8]), draws, 10)
    assert (same.p == 1).all()
    assert same.ranks.tolist() == same.tiers.tolist() == [1, 1, 1]


def test_draws_without_a_score_are_left_out_as_in_the_stored_intervals():
    draws = np.random.default_rng(6).normal(size=(2, 1000))
    draws[:, ::7] = np.nan
    np.testing.assert_allclose(compare(np.zeros(2), draws, 5).margins(), half_width(draws, 5))


def test_tiers_hold_the_models_that_their_leader_does_not_beat():
    scores = np.array([0.3, 0.5, 0.49, 0.1, 0.29])
    draws = scores[:, None] + np.random.default_rng(7).normal(0, 0.01, (5, 1000))
    assert compare(scores, draws, 50).tiers.tolist() == [2, 1, 1, 3, 2]


def test_the_band_is_judged_on_paired_draws_and_only_if_it_is_above_zero():
    random = np.random.default_rng(8)
    scores, shared = np.array([0.61, 0.595, 0.55]), random.normal(0, 0.1, 1000)
    draws = scores[:, None] + shared + random.normal(0, 0.01, (3, 1000))
    assert reaches_band(scores, draws, 0.6, 0.6 + shared, 30) == ["yes", "within error", "no"]
    assert reaches_band(scores, draws, 0.1, 0.1 + shared, 30) == ["", "", ""]


@pytest.mark.parametrize("count", [0, 1, 7, 200])
def test_the_correction_equals_scipys(count):
    p = np.random.default_rng(count).random(count).round(2) ** 3  # with ties
    np.testing.assert_allclose(benjamini_hochberg(p), stats.false_discovery_control(p))
