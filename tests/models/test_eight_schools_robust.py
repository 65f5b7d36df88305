"""The robust option of the eight schools, against quadrature on the inliers."""

import arviz_stats as azs
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from pymc_scoreprior.models.eight_schools import SCHOOLS, build_model, compute_leave_one_out, sample
from scipy import stats

import pymc_scoreprior as sp
from case_studies.eight_schools.exact import exact_posterior
from case_studies.eight_schools.priors import lomax
from tests.models.evaluate import evaluate
from tests.support import QUIET, assert_is_ordinary

PRIOR = lomax("variance", 100.0)
CORRUPTED = SCHOOLS["effect"].mask(SCHOOLS.index == "A", 280)
ERRORS = [2.0, 3.0, 2.0, 1.0, 4.0, 2.0]
POINT = {"mu": 1.0, "tau2": 4.0, "offset": np.zeros(6)}
SAMPLER_OPTIONS = {"draws": 1000, "tune": 400, "chains": 2, "nuts_sampler": "pymc"} | QUIET


def build_with_outlier(outlier, **options):
    return build_model([outlier, 1.0, 3.0, 0.0, 2.0, -1.0], ERRORS, robust=True, **options)


def sample_schools(effects, **options):
    model = build_model(effects, SCHOOLS["standard_error"], robust=True, **PRIOR.model_arguments)
    return sample(model, **SAMPLER_OPTIONS | options)


def assert_matches_quadrature(result, exact):
    """Check the mean of mu, the median of tau2 and the moments of theta, within 4 mcse."""
    posterior = result["posterior"].to_dataset()
    mu, theta = posterior["mu"], posterior["theta"]
    is_below_median = (posterior["tau2"] < exact.tau2_quantile(0.5)).astype(float)
    variance = (theta - exact.theta_mean) ** 2
    for draws, expected in [
        (mu, exact.mu_mean),
        (is_below_median, 0.5),
        (theta, exact.theta_mean),
        (variance, exact.theta_sd**2),
    ]:
        error = abs(draws.mean(["chain", "draw"]) - expected)
        np.testing.assert_array_less(error, 4 * azs.mcse(draws))


@pytest.mark.parametrize("form", ["marginal", "non_centred"])
def test_how_far_out_a_school_lies_does_not_matter(form):
    near, far = (
        evaluate(model, model.logp(), **POINT)
        for model in (build_with_outlier(100, form=form), build_with_outlier(1e6, form=form))
    )
    assert np.isfinite(near)
    assert near == pytest.approx(far)


def test_an_outlier_gets_the_population_and_a_typical_school_its_usual_posterior():
    result = sample_schools(CORRUPTED)
    # With this standard error, school A adds no information and its theta is Normal(mu, tau).
    errors = SCHOOLS["standard_error"].mask(SCHOOLS.index == "A", 1e8)
    assert_matches_quadrature(result, exact_posterior(CORRUPTED, errors, PRIOR))
    assert set(result["posterior"].data_vars) == {"mu", "tau", "tau2", "i2", "theta", "theta_new"}


def test_the_robust_fit_of_rubins_data_is_the_ordinary_fit():
    result = sample_schools(SCHOOLS["effect"])
    assert_is_ordinary(result)
    exact = exact_posterior(SCHOOLS["effect"], SCHOOLS["standard_error"], PRIOR)
    assert_matches_quadrature(result, exact)


def test_a_robust_meta_regression_in_any_unit_is_the_exact_fit_of_the_inliers():
    unit, origin = 1e-4, 5.0
    rng, dose, errors = np.random.default_rng(0), np.arange(20.0), np.linspace(0.2, 0.5, 20)
    effects = rng.normal(0.3 * dose, np.hypot(errors, 0.4)) + 8 * (dose == 3)
    model = build_model(origin + unit * effects, unit * errors, moderators=1000 * dose, robust=True)
    result = sample(model, **SAMPLER_OPTIONS | {"draws": 500, "nuts_sampler": None})
    # With this standard error, study 3 adds no information, and its theta is on the line.
    reference = build_model(
        effects,
        np.where(dose == 3, 1e6, errors),
        moderators=dose,
        **lomax("variance", np.median(errors**2)).model_arguments,
    )
    expected = sample(reference, draws=10_000, random_seed=0)
    posterior = result["posterior"]
    for name, draws in [
        ("theta", (posterior["theta"] - origin) / unit),
        ("tau", posterior["tau"] / unit),
    ]:
        error = draws.mean(["chain", "draw"]) - expected["posterior"][name].mean(["chain", "draw"])
        np.testing.assert_array_less(abs(error), 4 * azs.mcse(draws))
    np.testing.assert_allclose(
        compute_leave_one_out(result, model)["tau"] / unit,
        compute_leave_one_out(expected, reference)["tau"],
        rtol=1e-3,
    )


@pytest.mark.slow
def test_the_score_posterior_also_gives_an_outlier_the_population():
    result = sample_schools(CORRUPTED, refine=False, draws=300)
    posterior = result["posterior"].to_dataset()
    offset = (posterior["theta"].sel(school="A") - posterior["mu"]) / posterior["tau"]
    assert stats.kstest(offset.to_numpy().ravel(), "norm").pvalue > 0.001


def test_inlier_logp_is_the_marginal_normal_density():
    model = build_with_outlier(20.0)
    effects = model.rvs_to_values[model["y"]].data
    expected = stats.norm.logpdf(effects, POINT["mu"], np.hypot(ERRORS, POINT["tau2"] ** 0.5))
    np.testing.assert_allclose(evaluate(model, model["inlier_logp"], **POINT), expected)


def test_outlier_probability_depends_on_the_mode_and_density_of_each_draw(monkeypatch):
    # Each chain repeats one draw. theta is 1 for an inlier and 0 for an outlier.
    ones = xr.DataArray(np.ones((3, 4000)), dims=["chain", "draw"])
    mode = xr.DataArray([0, 0, 1], dims="chain") * ones.astype(int)
    inlier_logp = xr.DataArray(np.log([4.0, 0.25, 0.25]), dims="chain") * ones
    by_school = xr.Dataset({"theta_mean": ones, "theta_sd": 0 * ones, "inlier_logp": inlier_logp})
    by_school["population_mean"] = 0 * ones
    groups = {
        "posterior": by_school.expand_dims("school", axis=2).assign(mu=0 * ones, tau=0 * ones),
        "sample_stats": xr.Dataset({"mode": mode}),
        "contamination": xr.Dataset({"y": (("mode", "y_row"), [[0.0], [-np.inf]])}),
    }
    monkeypatch.setattr(sp, "sample", lambda **_: xr.DataTree.from_dict(groups))
    theta = sample(build_with_outlier(20.0), random_seed=0)["posterior"]["theta"]
    # The tolerance is 4 binomial standard errors.
    np.testing.assert_allclose(theta.mean(["draw", "school"]), [0.8, 0.2, 1], atol=0.026)


def test_a_flat_prior_on_the_spread_is_refused():
    with pytest.raises(ValueError, match="robust posterior is improper"):
        build_with_outlier(100, sd_prior=pm.HalfFlat)
