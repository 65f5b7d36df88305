"""The two-groups fit, the prior on partitions and the tests of misfit."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from pymc_scoreprior.contamination import misfit
from pymc_scoreprior.contamination.normal_scores import NormalScores
from pymc_scoreprior.contamination.partition_prior import compute_partition_prior
from pymc_scoreprior.contamination.two_groups import estimate_contamination, fit_two_groups
from tests.support import quantiles


def estimate(z):
    scores = NormalScores(stats.norm.logpdf(z), z, None, np.zeros(len(z)))
    return estimate_contamination(scores, np.full(len(z), -5.0), np.ones(len(z)))


@pytest.mark.parametrize("row_count", [10, 300, 3000])
def test_standard_normal_scores_have_no_contamination(row_count):
    assert (estimate(quantiles(row_count)).log_density == -np.inf).all()


def test_probabilities_match_those_of_the_true_mixture():
    z = np.r_[quantiles(1700), 5 + quantiles(300)]
    expected = special.expit(np.log(0.15 / 0.85) + 5 * z - 12.5)
    np.testing.assert_allclose(estimate(z).outlier_probability, expected, atol=0.1)


def test_wide_contamination_is_not_overfitted_by_shifted_components():
    rng = np.random.default_rng(0)
    central_log_odds = [
        fit_two_groups(np.r_[0, rng.normal(size=254), rng.normal(0, 8, 45)]).log_odds[0]
        for _ in range(40)
    ]
    # Shifted components alone would give log odds of about -8 at the centre.
    assert np.quantile(central_log_odds, 0.1) == pytest.approx(np.log(0.15 / 0.85 / 8), abs=1.5)


def test_a_small_cluster_is_not_absorbed_by_a_centred_component():
    z = np.r_[quantiles(60), 4.5 + quantiles(12)]
    assert (fit_two_groups(z).log_odds[z < 0] < -2).all()


@given(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=50))
def test_log_odds_are_finite_and_symmetric(z):
    log_odds = fit_two_groups(np.array(z)).log_odds
    assert np.isfinite(log_odds).all()
    np.testing.assert_allclose(log_odds, fit_two_groups(-np.array(z)).log_odds, atol=1e-6)


def test_partition_prior_sums_to_about_one():
    logp = [
        compute_partition_prior(np.array(p), np.zeros(8)).logp for p in product([0, 1], repeat=8)
    ]
    # The beta-binomial's own mass on no outliers, 4/12 of 0.8, is not used.
    assert np.exp(logp).sum() == pytest.approx(1 - 0.8 * 4 / 12)


@pytest.mark.parametrize("rows", [range(10), range(90, 100), [*range(5), *range(95, 100)]])
def test_outliers_at_extreme_predictions_have_their_own_fraction(rows):
    prior = compute_partition_prior(np.isin(range(100), rows), np.arange(100.0))
    assert np.flatnonzero(prior.has_high_leverage).tolist() == list(rows)
    scattered = compute_partition_prior(np.arange(100) % 10 == 5, np.arange(100.0))
    assert scattered.has_high_leverage is None


@pytest.mark.parametrize(
    ("z", "is_overdispersed", "has_wrong_shape"),
    [
        (quantiles(300), False, False),
        (0.5 * quantiles(300), False, False),
        (1.05 * quantiles(100_000), False, False),
        (1.4 * quantiles(300), True, False),
        (stats.zscore(np.exp(0.3 * quantiles(300))), False, True),
        (np.r_[quantiles(150) / 4 - 0.95, quantiles(150) / 4 + 0.95], False, True),
    ],
    ids=["normal", "narrow", "negligible", "wide", "skewed", "bimodal"],
)
def test_misfit_of_the_inliers(z, is_overdispersed, has_wrong_shape):
    assert misfit.is_overdispersed(z, np.ones(len(z))) == is_overdispersed
    assert misfit.has_wrong_shape(z, np.ones(len(z))) == has_wrong_shape


def test_one_wide_group_is_told_from_overlapping_outliers():
    assert misfit.is_one_wide_group(2.5 * quantiles(300), np.ones(300))
    assert not misfit.is_one_wide_group(np.r_[quantiles(240), 4 + quantiles(60)], np.ones(300))
    assert not misfit.is_one_wide_group(np.r_[quantiles(240), 8 * quantiles(60)], np.ones(300))


@pytest.mark.parametrize(
    ("z", "step", "expected"),
    [
        (stats.expon.ppf(stats.norm.cdf(quantiles(1000))) * 1.5, 0, 0),
        (np.repeat([0.0, -3, -6, -9], [60, 20, 12, 8]), 3, 0),
        (np.r_[3 * quantiles(300), 40], 0, 1),
        (np.r_[quantiles(2000), 4.2, 8 + quantiles(1000)], 0, 1000),
    ],
    ids=["long tail", "ratings", "gap", "valley"],
)
def test_only_separated_rows_stay_outliers(z, step, expected):
    assert misfit.find_separated_rows(z, step).sum() == pytest.approx(expected, rel=0.002)
