import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import optimize, stats

import pymc_scoreprior as sp
from tests.support import location_scale, quantiles, regression


def test_empirical_influence_matches_refitting():
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    y = 1 + 2 * x + rng.normal(size=40)

    def refit_with_mass(value, mass):
        """Minimise the density power score with some mass moved to a new value at ``x[3]``."""
        xs, ys, w = np.r_[x, x[3]], np.r_[y, value], np.r_[np.full(40, (1 - mass) / 40), mass]

        def compute_gradient(p):
            r = (ys - p[0] - p[1] * xs) / p[2]
            e = w * np.exp(-0.25 * r**2)
            return [e @ r, e @ (r * xs), e @ (r**2 - 1) + 0.5 * 1.5**-1.5]

        return optimize.fsolve(compute_gradient, [1, 2, 1], xtol=1e-12)

    values = [-3, 0, 1.5, 4, 50]
    model = regression(np.c_[x, y], score=sp.DensityPowerScore(0.5))
    result = sp.influence(values, model, at=3, distribution="empirical")
    expected = [(refit_with_mass(v, 1e-5) - refit_with_mass(v, -1e-5)) / 2e-5 for v in values]
    np.testing.assert_allclose(np.c_[result["b"], result["sigma"]], expected, atol=1e-4)
    np.testing.assert_array_equal(
        sp.plot_influence(result, "sigma").lines[-1].get_ydata(), result["sigma"]
    )


@pytest.mark.parametrize(
    "score",
    [
        sp.HolderScore(0.5, lambda z: (z - 1) ** 4 - z**1.5),
        sp.HolderScore(0.5, lambda z: (z - 1) ** 2 - z**1.5),
    ],
)
def test_influence_redescends_when_theorem_5_says_so(score):
    with pm.Model():
        sp.Holder("y", pm.Normal.dist(0, sp.Lomax("sigma")), observed=quantiles(50), score=score)
        far = sp.influence([1e3])["sigma"].item()
    assert (abs(far) < 1e-3) == score.is_redescending


def test_likelihood_has_the_textbook_influence():
    y, values = stats.zscore(quantiles(50)), np.array([-4.0, 1, 9])
    result = sp.influence(values, location_scale(y, gamma=0))
    np.testing.assert_allclose(
        [result["mu"], result["sigma"]], [values, (values**2 - 1) / 2], atol=1e-4
    )


def test_plots_leave_out_variables_with_a_value_for_each_observation():
    curves = xr.Dataset({"b": ("value", [1, 2]), "mu": (("value", "row"), np.ones((2, 30)))})
    assert sp.plot_influence(curves).get_legend_handles_labels()[1] == ["b"]


def test_invalid_arguments_raise():
    with pm.Model():
        sp.Holder("y", pm.Normal.dist(pm.Flat("mu"), 1), observed=quantiles(5))
        with pytest.raises(ValueError, match="shape"):
            sp.influence([[1, 2]])
        with pytest.raises(ValueError, match="only 5"):
            sp.influence([1], at=5)
        with pytest.raises(ValueError, match="`distribution` must be"):
            sp.influence([1], distribution="data")


def build_normal_mean(y, **options):
    with pm.Model() as model:
        sp.Holder("y", pm.Normal.dist(pm.Flat("mu"), 1), observed=y, **options)
    return model


@pytest.mark.parametrize(("row_count", "tolerance"), [(100, 1e-3), (5000, 1e-2)])
def test_influence_at_the_model_does_not_depend_on_outliers(row_count, tolerance):
    """The larger data set has too many rows for quadrature, and is simulated."""
    y = np.r_[quantiles(row_count * 4 // 5), np.full(row_count // 5, 50)]
    values = np.array([-3, 1, 2])
    expected = 1.5**1.5 * values * np.exp(-(values**2) / 4)
    assert expected[1] == pytest.approx(1.43, abs=0.005)
    result = sp.influence(values, build_normal_mean(y, gamma=0.5))
    np.testing.assert_allclose(result["mu"], expected, rtol=tolerance)


def test_influence_at_the_model_in_a_regression_with_a_second_likelihood():
    x, values = np.linspace(1, 2, 30), np.array([0.0, 3, 5])
    y = 2 * x + np.random.default_rng(0).normal(size=30)
    y[4] = np.nan
    with pm.Model():
        slope = pm.Flat("slope")
        sp.Holder("y", pm.Normal.dist(slope * x, 1), observed=y, gamma=0.5, weight=1)
        pm.Laplace("other", 0, pm.math.exp(slope), observed=[3, -5, 9])
        residuals = values - sp.estimate().params["slope"] * x[7]
        result = sp.influence(values, at=7)
    # Each row of the score has curvature x**2 / 1.5 and each Laplace row 1, in the slope.
    curvature = np.sum(np.delete(x, 4) ** 2) / 1.5 + 3
    gradients = x[7] * residuals * np.exp(-(residuals**2) / 4) * 1.5**0.5
    np.testing.assert_allclose(result["slope"], 29 * gradients / curvature, rtol=1e-3)


def test_gross_error_sensitivity_of_a_normal_mean():
    model = build_normal_mean(np.r_[quantiles(80), np.full(20, 50)], gamma=0.5)
    expected = 1.5**1.5 / np.sqrt(0.5 * np.e)
    assert sp.compute_gross_error_sensitivity(model) == pytest.approx(expected, rel=1e-3)
    with pytest.raises(ValueError, match=r"must name some of \['mu'\]"):
        sp.compute_gross_error_sensitivity(model, parameters="sigma")
    assert sp.compute_gross_error_sensitivity(build_normal_mean(quantiles(20), gamma=0)) == np.inf


def test_gross_error_sensitivity_of_a_poisson_rate():
    with pm.Model():
        counts = np.repeat([0, 1, 2, 91], [23, 7, 3, 1])
        score = sp.DensityPowerScore(0.5)
        sp.Holder("y", pm.Poisson.dist(sp.Lomax("rate")), observed=counts, score=score)
        rate, actual = sp.estimate().params["rate"], sp.compute_gross_error_sensitivity()
    # The influence function of Basu et al. (1998), section 3.
    k = np.arange(60)
    mass, slopes = stats.poisson.pmf(k, rate), k / rate - 1
    expected = (slopes * mass**0.5 - slopes @ mass**1.5) / (slopes**2 @ mass**1.5)
    assert actual == pytest.approx(abs(expected).max(), rel=1e-3)
