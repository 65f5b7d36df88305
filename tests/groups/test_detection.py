"""The test for outlying groups, on estimates with known errors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pymc_scoreprior.groups.detection import detect_outlying_groups
from tests.support import quantiles


def detect(values, variances, significance=0.01):
    covariances = np.broadcast_to(variances, len(values))[:, None, None]
    return detect_outlying_groups(values[:, None], covariances, significance, is_correlated=False)


def test_equal_errors_give_the_prediction_interval_of_students_t():
    inliers = 3 + 2 * quantiles(11)
    test = detect(np.r_[inliers, 25], 0.5)
    statistic = (25 - 3) / (inliers.std(ddof=1) * np.sqrt(1 + 1 / 11))
    assert np.flatnonzero(test.is_outlier).tolist() == [11]
    assert test.probability[11] == pytest.approx(2 * stats.t.sf(statistic, 10), rel=1e-4)


@pytest.mark.parametrize(("group_count", "outlier_count"), [(8, 2), (30, 9), (400, 100)])
def test_a_cluster_does_not_mask_itself(group_count, outlier_count):
    values = np.r_[np.full(outlier_count, 15.0), quantiles(group_count - outlier_count)]
    assert np.flatnonzero(detect(values, 0.1).is_outlier).tolist() == list(range(outlier_count))


def test_a_large_minority_is_a_subpopulation():
    assert not detect(np.r_[quantiles(18), 30 + quantiles(12)], 0.1).is_outlier.any()


def test_a_precise_group_is_not_outlying_among_groups_that_cannot_show_the_scale():
    values = np.r_[0.4, 0.95 * quantiles(200)]
    assert not detect(values, np.r_[1e-4, np.ones(200)]).is_outlier.any()


@pytest.mark.parametrize("group_count", [5, 12])
def test_normal_populations_are_flagged_at_about_the_significance_level(group_count):
    rng = np.random.default_rng(0)
    flagged_count = 0
    for _ in range(150):
        variances = rng.lognormal(-2, 1, group_count)
        values = rng.normal(0, np.sqrt(1 + variances))
        flagged_count += detect(values, variances, 0.05).is_outlier.any()
    assert stats.binomtest(flagged_count, 150, 0.05, "greater").pvalue > 0.01


def test_a_group_can_be_outlying_in_its_correlation_alone():
    values = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.95], [0.95, 1]], 50)
    values[0] = 2, -2
    covariances = np.tile(0.01 * np.eye(2), (50, 1, 1))
    joint, marginal = (
        detect_outlying_groups(values, covariances, 0.01, is_correlated=flag)
        for flag in (True, False)
    )
    assert np.flatnonzero(joint.is_outlier).tolist() == [0]
    assert not marginal.is_outlier.any()


@given(st.floats(-8, 8), st.floats(-100, 100))
def test_probabilities_are_free_of_unit_and_origin(log_unit, origin):
    values, variances, unit = np.r_[quantiles(6), 20], np.linspace(0.1, 1, 7), 10**log_unit
    np.testing.assert_allclose(
        detect(unit * (values + origin), unit**2 * variances).probability,
        detect(values, variances).probability,
        rtol=1e-6,
    )
