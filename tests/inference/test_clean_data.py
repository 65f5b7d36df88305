"""On clean data, the default fit is the ordinary posterior."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import pymc_scoreprior as sp
from pymc_scoreprior.bambi import fit
from tests.support import (
    QUIET,
    assert_is_ordinary,
    assert_matches_normal,
    fit_least_squares,
    load,
    location_scale,
    median,
    quantiles,
    read_record,
    regression,
    sample,
)


@pytest.mark.parametrize(
    ("pair_count", "tau"), [pytest.param(100, 3, marks=pytest.mark.slow), (600, 1)]
)
def test_pairs_match_the_analysis_of_variance(pair_count, tau):
    rng = np.random.default_rng(0)
    y = rng.normal(0, tau, pair_count) + rng.normal(size=(2, pair_count))
    with pm.Model() as model:
        effects = sp.Lomax("tau") * pm.Normal("z", shape=pair_count)
        dist = pm.Normal.dist(sp.SymmetricLomax("mu") + effects, sp.Lomax("sigma"))
        sp.Holder("y", dist, observed=y)
    idata = sample(model)
    assert_is_ordinary(idata)
    within = y.var(axis=0, ddof=1).mean()
    between = y.mean(axis=0).var(ddof=1) - within / 2
    assert median(idata, "sigma") == pytest.approx(within**0.5, rel=0.025)
    assert median(idata, "tau") == pytest.approx(between**0.5, rel=0.025)


def test_bambi_pairs_give_the_paired_t_interval():
    yields = load("immer")
    data = pd.DataFrame(
        {"y": yields.ravel(), "x": np.tile([0, 1], 30), "g": np.repeat(range(30), 2).astype(str)}
    )
    idata, _ = fit(bmb.Model("y ~ x + (1|g)", data), chains=2, **QUIET)
    assert_is_ordinary(idata)
    expected = stats.ttest_rel(yields[:, 1], yields[:, 0]).confidence_interval()
    np.testing.assert_allclose(idata.posterior["x"].quantile([0.025, 0.975]), expected, atol=1.2)


def test_counts_with_one_effect_a_row():
    rng = np.random.default_rng(0)
    y = rng.poisson(np.exp(1.5 + rng.normal(0, 0.5, 600)))
    with pm.Model() as model:
        log_mean = sp.SymmetricLomax("mu") + sp.Lomax("tau") * pm.Normal("z", shape=600)
        sp.Holder("y", pm.Poisson.dist(pm.math.exp(log_mean)), observed=y)
    idata = sample(model)
    assert_is_ordinary(idata)
    # The marginal likelihood, by Gauss-Hermite quadrature on a grid.
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    mu, tau = np.meshgrid(np.linspace(1.3, 1.7, 41), np.linspace(0.35, 0.65, 61))
    values, counts = np.unique(y, return_counts=True)
    rates = np.exp(mu[..., None, None] + tau[..., None, None] * nodes)
    logp = np.log(stats.poisson.pmf(values[:, None], rates) @ weights) @ counts
    expected = np.average(tau, weights=np.exp(logp - logp.max()))
    assert median(idata, "tau") == pytest.approx(expected, abs=0.008)


@pytest.mark.parametrize(
    ("row_count", "column_count"),
    [
        pytest.param(12, 6, marks=pytest.mark.slow),
        pytest.param(30, 20, marks=pytest.mark.slow),
        (40, 20),
        (100, 50),
    ],
)
def test_many_predictors(row_count, column_count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, column_count))
    y = x @ rng.normal(size=column_count) + rng.normal(size=row_count)
    with pm.Model() as model:
        mu = pm.Data("x", x) @ pm.Normal("b", shape=column_count)
        sp.Holder("y", pm.Normal.dist(mu, sp.Lomax("sigma")), observed=pm.Data("data", y))
    idata = sample(model)
    assert_is_ordinary(idata)
    sigma = np.geomspace(0.01, 10, 500)
    logp = [stats.multivariate_normal.logpdf(y, cov=x @ x.T + s**2 * np.eye(len(y))) for s in sigma]
    mass = np.cumsum(np.exp(logp - np.max(logp)) * stats.lomax.pdf(sigma, 1) * sigma)
    lower, middle, upper = np.interp([0.16, 0.5, 0.84], mass / mass[-1], sigma)
    assert median(idata, "sigma") == pytest.approx(middle, abs=0.15 * (upper - lower))


@pytest.mark.slow
def test_unbounded_densities_match_scipy():
    rng = np.random.default_rng(0)
    data = {"quarter": rng.gamma(0.25, size=500), "half": rng.gamma(0.5, size=500)}
    data["weibull"] = rng.weibull(0.5, 500)
    with pm.Model() as model:
        for name, y in data.items():
            family = pm.Weibull if name == "weibull" else pm.Gamma
            dist = family.dist(sp.Lomax(f"{name}_shape"), sp.Lomax(f"{name}_beta"))
            sp.Holder(name, dist, observed=y)
    idata = sample(model)
    for name, y in data.items():
        assert_is_ordinary(idata, name)
        expected = (stats.weibull_min if name == "weibull" else stats.gamma).fit(y, floc=0)[0]
        assert median(idata, f"{name}_shape") == pytest.approx(expected, rel=0.012)


def test_small_groups_far_from_the_rest_keep_their_parameters():
    rng = np.random.default_rng(0)
    group = np.repeat(range(3), [100, 100, 10])
    counts = rng.poisson(np.array([1, 3, 1000])[group])
    with pm.Model() as model:
        sp.Holder("y", pm.Poisson.dist(sp.Lomax("rate", shape=3)[group]), observed=counts)
        sp.Holder("k", pm.Binomial.dist(1000, pm.Beta("p", 1, 1, shape=2)), observed=[100, 150])
    idata = sample(model)
    assert_is_ordinary(idata)
    assert_is_ordinary(idata, "k")
    assert_matches_normal(idata.posterior["rate"][..., 2], counts[-10:].mean(), 10)
    assert_matches_normal(idata.posterior["p"][..., 0], 0.1005, stats.beta(101, 901).std())


def test_rows_that_conflict_with_the_prior_are_not_outliers():
    group = np.repeat([0, 1], [100, 20])
    y = np.r_[quantiles(100), 15 + quantiles(20)]
    with pm.Model() as model:
        sp.Holder("y", pm.Normal.dist(pm.Normal("mu", shape=2)[group], 1), observed=y)
    idata = sample(model)
    assert_is_ordinary(idata)
    assert_matches_normal(idata.posterior["mu"][..., 1], 15 * 20 / 21, 21**-0.5)


def test_unix_seconds_as_the_predictor():
    seconds = 1.6e9 + 3600 * np.arange(80.0)
    y = 20 + 2e-5 * (seconds - seconds[0]) + np.random.default_rng(0).normal(0, 0.3, 80)
    idata = sample(regression(np.c_[seconds, y]))
    assert_is_ordinary(idata)
    coefficients, errors, _ = fit_least_squares(np.c_[np.ones(80), seconds - seconds[0]], y)
    assert_matches_normal(idata.posterior["b"][..., 1], coefficients[1], errors[1])
    assert not idata.sample_stats["diverging"].any()


@pytest.mark.slow
def test_random_walk_keeps_its_noise():
    rng = np.random.default_rng(0)
    y = np.cumsum(rng.normal(0, 0.3, 100)) + rng.normal(size=100)
    with pm.Model() as model:
        start = pm.Normal.dist(0, 5)
        level = pm.GaussianRandomWalk("level", sigma=sp.Lomax("drift"), init_dist=start, steps=99)
        sp.Holder("y", pm.Normal.dist(level, sp.Lomax("noise")), observed=y)
    idata = sample(model)
    assert_is_ordinary(idata)
    noise, drift = np.meshgrid(np.linspace(0.5, 1.5, 30), np.linspace(0.05, 0.8, 30))
    steps = np.minimum.outer(range(100), range(100))
    logp = np.array(
        [
            stats.multivariate_normal.logpdf(y, cov=25 + q**2 * steps + s**2 * np.eye(100))
            for s, q in zip(noise.flat, drift.flat, strict=True)
        ]
    )
    expected = np.average(noise.ravel(), weights=np.exp(logp - logp.max()))
    assert median(idata, "noise") == pytest.approx(expected, abs=0.03)


def test_overdispersed_counts_get_an_honest_interval_for_the_mean():
    y = np.random.default_rng(0).negative_binomial(2, 2 / 22, 300)
    with pm.Model() as model:
        sp.Holder("y", pm.Poisson.dist(sp.Lomax("rate")), observed=np.r_[y, 5000])
    idata = sample(model)
    assert read_record(idata)["outlier_counts"] == [1]
    assert_matches_normal(idata.posterior["rate"], y.mean(), stats.sem(y))
    notes = repr(sp.summary(idata, model))
    assert "The family of y does not fit" in notes
    assert "times as wide" in notes


def test_ratings_as_normal_keep_their_mean():
    y = np.repeat(np.arange(1.0, 6), [9, 15, 36, 60, 180])
    model = location_scale(y)
    idata = sample(model)
    assert_is_ordinary(idata)
    assert_matches_normal(idata.posterior["mu"], y.mean(), stats.sem(y))
    assert "The family of y does not fit" in repr(sp.summary(idata, model))


def test_rounded_data_are_not_taken_for_the_wrong_family():
    idata = sample(location_scale(1.35 * np.round(quantiles(1000) / 1.35)))
    assert_is_ordinary(idata)
    assert read_record(idata)["family_fits"]


def test_free_bound_that_starts_below_the_data():
    y = np.linspace(0.2, 10, 50)
    with pm.Model() as model:
        sp.Holder("y", pm.Uniform.dist(0, sp.Lomax("upper")), observed=y)
    idata = sample(model)
    assert_is_ordinary(idata)
    assert median(idata, "upper") == pytest.approx(10 * 2 ** (1 / 51), abs=0.06)
