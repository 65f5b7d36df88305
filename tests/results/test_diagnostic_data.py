"""ArviZ's LOO-PIT and power-scaling on a refined fit, against exact results."""

import arviz_stats
import numpy as np
import pymc as pm
import pytest
from arviz_base import from_dict
from pymc.exceptions import ImputationWarning
from scipy import special, stats

import pymc_scoreprior as sp
from pymc_scoreprior import build_diagnostic_data
from pymc_scoreprior.results import diagnostic_data
from pymc_scoreprior.results.fit import Fit
from tests.results.draws import draw_from_grid, draw_normal_mean, mark_as_refined
from tests.support import quantiles

# There are eight inliers, then an uncertain inlier, an uncertain outlier and an excluded row.
Y = np.r_[1 + quantiles(8), 3, 4, 50]
LOG_CONTAMINATION = np.r_[np.full(8, -np.inf), -5, -4.5, np.inf]
LEARNING_RATE = 0.6
MU = np.linspace(-2, 4, 3001)
LOG_PRIOR = stats.norm.logpdf(MU, 0, 0.7)
TERMS = LEARNING_RATE * np.logaddexp(
    stats.norm.logpdf(Y[:10, None], MU), LOG_CONTAMINATION[:10, None]
)


@pytest.fixture(scope="module")
def refined_data():
    with pm.Model(coords={"day": list("abcdefghijkl")}) as model:
        dist = pm.Normal.dist(pm.Normal("mu", 0, 0.7))
        sp.Holder("y", dist, observed=np.r_[Y, np.nan], dims="day")
    idata = draw_from_grid(LOG_PRIOR + TERMS.sum(axis=0), 10_000, mu=MU)
    mark_as_refined(idata, np.r_[LOG_CONTAMINATION, -np.inf], learning_rate=LEARNING_RATE)
    result = build_diagnostic_data(idata, model)
    assert set(idata.children) == {"posterior", "contamination"}
    return result


def test_loo_pit_of_the_inliers_matches_exact_refits(refined_data):
    weights = special.softmax(LOG_PRIOR + TERMS.sum(axis=0) - TERMS[:9], axis=1)
    expected = np.vecdot(weights, stats.norm.cdf(Y[:9, None], MU))
    pit = arviz_stats.loo_pit(refined_data)["y"]
    assert list(pit["y_row"]) == list("abcdefghi")
    # The Monte Carlo error of each value is at most 0.005.
    np.testing.assert_allclose(pit, expected, atol=0.018)


@pytest.mark.parametrize("group", ["prior", "likelihood"])
def test_power_scaling_matches_that_of_the_exact_log_densities(refined_data, group):
    draws = refined_data["posterior"]["mu"].values
    exact = {
        "posterior": {"mu": draws},
        "log_prior": {"mu": np.interp(draws, MU, LOG_PRIOR)},
        "log_likelihood": {"y": np.interp(draws, MU, TERMS.sum(axis=0))},
    }
    expected = arviz_stats.psense(from_dict(exact), group=group)["mu"].item()
    assert arviz_stats.psense(refined_data, group=group)["mu"].item() == pytest.approx(expected)
    assert expected > 0.05


@pytest.mark.parametrize(("mode", "draw_count", "row_count"), [(None, 150, 9), (1, 50, 10)])
def test_draws_are_those_of_one_partition(mode, draw_count, row_count):
    y, modes = np.r_[quantiles(9), 4], np.tile([0, 0, 2, 1], (2, 25))
    log_contamination = np.full((3, 10), -np.inf)
    log_contamination[[0, 2], -1] = np.inf
    draws = draw_normal_mean(y, 200)
    idata = mark_as_refined(from_dict({"posterior": {"mu": draws}}), log_contamination, modes=modes)
    with pm.Model():
        sp.holder_potential("y", pm.Normal.dist(pm.Normal("mu", 0, 0.7)), y)
        result = build_diagnostic_data(idata, mode=mode)
    selected = draws[(modes == 1) == (mode == 1)]
    np.testing.assert_array_equal(result["posterior"]["mu"], [selected])
    expected = stats.norm.logpdf(y[:row_count], selected[None, :, None])
    np.testing.assert_allclose(result["log_likelihood"]["y"], expected)
    assert result["posterior_predictive"]["y"].shape == (1, draw_count, row_count)


def test_ordinary_and_multivariate_likelihoods_share_the_groups():
    vectors = np.array([[0, 1], [1, 0.5], [-1, 0], [30, 30]])
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 0.7)
        sp.Holder("y", pm.MvNormal.dist(mu * np.ones(2), np.eye(2)), observed=vectors)
        pm.Poisson("counts", pm.math.exp(mu), observed=[[1, 2, 0], [0, 3, 1]])
    idata = from_dict({"posterior": {"mu": draw_normal_mean(vectors[:3], 20)}})
    result = build_diagnostic_data(mark_as_refined(idata, [*[-np.inf] * 3, np.inf]), model)
    np.testing.assert_array_equal(result["observed_data"]["y"], vectors[:3])
    assert result["posterior_predictive"]["y"].shape == (2, 10, 3, 2)
    rate = np.exp(idata["posterior"]["mu"].values)
    actual = result["log_likelihood"]["counts"].sel(counts_row="1, 1")
    np.testing.assert_allclose(actual, stats.poisson.logpmf(3, rate))


def test_log_likelihood_has_the_case_weights():
    y, mu = np.array([0, 1, 2]), draw_normal_mean([1], 20)
    with pm.Model():
        sp.Holder("y", pm.Normal.dist(pm.Normal("mu", 0, 0.7)), observed=y, case_weights=[2, 0, 3])
        idata = mark_as_refined(from_dict({"posterior": {"mu": mu}}), np.full(3, -np.inf))
        actual = build_diagnostic_data(idata)["log_likelihood"]["y"]
    np.testing.assert_allclose(actual, [2, 3] * stats.norm.logpdf([0, 2], mu[..., None]))


def test_log_prior_omits_imputed_values_and_group_effects(monkeypatch):
    with pm.Model() as model, pytest.warns(ImputationWarning):
        pm.Normal("y", pm.Normal("mu", 0, 0.7) + pm.Normal("effect"), observed=[0, np.nan, 1])
    mu = draw_normal_mean([0, 1], 20)
    idata = from_dict({"posterior": {"mu": mu, "effect": mu, "y_unobserved": mu[..., None]}})
    monkeypatch.setattr(Fit, "group_names", ["effect"])
    log_prior = build_diagnostic_data(idata, model)["log_prior"]
    assert list(log_prior.data_vars) == ["mu"]
    np.testing.assert_allclose(log_prior["mu"], stats.norm.logpdf(mu, 0, 0.7))


def test_score_posterior_and_excessive_size_raise(monkeypatch):
    idata = from_dict({"posterior": {"mu": draw_normal_mean(Y, 20)}})
    with pm.Model():
        sp.Holder("y", pm.Normal.dist(pm.Normal("mu")), observed=Y)
        with pytest.raises(ValueError, match="refine=True"):
            build_diagnostic_data(idata)
        monkeypatch.setattr(diagnostic_data, "_MAX_VALUE_COUNT", 200)
        with pytest.raises(ValueError, match="are 220, and the limit is 200"):
            build_diagnostic_data(mark_as_refined(idata, LOG_CONTAMINATION))
