"""`estimate` and `select_gamma`, against published values and closed forms."""

from functools import cache

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats

import pymc_scoreprior as sp
from pymc_scoreprior.bambi import robustify
from tests.support import load, location_scale, quantiles, regression

GAMMAS = [0, 0.1, 0.25, 0.5, 1]
POWER = sp.DensityPowerScore(0.5)


@cache
def estimate_regression(name):
    return sp.estimate(regression(load(name), score=POWER))


@pytest.mark.parametrize(
    ("score", "unit", "mu", "sigma"),
    [
        (POWER, 1, [26.212, 27.599, 27.637, 27.522, 27.295], [10.664, 5.393, 5.036, 4.900, 4.673]),
        (None, 1e4, [26.212, 27.599, 27.636, 27.515, 27.246], [10.664, 5.385, 5.009, 4.822, 4.339]),
    ],
)
def test_newcomb(score, unit, mu, sigma):
    y = load("newcomb")
    path = sp.select_gamma(location_scale(unit * y, score=score), gammas=GAMMAS)
    np.testing.assert_allclose(path.params["mu"] / unit, mu, atol=6e-4)
    np.testing.assert_allclose(path.params["sigma"] / unit, sigma, atol=6e-4)
    if score is None:
        # The Hyvärinen score in closed form, on the data in their original unit.
        expected = []
        for gamma, m, s in zip(GAMMAS, mu, sigma, strict=True):
            slope, weights = (m - y) / s**2, stats.norm.pdf(y, m, s) ** gamma
            weights /= weights.mean()
            expected.append(
                np.mean(2 * weights * (gamma * slope**2 - s**-2) + (weights * slope) ** 2)
            )
        np.testing.assert_allclose(
            path.criterion, stats.iqr(y) ** 2 * np.array(expected), rtol=1e-3
        )
        assert path.gamma == GAMMAS[np.argmin(expected)]
        assert len(sp.plot_gamma_path(path).lines) == 3


def test_selected_gamma_is_invariant_to_the_slope():
    rng = np.random.default_rng(0)
    x, residuals = rng.normal(size=100), rng.logistic(size=100)
    paths = []
    for slope in (0, 1000):
        y = slope * x + residuals
        with pm.Model():
            mu = pm.Flat("slope", initval=slope) * x
            sp.Holder("y", pm.Logistic.dist(mu, sp.Lomax("s")), observed=y)
            paths.append(sp.select_gamma(gammas=[0, 0.5]))
        # At gamma 0, the Hyvärinen score of the Logistic has a closed form.
        params = paths[-1].params.sel(gamma=0)
        scale = params["s"].item()
        tanh = np.tanh((y - params["slope"].item() * x) / (2 * scale))
        expected = stats.iqr(y) ** 2 * np.mean(2 * tanh**2 - 1) / scale**2
        assert paths[-1].criterion[0] == pytest.approx(expected, rel=0.01)
    assert paths[0].gamma == paths[1].gamma


def test_counts():
    with pm.Model() as model:
        counts = np.repeat([0, 1, 2, 91], [23, 7, 3, 1])
        sp.Holder("y", pm.Poisson.dist(sp.Lomax("rate")), observed=counts, score=POWER)
    path = sp.select_gamma(model, gammas=GAMMAS)
    np.testing.assert_allclose(path.params["rate"], [3.059, 0.392, 0.386, 0.375, 0.365], atol=6e-4)
    assert path.criterion.name == "mean squared error"
    assert path.gamma > 0


def test_efficiency_on_clean_data():
    with pm.Model():
        sp.Holder("y", pm.Normal.dist(pm.Flat("mu"), 1), observed=quantiles(2000))
        path = sp.select_gamma(gammas=GAMMAS)
    efficiency = 100 / (2000 * path.se["mu"] ** 2)
    np.testing.assert_allclose(efficiency, [100, 98.8, 94.1, 83.8, 65.0], atol=0.15)
    assert path.gamma <= 0.1


def test_positive_data_choose_a_gamma_that_drops_their_outliers():
    y = np.r_[stats.expon.ppf((np.arange(90) + 0.5) / 90), np.linspace(40, 60, 10)]
    with pm.Model() as model:
        sp.Holder("y", pm.Exponential.dist(scale=sp.Lomax("mean")), observed=y)
    path = sp.select_gamma(model, gammas=[0, 0.25, 0.5])
    assert path.params["mean"].sel(gamma=path.gamma) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("name", "b", "sigma"),
    [
        ("starsCYG", [-8.028, 2.943], 0.393),
        ("telef", [-5.257, 0.110], 0.112),
        ("salinity", [18.403, 0.722, -0.198, -0.627], 0.868),
    ],
)
def test_regressions_reach_their_best_optimum(name, b, sigma):
    params = estimate_regression(name).params
    np.testing.assert_allclose([*params["b"], params["sigma"]], [*b, sigma], atol=6e-4)


def test_least_squares_errors_are_hc3():
    x, y = np.c_[np.ones(47), load("starsCYG")[:, 0]], load("starsCYG")[:, 1]
    with pm.Model():
        sp.Holder("y", pm.Normal.dist(x @ pm.Flat("b", shape=2), 1), observed=y, gamma=0)
        se = sp.estimate().se["b"]
    hat = x @ np.linalg.pinv(x)
    expected = np.linalg.norm(np.linalg.pinv(x) * (y - hat @ y) / (1 - np.diag(hat)), axis=1)
    np.testing.assert_allclose(se, expected, rtol=1e-5)


@pytest.mark.parametrize(("name", "sigma"), [("stackloss", 0.8), ("telef", 0.08)])
def test_gamma_is_not_chosen_for_a_close_fit_to_half_of_the_data(name, sigma):
    """At gamma 0.7 the paper's score has an optimum with half the scale of the inliers."""
    path = sp.select_gamma(regression(load(name)), gammas=[0, 0.5, 0.7])
    assert sigma < path.params["sigma"].sel(gamma=path.gamma) < 2 * sigma


@pytest.mark.slow
def test_affine_equivariance():
    rng = np.random.default_rng(0)
    y = np.r_[rng.normal(size=(50, 2)), rng.normal(9, size=(8, 2))]
    matrix, shift = np.array([[30.0, 2], [-50, 0.5]]), np.array([1000, -4])
    with pm.Model():
        data = pm.Data("data", y)
        diagonal = sp.Lomax("diagonal", shape=2)
        chol = np.eye(2) * diagonal + np.tri(2, k=-1) * sp.SymmetricLomax("off_diagonal")
        pm.Deterministic("cov", chol @ chol.T)
        sp.Holder("y", pm.MvNormal.dist(sp.SymmetricLomax("mu", shape=2), chol=chol), observed=data)
        original = sp.estimate().params
        pm.set_data({"data": y @ matrix.T + shift})
        transformed = sp.estimate().params
    assert abs(original["mu"]).max() < 0.5
    np.testing.assert_allclose(transformed["mu"], matrix @ original["mu"] + shift, rtol=1e-6)
    np.testing.assert_allclose(transformed["cov"], matrix @ original["cov"] @ matrix.T, rtol=1e-5)


def test_unsuitable_models_raise():
    with pm.Model() as model:
        a, b = pm.Normal("a"), pm.Normal("b")
        with pytest.raises(ValueError, match="no `Holder`"):
            sp.estimate()
        sp.Holder("y", pm.Normal.dist(a + b, 1), observed=quantiles(20))
    with pytest.raises(ValueError, match="unidentified"):
        sp.estimate(model)
    with pytest.raises(ValueError, match="two different `gammas`"):
        sp.select_gamma(model, gammas=[0.5, 0.5])
    with model:
        pm.Normal("many", shape=1000)
        with pytest.raises(ValueError, match="over 1000 parameters"):
            sp.estimate()
        pm.Bernoulli("indicator", 0.5)
        with pytest.raises(ValueError, match="discrete"):
            sp.estimate()
    with pytest.raises(NotImplementedError, match="case weights"):
        sp.estimate(location_scale(quantiles(3), case_weights=[1, 2, 3]))
    with pytest.raises(ValueError, match="own `phi`"):
        sp.select_gamma(location_scale(quantiles(9), score=sp.HolderScore(1, lambda z: 1 - 2 * z)))


def test_float32_gives_the_float64_estimate():
    table, expected = load("starsCYG"), estimate_regression("starsCYG")
    with pytensor.config.change_flags(floatX="float32"):
        actual = sp.estimate(regression(table.astype("float32"), score=POWER))
    errors = abs(actual.table - expected.table).div(expected.table["se"], axis=0)
    assert (errors < 0.01).all(axis=None), errors


def test_bambi_estimate_prints_labelled_parameters():
    data = pd.DataFrame({"site": np.repeat(["a", "b", "c"], 20)})
    data["y"] = np.repeat([1, 3, 7], 20) + np.tile(quantiles(20), 3)
    result = sp.estimate(robustify(bambi.Model("y ~ 0 + site", data)))
    assert list(result.table.index) == ["sigma", "site[a]", "site[b]", "site[c]"]
    np.testing.assert_allclose(result.table["estimate"][1:], [1, 3, 7], rtol=1e-6)
    assert result.params["mu"].shape == (60,)
    assert repr(result) == repr(result.table)
