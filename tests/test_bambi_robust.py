"""A robust fit through the real Bambi, against least squares on the clean rows."""

import json

import arviz_stats
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import pymc_scoreprior as sp
from pymc_scoreprior.bambi import fit, robustify
from tests.support import assert_matches_normal, fit_least_squares, median

SHORT = {"draws": 300, "tune": 300, "chains": 2, "cores": 1, "random_seed": 0}
WRONG = [5, 17, 30, 44]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, g = np.linspace(8, 15, 60), np.tile(list("abc"), 20)
    y = 5 + 2 * x + (g == "b") + rng.normal(0, 0.5, 60)
    y[WRONG] += 40
    return pd.DataFrame({"x": x, "g": g, "y": y})


@pytest.fixture(scope="module")
def fitted(data):
    # Two centred intercepts: one plain, and one with an alias and a transform.
    priors = {"Intercept": bmb.Prior("SymmetricLomax", dist=sp.SymmetricLomax, scale=30)}
    model = bmb.Model(bmb.Formula("y ~ x + g", "sigma ~ x"), data, priors=priors)
    model.set_alias({"mu": {"Intercept": "start"}})
    return model, *fit(model, **SHORT)


def least_squares(data, new):
    def design(table):
        return np.column_stack([table.x**0, table.x, table.g == "b", table.g == "c"])

    clean = data.drop(WRONG)
    return design(new) @ np.linalg.lstsq(design(clean), clean.y)[0]


def test_bambi_predicts_new_rows(data, fitted):
    model, idata, _ = fitted
    new = pd.DataFrame({"x": [10.0, 12.0, 13.0], "g": list("abc")})
    result = model.predict(idata, kind="response", data=new, inplace=False, random_seed=0)
    # The standard error is 0.12. With the intercept left centred, the error would be 23.
    mean = result["posterior"]["mu"].mean(["chain", "draw"])
    np.testing.assert_allclose(mean, least_squares(data, new), atol=0.15)
    np.testing.assert_allclose(
        result["posterior_predictive"]["y"].std(["chain", "draw"]), 0.5, 0.25
    )


def test_the_same_draws_serve_the_analysis(fitted):
    _, idata, robust = fitted
    assert list(sp.outliers(idata, robust).query("outlier").index) == WRONG
    record = json.loads(idata["posterior"].attrs["scoreprior"])
    assert record["modes"] == [1.0]
    assert record["likelihoods"]["y"]["method"] == "refined"


def test_stored_draws_are_analysed_without_sampling(fitted):
    model, idata, robust = fitted
    pd.testing.assert_frame_equal(sp.outliers(idata, robustify(model)), sp.outliers(idata, robust))
    with pytest.raises(TypeError, match=r"bambi\.robustify"):
        sp.outliers(idata, model)


def test_draws_with_other_predictors_raise(data, fitted):
    model = bmb.Model(bmb.Formula("y ~ x + g", "sigma ~ x"), data.assign(x=data.x**2))
    model.set_alias({"mu": {"Intercept": "start"}})
    with pytest.raises(ValueError, match="Pass the model that the draws came from"):
        sp.outliers(fitted[1], robustify(model))


def test_dropped_rows_do_not_shift_the_labels(data):
    data = data.assign(y=data.y.mask(data.index < 3)).rename(index="row {}".format)
    model = bmb.Model("y ~ x + g", data, dropna=True)
    flagged = sp.outliers(*fit(model, **SHORT)).query("outlier").index
    assert list(flagged) == [f"row {i}" for i in WRONG]
    assert list(model.backend.model.coords["__obs__"]) == list(range(57))


def test_bambis_own_model_is_left_ordinary(fitted):
    own = fitted[0].backend.model
    assert not isinstance(own["y"].owner.op, sp.Holder.rv_type)
    for name in ["start", "sigma_Intercept"]:
        assert own[name].name == name
        assert "centred" not in own.rvs_to_values[own[name]].name


def test_the_draws_hold_both_intercepts(data, fitted):
    posterior = fitted[1]["posterior"]
    middle = posterior["sigma_Intercept"] + data.x.mean() * posterior["sigma_x"]
    np.testing.assert_allclose(posterior["sigma_Intercept_centred"], middle)


def test_log_likelihood_of_robust_draws_raises(fitted):
    model, idata, _ = fitted
    with pytest.raises(ValueError, match="robust fit"):
        model.compute_log_likelihood(idata)
    assert "log_likelihood" not in idata.children


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_bambis_arguments_and_reordered_dims():
    rng = np.random.default_rng(0)
    group, level = np.repeat(np.arange(3), 32), np.tile(np.arange(4), 24)
    y = rng.normal(0, 3, (3, 4))[group, level] + rng.uniform(-1, 1, 96)
    data = pd.DataFrame({"y": y, "g": group, "c": pd.Categorical(level)})
    model = bmb.Model("y ~ 1 + (c|g)", data, noncentered=False)
    options = {"inference_method": "nutpie", "include_response_params": True, "gamma": 0}
    idata, robust = fit(model, **SHORT, **options, compute_convergence_checks=False)
    assert idata["posterior"]["c|g"].dims[2:] != tuple(robust.named_vars_to_dims["c|g"])
    assert idata["posterior"]["mu"].sizes["__obs__"] == 96
    assert not sp.outliers(idata, robust)["outlier"].any()
    model.compute_log_likelihood(idata)
    assert sp.loo(idata, robust).elpd == pytest.approx(arviz_stats.loo(idata).elpd, abs=0.05)


@pytest.mark.parametrize("method", ["vi", "laplace", "typo"])
def test_inference_methods_other_than_nuts_raise(data, method):
    model = bmb.Model("y ~ x", data)
    with pytest.raises(ValueError, match="`inference_method` must be one of"):
        fit(model, inference_method=method)
    with pytest.warns(FutureWarning, match="`method`"), pytest.raises(ValueError, match=method):
        fit(model, method=method)


def test_weighted_response_gives_weighted_least_squares(data):
    data = data.assign(w=np.linspace(0.2, 3, 60))
    idata, robust = fit(bmb.Model("weighted(y, w) ~ x + g", data), **SHORT)
    assert list(sp.outliers(idata, robust).query("outlier").index) == WRONG
    clean = data.drop(WRONG)
    root_weights = np.sqrt(clean.w.to_numpy())
    design = root_weights[:, None] * np.c_[clean.x**0, clean.x, clean.g == "b", clean.g == "c"]
    coefficients, errors, _ = fit_least_squares(design, root_weights * clean.y)
    # The weights count as observations, so the residual variance is divided by their sum.
    error = errors[1] * np.sqrt((len(clean) - 4) / (clean.w.sum() - 4))
    assert_matches_normal(idata.posterior["x"], coefficients[1], error)


def test_censored_response_with_gross_outliers():
    rng = np.random.default_rng(0)
    x, limits = rng.normal(size=300), rng.uniform(5, 25, 300)
    times = np.exp(2 + 0.5 * x) * rng.weibull(2, 300)
    is_event = times < limits
    times = np.minimum(times, limits) * np.where(np.arange(300) < 45, 60, 1)
    data = pd.DataFrame({"x": x, "t": times, "status": np.where(is_event, "none", "right")})
    model = bmb.Model("censored(t, status) ~ x", data, family="weibull", link="log")
    idata, robust = fit(model, **SHORT)
    assert list(sp.outliers(idata, robust).query("outlier").index) == list(range(45))
    assert not idata.sample_stats["diverging"].any()

    def compute_loss(parameters):
        intercept, slope, log_shape = parameters
        lifetime = stats.weibull_min(np.exp(log_shape), scale=np.exp(intercept + slope * x))
        return -np.where(is_event, lifetime.logpdf(times), lifetime.logsf(times))[45:].sum()

    oracle = optimize.minimize(compute_loss, [2, 0.5, 0.7])
    assert median(idata, "x") == pytest.approx(oracle.x[1], abs=0.01)
    assert np.log(median(idata, "alpha")) == pytest.approx(oracle.x[2], abs=0.015)
