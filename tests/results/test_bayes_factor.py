"""`compute_bayes_factor` and bridge sampling, against quadrature."""

import json

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import special, stats

import pymc_scoreprior as sp
from case_studies.bayes_factor import exact
from pymc_scoreprior.results import bayes_factor
from pymc_scoreprior.results.bridge_sampling import solve_bridge_equation
from pymc_scoreprior.results.refitting import Refit
from tests.results.exact_draws import (
    SCHOOLS,
    SIGNED_SIZES,
    build_idata,
    compute_log_prior_mass,
    draw_from_grid,
)
from tests.support import location_scale, quantiles, sample

NORMAL_DRAWS = stats.norm.rvs(size=(400, 2), random_state=0)


def assert_matches(result, expected_log, max_log_mcse=0.03):
    assert 0 < result.log_mcse < max_log_mcse
    assert result.log_bf10 == pytest.approx(expected_log, abs=4 * result.log_mcse)


def integrate_normal_mean(y, ref_val=0.0):
    """Return the log Bayes factor and exact draws for a mean with sd 1 and prior `S(1)`."""
    log_ratio = len(y) * ((ref_val - y.mean()) ** 2 - (SIGNED_SIZES - y.mean()) ** 2) / 2
    log_mass = log_ratio + compute_log_prior_mass(SIGNED_SIZES)
    rng = np.random.default_rng(len(y))
    return special.logsumexp(log_mass), draw_from_grid(SIGNED_SIZES, log_mass, rng)


def compute_exact_location_factor(y):
    return exact.effect(y, scale=1) - exact.no_effect(y, scale=1)


def test_normal_mean():
    y = quantiles(30) + 0.35
    expected_log, mu = integrate_normal_mean(y)
    with pm.Model() as model:
        pm.Normal("y", sp.SymmetricLomax("mu"), 1, observed=y)
    result = sp.compute_bayes_factor(build_idata(mu=mu), model, "mu")
    assert np.exp(expected_log) == pytest.approx(0.825, abs=5e-4)
    assert result.bf10 == pytest.approx(np.exp(expected_log), abs=4 * result.mcse)
    assert result.mcse < 0.005
    far = sp.compute_bayes_factor(build_idata(mu=mu), model, "mu", ref_val=10)
    assert_matches(far, integrate_normal_mean(y, ref_val=10)[0])
    assert far.bf10 == np.inf


def test_refined_fit_with_a_nuisance_scale_and_a_distant_null():
    """The null is 17 standard errors from the mean, and quadruples sigma."""
    inliers = quantiles(20) + 4
    model = location_scale(np.r_[inliers, 12, 13, -999])
    idata = sample(model, 300)
    assert np.isfinite(idata["contamination"]["y"]).any()
    result = sp.compute_bayes_factor(idata, model, "mu", draws=400)
    assert_matches(result, compute_exact_location_factor(inliers))


def test_null_on_the_boundary_of_a_lomax():
    result = sp.compute_bayes_factor(
        SCHOOLS.draw_posterior(), SCHOOLS.build_model(), "tau2", draws=400
    )
    null = SCHOOLS.compute_log_likelihood(np.zeros(1)).item()
    assert_matches(result, special.logsumexp(SCHOOLS.compute_log_mass()) - null)


def test_coords_select_the_tested_element():
    groups = [quantiles(20) + 2, quantiles(30) + 0.35]
    (_, first), (expected_log, second) = map(integrate_normal_mean, groups)
    with pm.Model(coords={"group": ["a", "b"]}) as model:
        mu = sp.SymmetricLomax("mu", dims="group")
        pm.Normal("y", mu[np.repeat([0, 1], [20, 30])], 1, observed=np.concatenate(groups))
    idata = build_idata(mu=np.c_[first, second])
    result = sp.compute_bayes_factor(idata, model, "mu", coords={"group": "b"}, draws=500)
    assert_matches(result, expected_log)
    with pytest.raises(ValueError, match=r"dimensions are \{'group': 2\}"):
        sp.compute_bayes_factor(idata, model, "mu", coords={"group": "c"})


def test_bridge_error_matches_the_spread_under_autocorrelation():
    rng, z_scores = np.random.default_rng(0), []
    for _ in range(200):
        draws = np.repeat(rng.normal(size=250), 4)
        proposed = rng.normal(1, 1.5, size=1000)
        log_ratios = [
            stats.norm.logpdf(x) - stats.norm.logpdf(x, 1, 1.5) for x in (draws, proposed)
        ]
        estimate = solve_bridge_equation(*log_ratios)
        z_scores.append(estimate.value / estimate.mcse)
    assert np.sqrt(np.mean(np.square(z_scores))) == pytest.approx(1, abs=0.15)


def test_bridge_without_overlap_raises():
    with pytest.raises(ValueError, match="effective draws overlap"):
        solve_bridge_equation(10 + NORMAL_DRAWS[:, 0], -10 + NORMAL_DRAWS[:, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "score's own posterior"), ({"gamma": 0, "weight": 0.5}, "has weight 0.5")],
)
def test_pseudo_likelihood_raises(options, message):
    idata = build_idata(mu=NORMAL_DRAWS[:, 0], sigma=np.exp(NORMAL_DRAWS[:, 1]))
    with pytest.raises(ValueError, match=message):
        sp.compute_bayes_factor(idata, location_scale(quantiles(9), **options), "mu")


def test_modes_with_different_outliers_need_a_choice():
    y = np.r_[quantiles(30) + 0.35, 4]
    with pm.Model() as model:
        sp.Holder("y", pm.Normal.dist(sp.SymmetricLomax("mu"), 1), observed=y)
    (without_log, without_draws), (with_log, with_draws) = map(integrate_normal_mean, (y[:-1], y))
    labels = np.tile([0, 0, 0, 1], 1000)
    idata = build_idata(mu=np.where(labels, with_draws, without_draws))
    idata["sample_stats"] = build_idata(mode=labels)["posterior"]
    contamination = np.full((2, len(y)), -np.inf)
    contamination[0, -1] = np.inf
    idata["contamination"] = xr.Dataset({"y": (("mode", "y_row"), contamination)})
    entry = {"method": "refined", "gamma": 0.5, "kappa": 1, "weight": 1}
    idata["posterior"].attrs["scoreprior"] = json.dumps({"likelihoods": {"y": entry}})
    with pytest.raises(ValueError, match=r"Pass one of \[0, 1\] as `mode`"):
        sp.compute_bayes_factor(idata, model, "mu")
    assert_matches(sp.compute_bayes_factor(idata, model, "mu", mode=0), without_log)
    assert_matches(sp.compute_bayes_factor(idata, model, "mu", mode=1), with_log)


@pytest.mark.parametrize(
    ("build_prior", "options", "message"),
    [
        (pm.Flat, {}, "improper"),
        (pm.Poisson, {}, "discrete"),
        (pm.Normal, {"var_name": "y"}, "one of the free variables"),
        (pm.Normal, {"ref_val": np.nan}, "must be finite"),
        (pm.Normal, {"ref_val": [1, 2, 3]}, "must select values"),
    ],
)
def test_invalid_variable_raises(build_prior, options, message):
    with pm.Model() as model:
        x = build_prior("x", shape=2, **({"mu": 1} if build_prior is pm.Poisson else {}))
        pm.Normal("y", x, observed=[0, 1])
    with pytest.raises(ValueError, match=message):
        sp.compute_bayes_factor(build_idata(x=NORMAL_DRAWS), model, **{"var_name": "x"} | options)


def test_transform_that_restricts_the_prior_raises():
    with pm.Model() as model:
        sp.SymmetricLomax("x", shape=2, transform=pm.distributions.transforms.ordered)
    with pytest.raises(ValueError, match="without normalising"):
        sp.compute_bayes_factor(build_idata(x=np.sort(NORMAL_DRAWS)), model, "x")


def test_unconverged_draws_raise(monkeypatch):
    model = SCHOOLS.build_model()
    idata = SCHOOLS.draw_posterior()
    monkeypatch.setattr(bayes_factor, "build_step", lambda model: None)
    monkeypatch.setattr(bayes_factor, "run_refit", lambda *args: Refit({}, 1.0, 0.5))
    with pytest.raises(ValueError, match=r"null model did not converge .* 50.0% divergent"):
        sp.compute_bayes_factor(idata, model, "tau2")
    idata["posterior"]["mu"][0] += 10
    with pytest.raises(ValueError, match="The fit has not converged"):
        sp.compute_bayes_factor(idata, model, "tau2")


@pytest.mark.parametrize("is_observed", [True, False])
def test_null_of_zero_density_raises(is_observed):
    with pm.Model() as model:
        pm.Normal("effect", 0, sp.Lomax("tau"), observed=1.0 if is_observed else None)
    idata = build_idata(tau=np.exp(NORMAL_DRAWS[:, 0]), effect=NORMAL_DRAWS[:, 1])
    with pytest.raises(ValueError, match="non-centred"):
        sp.compute_bayes_factor(idata, model, "tau")
