"""Every sampler finds the posterior that quadrature gives."""

import arviz_stats
import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats

from pymc_scoreprior.priors import Lomax, SymmetricLomax
from tests.priors.support import UNCOMPILED, compute_symmetric_logpdf

DATA = 4 + 1.5 * stats.norm.ppf(np.linspace(0.05, 0.95, 12))
SETTINGS = {"chains": 2, "cores": 1, "random_seed": 1, "progressbar": False}


@pytest.fixture(scope="module")
def model():
    with pm.Model() as model:
        pm.Normal("y", SymmetricLomax("mu", 1, 2), Lomax("sigma", 2), observed=DATA)
    return model


@pytest.fixture(scope="module")
def exact():
    """The posterior mean and standard deviation of each parameter."""
    mu, sigma = np.meshgrid(np.linspace(-2, 10, 300), np.linspace(0.3, 8, 300))
    logp = stats.norm.logpdf(DATA[:, None, None], mu, sigma).sum(axis=0)
    mass = np.exp(logp + compute_symmetric_logpdf(mu, 1, 2) + stats.lomax.logpdf(sigma, 1, scale=2))
    moments = {}
    for name, value in {"mu": mu, "sigma": sigma}.items():
        mean = np.average(value, weights=mass)
        moments[name] = mean, np.sqrt(np.average((value - mean) ** 2, weights=mass))
    return moments


def assert_mean(draws, expected):
    assert abs(draws.mean() - expected) < 4 * arviz_stats.mcse(draws)


def assert_close(idata, exact, tolerance):
    for name, (mean, sd) in exact.items():
        draws = idata.posterior[name].values
        assert abs(draws.mean() - mean) < tolerance * sd
        assert abs(draws.std() - sd) < tolerance * sd


@pytest.mark.parametrize("sampler", ["pymc", "nutpie", "numpyro"])
def test_nuts(model, exact, sampler):
    settings = SETTINGS | {"chains": 1, "compute_convergence_checks": False}
    idata = pm.sample(1000, tune=400, model=model, nuts_sampler=sampler, **settings)
    assert idata.sample_stats["diverging"].mean() < 0.005
    for name, (mean, _) in exact.items():
        assert_mean(idata.posterior[name].values, mean)


def test_smc(model, exact):
    assert_close(pm.sample_smc(1000, model=model, **SETTINGS), exact, tolerance=0.15)


def test_advi(model, exact):
    with model:
        fit = pm.fit(
            10_000, obj_optimizer=pm.adam(learning_rate=0.003), random_seed=1, progressbar=False
        )
        assert_close(fit.sample(2000, random_seed=1), exact, tolerance=0.3)


def test_spawned_processes():
    with pm.Model() as model:
        scale = Lomax("scale", 2)
        SymmetricLomax("beta", 1, scale)
        pm.Truncated("far", Lomax.dist(), lower=1e6)
    settings = SETTINGS | {"cores": 2, "mp_ctx": "spawn", "nuts_sampler": "pymc"}
    posterior = pm.sample(700, tune=300, model=model, **settings).posterior
    for quartile, fraction in [(2 / 3, 0.25), (2, 0.5), (6, 0.75)]:
        assert_mean(1.0 * (posterior["scale"].values < quartile), fraction)
    assert_mean(1.0 * (abs(posterior["beta"] - 1) < posterior["scale"]).values, 0.5)
    assert_mean(1.0 * (posterior["far"].values < 2_000_001), 0.5)


def test_scale_of_three_group_means():
    means = np.array([-2, 0, 3])
    log_tau = np.linspace(-15, 15, 6001)
    with pm.Model() as model:
        sd = pm.math.sqrt(1 + Lomax("tau", shape=log_tau.size) ** 2)
    # Integrating out a flat grand mean leaves two degrees of freedom.
    likelihood = -2 * pm.math.log(sd) - 3 * means.var() / (2 * sd**2)
    [likelihood] = model.replace_rvs_by_values([likelihood])
    logp = model.logp(sum=False)[0] + likelihood
    density = np.exp(logp.eval({model.value_vars[0]: log_tau}, mode=UNCOMPILED))
    cdf = integrate.cumulative_trapezoid(density, log_tau, initial=0)
    quantiles = np.exp(np.interp([0.05, 0.5, 0.95], cdf / cdf[-1], log_tau))
    np.testing.assert_allclose(quantiles, [0.55, 2.06, 6.29], atol=0.005)
