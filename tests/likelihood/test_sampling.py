"""Posteriors from plain `pm.sample`, with its default starting points."""

from pathlib import Path

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import pymc_scoreprior as sp

DATA = Path(__file__).parents[1] / "data"
NEWCOMB = np.loadtxt(DATA / "newcomb.csv", skiprows=1)
STACKLOSS = np.loadtxt(DATA / "stackloss.csv", skiprows=1, delimiter=",")


def sample(chains=4, draws=300, **options):
    options |= {"progressbar": False, "compute_convergence_checks": False}
    return pm.sample(draws, tune=400, chains=chains, cores=1, random_seed=0, **options)


def sample_quickly():
    """Sample from the same starting points under JAX, which compiles soonest."""
    return sample(chains=2, nuts_sampler="numpyro")


def medians(idata, name):
    """Return one median for each chain."""
    return idata.posterior[name].median("draw").values


@pytest.mark.slow
def test_newcomb_in_any_unit():
    with pm.Model():
        unit, data = pm.Data("unit", 1.0), pm.Data("data", NEWCOMB)
        mu, sigma = sp.SymmetricLomax("mu", scale=unit), sp.Lomax("sigma", scale=unit)
        sp.Holder("y", pm.Normal.dist(mu, sigma), observed=data)
        for factor in (1, 1e-3, 1e3):
            pm.set_data({"unit": factor, "data": NEWCOMB * factor})
            idata = sample(chains=8)
            np.testing.assert_allclose(medians(idata, "mu") / factor, 27.5, atol=0.3)
            np.testing.assert_allclose(medians(idata, "sigma") / factor, 4.9, atol=0.4)
            assert idata.posterior["mu"].std() / factor == pytest.approx(0.7, abs=0.08)


@pytest.mark.slow
def test_stackloss():
    x = STACKLOSS[:, :3] - STACKLOSS[:, :3].mean(axis=0)
    with pm.Model():
        b, sigma = sp.SymmetricLomax("b", shape=4), sp.Lomax("sigma")
        sp.Holder("y", pm.Normal.dist(b[0] + x @ b[1:], sigma), observed=STACKLOSS[:, 3])
        sigmas = medians(sample(chains=8), "sigma")
    assert ((sigmas > 0.7) & (sigmas < 3)).all()


def test_ties_do_not_collapse_the_scale():
    rounded = 1.35 * np.round(stats.norm.ppf((np.arange(100) + 0.5) / 100) / 1.35)
    with pm.Model() as model:
        mu, sigma = pm.Normal("mu", 0, 10, shape=2), sp.Lomax("sigma", shape=2)
        sp.Holder("few", pm.Normal.dist(mu[0], sigma[0]), observed=[0, 0, 0, *range(1, 8)])
        sp.Holder("rounded", pm.Normal.dist(mu[1], sigma[1]), observed=rounded)
        sigmas = medians(sample_quickly(), "sigma")
    assert (sigmas[:, 0] > 2).all()
    np.testing.assert_allclose(sigmas[:, 1], 1, atol=0.2)

    # NUTS would not see a spike on the tied value, so look at the density there.
    logp = model.compile_logp(mode="JAX")
    path = [logp({"mu": np.zeros(2), "sigma_log__": np.full(2, s)}) for s in (0, -3, -9, -27)]
    assert (np.diff(path) < -10).all()


def test_scale_that_varies_with_a_skewed_predictor():
    rng = np.random.default_rng(3)
    x = stats.zscore(np.exp(rng.normal(size=100)))
    y = 1 + 2 * x + np.exp(-0.3 * x) * rng.normal(size=100)
    with pm.Model():
        b, s = sp.SymmetricLomax("b", shape=2), sp.SymmetricLomax("s", shape=2)
        sp.Holder("y", pm.Normal.dist(b[0] + b[1] * x, pt.exp(s[0] + s[1] * x)), observed=y)
        np.testing.assert_allclose(medians(sample_quickly(), "s")[:, 1], -0.3, atol=0.25)


def test_small_groups_keep_their_scales_and_narrow_groups_are_found():
    rng = np.random.default_rng(0)
    small, group = rng.normal(size=(4, 8)), np.repeat([0, 1], [20, 180])
    with pm.Model():
        mu, sigma = pm.Normal("mu", 0, 10, shape=8), sp.Lomax("sigma", shape=8)
        sp.Holder("small", pm.Normal.dist(mu, sigma), observed=small)
        scale = sp.Lomax("scale", shape=2)
        uneven = np.array([0.001, 1])[group] * stats.norm.ppf(
            np.resize(np.arange(1, 40, 2), 200) / 40
        )
        sp.Holder("uneven", pm.Normal.dist(0, scale[group]), observed=uneven)
        idata = sample_quickly()
    assert (medians(idata, "sigma") > small.std(axis=0) / 3).all()
    np.testing.assert_allclose(medians(idata, "scale") / [0.001, 1], 1, atol=0.25)


@pytest.mark.parametrize("sampler", [pytest.param("nutpie", marks=pytest.mark.slow), "numpyro"])
def test_counts_and_heavy_tails(sampler):
    with pm.Model():
        rate, centre = sp.Lomax("rate"), sp.SymmetricLomax("centre")
        sp.Holder("k", pm.Poisson.dist(rate), observed=[2, 3, 4, 3, 2, 5, 3, 4, 1, 3, 500])
        data = pm.Data("data", [99, 99.5, 100, 100.5, 101, 1e200])
        sp.Holder("y", pm.StudentT.dist(4, mu=centre, sigma=1), observed=data)
        idata = sample(chains=2, nuts_sampler=sampler)
    np.testing.assert_allclose(medians(idata, "rate"), 3.14, atol=0.4)
    np.testing.assert_allclose(medians(idata, "centre"), 100, atol=0.3)


def test_prediction_comes_from_the_base_distribution():
    x = np.linspace(0, 1, 20)
    y = np.r_[3 * x[:-2] + np.resize([-0.1, 0.1], 18), np.nan, 500]
    with pm.Model(coords={"row": range(20)}):
        slope = pm.Normal("slope", 0, 10)
        mu = slope * pm.Data("x", x, dims="row")
        sp.Holder("y", pm.Normal.dist(mu, 0.1), observed=y, dims="row")
        idata = sample_quickly()
        inside = pm.sample_posterior_predictive(idata, random_seed=0, progressbar=False)
        pm.set_data({"x": [0.0, 2, 4]}, coords={"row": list("abc")})
        outside = pm.sample_posterior_predictive(
            idata, predictions=True, random_seed=0, progressbar=False
        )
    assert list(idata.posterior.data_vars) == ["slope"]
    draws = inside.posterior_predictive["y"]
    np.testing.assert_allclose(draws.mean(["chain", "draw"]), 3 * x, atol=0.05)
    draws = outside.predictions["y"]
    assert draws.sel(row="c").mean() == pytest.approx(12, abs=0.2)
    assert stats.kstest(draws.sel(row="a").values.ravel(), stats.norm(0, 0.1).cdf).pvalue > 1e-3
