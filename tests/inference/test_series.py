"""A series with spikes gets the posterior of the values that are not spikes."""

import numpy as np
import pymc as pm
import pytest
from scipy import linalg, optimize, signal, stats

import pymc_scoreprior as sp
from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.inference.planning import Planner
from tests.support import assert_matches_normal, median, sample


def fit_autoregression(values):
    """Return the maximum likelihood fit of an AR(2), given its first two values, with errors."""
    is_known = ~np.isnan(values[2:])

    def compute_loss(parameters):
        constant, *coefficients, sigma = parameters
        polynomial = np.r_[1, -np.array(coefficients)]
        state = signal.lfiltic([1], polynomial, values[1::-1])
        mean, _ = signal.lfilter([1], polynomial, np.full(len(is_known), constant), zi=state)
        response = signal.lfilter([sigma], polynomial, np.eye(len(is_known))[0])
        factor = linalg.toeplitz(response, np.zeros(len(is_known)))[is_known]
        lower = np.linalg.cholesky(factor @ factor.T)
        z = linalg.solve_triangular(lower, (values[2:] - mean)[is_known], lower=True)
        return np.log(np.diag(lower)).sum() - stats.norm.logpdf(z).sum()

    result = optimize.minimize(compute_loss, [1, 0.5, 0.3, 1], method="Nelder-Mead")
    hessian = optimize.approx_fprime(
        result.x, lambda x: optimize.approx_fprime(x, compute_loss, 1e-5), 1e-4
    )
    return result.x, np.sqrt(np.diag(np.linalg.inv(hessian)))


@pytest.mark.parametrize("spike_count", [0, pytest.param(10, marks=pytest.mark.slow), 30])
def test_autoregression_matches_the_exact_likelihood_without_its_spikes(spike_count):
    rng = np.random.default_rng(0)
    values = 5 + signal.lfilter([1], [1, -0.5, -0.3], rng.normal(size=200))
    spikes = np.sort(rng.choice(np.arange(2, 200), spike_count, replace=False))
    values[spikes] += 15
    with pm.Model() as model:
        rho, start = pm.Flat("rho", shape=3), pm.Normal.dist(0, 100)
        pm.AR("y", rho, pm.HalfFlat("sigma"), constant=True, init_dist=start, observed=values)
    robust = sp.robustify(model)
    idata = sample(robust, 1000)
    assert set(idata.posterior.data_vars) == {"rho", "sigma"}
    assert np.flatnonzero(sp.outliers(idata, robust)["outlier"]).tolist() == spikes.tolist()
    values[spikes] = np.nan
    estimates, errors = fit_autoregression(values)
    for lag in (1, 2):
        assert_matches_normal(idata.posterior["rho"][..., lag], estimates[lag], errors[lag])
    # The maximum divides the sum of squares by the number of values, not the degrees of freedom.
    assert median(idata, "sigma") == pytest.approx(estimates[3] * (1 + 2.2 / 200), rel=0.01)


def test_random_walks_with_spikes_a_shift_and_missing_values():
    steps = np.random.default_rng(0).uniform(-1.5, 2, (2, 80))
    values = steps.cumsum(axis=1)
    values[0, 40:] += 50
    values[1, [0, 20, 21, 79]] -= 30
    values[1, 50:55] = np.nan
    with pm.Model() as model:
        drift, start = pm.Flat("drift"), pm.Normal.dist(0, 100)
        dist = pm.GaussianRandomWalk.dist(drift, sp.Lomax("sigma"), init_dist=start, shape=(2, 80))
        sp.Holder("y", dist, observed=values)
    idata = sample(model, 1000)
    flagged = sp.outliers(idata, model).query("outlier").index.tolist()
    assert flagged == [(0, 40), (1, 0), (1, 20), (1, 21), (1, 79)]
    # Across a missing value, the steps still count through their sum.
    kept = np.r_[np.delete(steps[0], [0, 40]), steps[1, 2:79]]
    assert_matches_normal(idata.posterior["drift"], kept.mean(), stats.sem(kept))


def test_spikes_are_found_in_a_small_unit():
    # The evidence is free of the unit only if it counts the rows after a spike as well.
    values = np.random.default_rng(0).uniform(-1.5, 1.5, 60).cumsum()
    values[[15, 40]] += 12
    with pm.Model() as model:
        sigma, start = sp.Lomax("sigma", scale=1e-30), pm.Normal.dist()
        dist = pm.GaussianRandomWalk.dist(0, sigma, init_dist=start, shape=60)
        sp.Holder("y", dist, observed=1e-30 * values)
    rng = np.random.default_rng(0)
    planner = Planner(model, model.initial_point(), ["y"], rng, mode=INTERPRET_WITH_REWRITES)
    plan = planner.plan(rng, print)
    assert np.flatnonzero(plan.partition["y"].is_outlier).tolist() == [15, 40]
    assert not plan.refinement.misfit_names
