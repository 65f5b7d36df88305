"""With outliers, the default fit is the oracle: the ordinary posterior of the inliers alone."""

import json

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.exceptions import ImputationWarning
from scipy import optimize, special, stats

import pymc_scoreprior as sp
from pymc_scoreprior.inference import refinement
from tests.support import (
    assert_matches_normal,
    fit_least_squares,
    get_excluded_rows,
    load,
    location_scale,
    median,
    quantiles,
    read_record,
    regression,
    sample,
)


def get_flagged_rows(idata, model, **options):
    return np.flatnonzero(sp.outliers(idata, model, **options)["outlier"]).tolist()


def test_forty_percent_shifted():
    idata = sample(location_scale(np.r_[quantiles(180), 10 + quantiles(120)]))
    assert get_excluded_rows(idata) == list(range(180, 300))
    assert_matches_normal(idata.posterior["mu"], 0, 180**-0.5)
    assert_matches_normal(idata.posterior["sigma"], 1, 360**-0.5)


def test_forty_five_percent_leverage_points():
    rng = np.random.default_rng(0)
    is_outlier = np.arange(300) >= 165
    x = rng.normal(6 * is_outlier)
    y = rng.normal(np.where(is_outlier, 0, 1 + 2 * x), 0.5)
    idata = sample(regression(np.c_[x, y]), 3000)
    coefficients, errors, sigma = fit_least_squares(np.c_[np.ones(165), x[:165]], y[:165])
    assert_matches_normal(idata.posterior["b"][..., 1], coefficients[1], errors[1])
    assert_matches_normal(idata.posterior["sigma"], sigma, sigma / 326**0.5)


@pytest.mark.parametrize(
    ("outlier_count", "column_count"),
    [
        pytest.param(15, 1, marks=pytest.mark.slow),
        (45, 1),
        pytest.param(45, 4, marks=pytest.mark.slow),
    ],
)
def test_mislabelled_leverage_points(outlier_count, column_count):
    rng = np.random.default_rng(0)
    is_outlier = np.arange(300) < outlier_count
    x = np.c_[rng.normal(5 * is_outlier), rng.normal(size=(300, column_count - 1))]
    y = rng.binomial(1, special.expit(2 * x[:, 0]) * ~is_outlier)
    with pm.Model() as model:
        logit = pm.Flat("a") + pm.Data("x", x) @ pm.Flat("b", shape=column_count)
        sp.Holder("y", pm.Bernoulli.dist(logit_p=logit), observed=pm.Data("data", y))
    signed = ((2 * y - 1)[:, None] * np.c_[np.ones(300), x])[~is_outlier]
    oracle = optimize.minimize(lambda b: -special.log_expit(signed @ b).sum(), signed[0] * 0)
    # The posterior median is above the maximum, by about a fifth of the standard error of 0.26.
    assert median(sample(model), "b")[0] == pytest.approx(oracle.x[1], abs=0.2)


def test_one_recording_error_leaves_the_scale_of_the_other_rows():
    weight, is_male, reported = load("davis").T
    table = np.c_[weight, is_male, weight * is_male, reported]
    idata = sample(regression(table))
    assert get_excluded_rows(idata) == [11]
    assert median(idata, "sigma") == pytest.approx(2.25, abs=0.05)


@pytest.mark.slow
def test_spikes_on_a_drifting_level():
    rng = np.random.default_rng(0)
    y = np.cumsum(rng.normal(0, 0.3, 100)) + rng.normal(0, 0.5, 100)
    spikes = [10, 33, 34, 70, 88]
    y[spikes] += 8
    with pm.Model() as model:
        level = pm.Normal("start", 0, 5) + sp.Lomax("drift") * pm.Normal("z", shape=100).cumsum()
        sp.Holder("y", pm.Normal.dist(level, sp.Lomax("noise")), observed=y)
    idata = sample(model, 300, chains=1)
    assert get_excluded_rows(idata) == spikes
    # The maximum likelihood estimates of a Kalman filter on the series without its spikes.
    assert median(idata, "noise") == pytest.approx(0.52, abs=0.03)
    assert median(idata, "drift") == pytest.approx(0.26, abs=0.03)


def test_outliers_that_latent_effects_could_absorb():
    rng = np.random.default_rng(0)
    y = rng.poisson(np.exp(1.5 + rng.normal(0, 0.5, 300)))
    y[:15] = rng.poisson(300, 15)
    with pm.Model() as model:
        log_mean = sp.SymmetricLomax("mu") + sp.Lomax("tau") * pm.Normal("z", shape=300)
        sp.Holder("y", pm.Poisson.dist(pm.math.exp(log_mean)), observed=y)
    idata = sample(model)
    assert get_excluded_rows(idata) == list(range(15))
    assert median(idata, "tau") == pytest.approx(0.5, abs=0.08)


def test_sentinel_in_a_hierarchy_far_from_the_priors_scale():
    rng = np.random.default_rng(0)
    y = 27_000 + rng.normal(0, 300, 20) + rng.normal(0, 100, (5, 20))
    y[0, :2] = -9_999_999
    with pm.Model() as model:
        effects = pm.Normal("effect", sp.SymmetricLomax("mu"), sp.Lomax("tau"), shape=20)
        sp.Holder("y", pm.Normal.dist(effects, sp.Lomax("sigma")), observed=y)
    idata = sample(model)
    assert get_excluded_rows(idata) == [0, 1]
    assert median(idata, "sigma") == pytest.approx(y[:, 2:].var(axis=0, ddof=1).mean() ** 0.5, 0.05)
    assert median(idata, "tau") == pytest.approx(y[1:].mean(axis=0).std(ddof=1), rel=0.1)


def test_remote_rows_are_set_aside_if_every_refinement_degenerates(monkeypatch):
    monkeypatch.setattr(refinement, "refine_candidate", lambda *_: None)
    idata = sample(location_scale(np.r_[quantiles(40), 1e9]), 100)
    assert get_excluded_rows(idata) == [40]
    assert read_record(idata)["family_fits"]


def test_small_factor_levels_with_one_bad_value():
    rng = np.random.default_rng(0)
    level = np.repeat(np.arange(12), 4)
    y = rng.normal(0, 5, 12)[level] + rng.normal(0, 1, 48)
    outliers = [0, 13, 26, 39]
    expected = [np.delete(y, outliers)[np.delete(level, outliers) == i].mean() for i in range(12)]
    y[outliers] += 20
    with pm.Model() as model:
        dist = pm.Normal.dist(pm.Normal("mu", 0, 50, shape=12)[level], sp.Lomax("sigma"))
        sp.Holder("y", dist, observed=y)
    idata = sample(model)
    assert get_flagged_rows(idata, model) == outliers
    np.testing.assert_allclose(median(idata, "mu"), expected, atol=0.1)


@pytest.mark.parametrize(
    "x", [np.arange(20.0), np.r_[0:10, 0:7, 8:11].astype(float)], ids=["distinct", "tied"]
)
def test_exact_fit_is_refused_with_its_outlier(x):
    with pytest.raises(ValueError, match=r"fits 'y' exactly, apart from the rows at indices \[7\]"):
        sample(regression(np.c_[x, np.where(x == 7, 400, 3 + 0.5 * x)]))


def test_a_majority_of_ties_does_not_collapse_the_scale():
    y = np.r_[np.zeros(60), quantiles(40)]
    idata = sample(location_scale(np.r_[y, 1e4]))
    assert get_excluded_rows(idata) == [100]
    assert median(idata, "sigma") == pytest.approx(y.std(), rel=0.05)


@pytest.mark.slow
def test_several_likelihoods_with_missing_and_impossible_values():
    counts = np.r_[np.tile([2, 3, 4, 3, 2, 5, 3, 4, 1, 3], 3), -999, 2.5, np.nan, 500]
    values = np.r_[quantiles(40), np.nan, 1e200, np.inf, 30]
    with pm.Model() as model:
        sp.holder_potential("counts", pm.Poisson.dist(pm.HalfFlat("rate")), counts)
        sp.Holder("y", pm.Normal.dist(pm.Flat("mu"), 1), observed=values)
        sp.Holder("scored", pm.Normal.dist(pm.Flat("other"), 1), observed=values, gamma=0.5)
    for sampler in (None, "numpyro"):
        idata = sample(model, nuts_sampler=sampler)
        assert get_excluded_rows(idata, "counts") == [30, 31, 33]
        assert get_excluded_rows(idata) == [41, 42, 43]
        exact = stats.gamma(91, scale=1 / 30)
        assert_matches_normal(idata.posterior["rate"], exact.median(), exact.std())
        assert_matches_normal(idata.posterior["mu"], 0, 40**-0.5)
        assert read_record(idata, "scored")["calibrated"]
    assert sp.outliers(idata, model)["outlier"].sum() == 9


@pytest.mark.slow
def test_imputed_counts_are_discrete_variables():
    counts = np.r_[np.tile([2, 3, 4, 3, 2, 5, 3, 4, 1, 3], 3), 500, -1]
    with pm.Model() as model, pytest.warns(ImputationWarning):
        pm.Poisson("y", pm.HalfFlat("rate"), observed=np.ma.masked_equal(counts, -1))
    idata = sample(sp.robustify(model))
    assert get_excluded_rows(idata, "y_observed") == [30]
    exact = stats.gamma(91, scale=1 / 30)
    assert_matches_normal(idata.posterior["rate"], exact.median(), exact.std())


@pytest.mark.slow
def test_correlation_with_an_lkj_prior():
    rng = np.random.default_rng(0)
    rows = rng.multivariate_normal([30, 30], [[400, -300], [-300, 400]], 60)
    rows[:8] = rng.normal(100, 8, (8, 2))
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("c", n=2, eta=1, sd_dist=sp.Lomax.dist(shape=2))
        dist = pm.MvNormal.dist(sp.SymmetricLomax("mu", shape=2), chol=chol)
        sp.Holder("y", dist, observed=rows)
    idata = sample(model)
    assert get_flagged_rows(idata, model) == list(range(8))
    assert median(idata, "c_corr")[0, 1] == pytest.approx(np.corrcoef(rows[8:].T)[0, 1], abs=0.04)


def test_two_partitions_with_equal_evidence_share_the_draws():
    # Each slope explains the 30 rows at x = 0 and one of two mirrored sets of 10.
    x = np.r_[np.zeros(30), np.ones(20)]
    y = np.r_[quantiles(30), 12 + quantiles(10), -12 + quantiles(10)]
    with pm.Model() as model:
        sp.Holder("y", pm.Normal.dist(pm.Normal("slope", 0, 20) * x, 1), observed=y)
    idata = sample(model)
    assert (idata.posterior["slope"] > 0).mean() == pytest.approx(0.5, abs=0.12)
    assert len(json.loads(idata.posterior.attrs["scoreprior"])["modes"]) == 2
    flagged = sorted(get_flagged_rows(idata, model, mode=mode) for mode in (0, 1))
    assert flagged == [list(range(30, 40)), list(range(40, 50))]
    assert "2 modes" in repr(sp.summary(idata, model))
    stepped = sample(model, 50, step=lambda target: pm.Slice(model=target))
    assert stepped["contamination"].sizes["mode"] == 1
    # Left out, a row is an inlier of one mode, which has half of the mass.
    expected = np.log(0.5) + stats.norm.logpdf(quantiles(10)[4], scale=np.sqrt(1 + 1 / 9))
    assert sp.loo(idata, model).elpd_i[[34, 44]].mean() == pytest.approx(expected, abs=0.1)


@pytest.mark.slow
def test_covariance_flags_the_rows_of_the_minimum_covariance_determinant():
    rows = load("hbk")[:, :3]
    rows[20::5, 0] = rows[22::5, 1:] = np.nan
    with pm.Model() as model:
        sds, correlation = sp.Lomax("sd", shape=3), pm.Uniform("correlation", -0.5, 1)
        covariance = pt.outer(sds, sds) * (correlation + (1 - correlation) * np.eye(3))
        sp.Holder("y", pm.MvNormal.dist(pm.Flat("mu", shape=3), covariance), observed=rows)
    idata = sample(model)
    # scikit-learn's `MinCovDet` puts these rows, and no others, beyond the 99.9% quantile.
    assert get_flagged_rows(idata, model) == list(range(14))
    np.testing.assert_allclose(median(idata, "mu"), np.nanmean(rows[14:], axis=0), atol=0.03)


@pytest.mark.parametrize("outlier_count", [0, 500])
def test_frequency_table_is_the_data_that_it_counts(outlier_count):
    values, counts = np.unique(np.random.default_rng(0).poisson(6, 5000), return_counts=True)
    with pm.Model() as model:
        dist = pm.Poisson.dist(pm.HalfFlat("rate"))
        sp.Holder("y", dist, observed=np.r_[values, 60], case_weights=np.r_[counts, outlier_count])
    idata = sample(model)
    assert read_record(idata)["family_fits"]
    assert_matches_normal(idata.posterior["rate"], values @ counts / 5000, (6 / 5000) ** 0.5)


@pytest.mark.slow
def test_family_without_a_power_integral():
    rows = np.random.default_rng(0).multinomial(60, [0.5, 0.3, 0.2], 80)
    rows[:8] = [2, 3, 55]
    with pm.Model() as model:
        dist = pm.Multinomial.dist(60, pm.Dirichlet("p", np.ones(3)))
        with pytest.raises(NotImplementedError, match="No power integral for Multinomial"):
            sp.Holder("y", dist, observed=rows, gamma=0.5)
        sp.Holder("y", dist, observed=rows)
    with pytest.raises(NotImplementedError, match="No power integral for Multinomial"):
        sample(model, refine=False)
    idata = sample(model)
    assert get_excluded_rows(idata) == list(range(8))
    np.testing.assert_allclose(median(idata, "p"), rows[8:].mean(axis=0) / 60, atol=0.002)
