"""For a model without `Holder`, `sample` is never worse than `pm.sample`."""

import json

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr

import pymc_scoreprior as sp
from tests.support import QUIET, assert_matches_normal, load, median, quantiles, sample

SHORT = {"draws": 100, "tune": 100, "chains": 2, "nuts_sampler": "pymc"} | QUIET


def build_funnel():
    pm.Normal("x", 0, pm.math.exp(pm.Normal("v", 0, 3) / 2), shape=9)


def build_random_walk():
    rng = np.random.default_rng(0)
    y = np.cumsum(rng.normal(0, 0.3, 60)) + rng.normal(size=60)
    level = pm.GaussianRandomWalk("x", sigma=sp.Lomax("q"), init_dist=pm.Normal.dist(), steps=59)
    pm.Normal("y", level, sp.Lomax("noise"), observed=y)


@pytest.mark.parametrize("build", [build_funnel, build_random_walk])
def test_hierarchy_gets_the_draws_of_pm_sample(build):
    with pm.Model():
        build()
        xr.testing.assert_equal(
            sp.sample(**SHORT).posterior["x"], pm.sample(**SHORT).posterior["x"]
        )


def test_centred_effects_reach_the_lower_tail_of_their_scale():
    effects = np.array([2.1, 0.3, -0.6, 1.1, -0.2, 0.4, 1.7, 0.9])
    errors = np.array([1.3, 0.9, 1.4, 1.0, 0.8, 1.1, 0.9, 1.6])
    with pm.Model() as model:
        theta = pm.Normal("theta", sp.SymmetricLomax("mu"), sp.Lomax("tau"), shape=8)
        pm.Normal("y", theta, errors, observed=effects)
    idata = sample(model, 2000, initvals={theta: effects})
    assert set(idata.posterior.data_vars) == {"mu", "tau", "theta"}
    # The exact probability, by quadrature.
    assert (idata.posterior["tau"] < 0.1).mean() == pytest.approx(0.202, abs=0.03)


def test_model_with_a_potential_alone():
    with pm.Model() as model:
        pm.Potential("p", -((pm.Flat("mu") - 2) ** 2) / 2)
    assert_matches_normal(sample(model).posterior["mu"], 2, 1)


def test_prior_alone_claims_no_search():
    with pm.Model():
        pm.NormalMixture("x", [0.7, 0.3], [-50, 50], 1)
        assert json.loads(sp.sample(**SHORT).posterior.attrs["scoreprior"])["modes"] is None


@pytest.mark.parametrize("is_centred", [False, True])
def test_hierarchy_far_from_the_priors_scale(is_centred):
    effects = 600 * np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
    errors = 100 * np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
    with pm.Model() as model:
        mu, tau = pm.Flat("mu"), pm.math.sqrt(sp.Lomax("variance"))
        z = pm.Normal("z", mu, tau, shape=8) if is_centred else mu + tau * pm.Normal("z", shape=8)
        pm.Normal("y", z, errors, observed=effects)
    # The exact median, by quadrature.
    assert median(sample(model, 1000), "variance") ** 0.5 == pytest.approx(5466, rel=0.06)


def test_data_far_from_the_priors_scale():
    y = 1e6 * load("newcomb")
    with pm.Model() as model:
        pm.Normal("y", sp.SymmetricLomax("mu"), sp.Lomax("sigma"), observed=y)
    assert median(sample(model), "mu") == pytest.approx(y.mean(), rel=0.01)


def test_custom_logp_that_is_shorter_than_its_data():
    def compute_logp(value, mu):
        return pm.logp(pm.Normal.dist(mu), pt.diff(value))

    with pm.Model() as model:
        data = pm.Data("data", np.cumsum(np.r_[0, 2 + quantiles(50)]))
        pm.CustomDist("y", pm.Flat("mu"), logp=compute_logp, observed=data)
    assert_matches_normal(sample(model).posterior["mu"], 2, 50**-0.5)
