"""The default gamma under many latent effects and under an unbounded density."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytest
from scipy import optimize, stats

import pymc_scoreprior as sp
from pymc_scoreprior.likelihood.discovery import find_likelihoods
from tests.support import load, regression

WRAPPERS = pytest.mark.parametrize("wrapper", ["Holder", "holder_potential", "robustify"])


def wrap_likelihood(wrapper, family, parameters, values, **options):
    """Add the likelihood to the model in context, and return the robust model."""
    model = pm.modelcontext(None)
    if wrapper == "robustify":
        family("y", *parameters, observed=values)
        return sp.robustify(model, **options)
    getattr(sp, wrapper)("y", family.dist(*parameters), observed=values, **options)
    return model


def build_grouped_likelihood(wrapper, group_count, group_size, **options):
    groups = np.repeat(np.arange(group_count), group_size)
    values = np.random.default_rng(0).normal(size=groups.size)
    with pm.Model(coords={"group": range(group_count)}):
        effects = pm.HalfFlat("tau") * pm.Flat("offset", dims="group")
        parameters = effects[groups], pm.HalfNormal("sigma")
        return find_likelihoods(wrap_likelihood(wrapper, pm.Normal, parameters, values, **options))[
            0
        ]


@np.errstate(invalid="ignore")
def fit_shape(model):
    """Return ``a`` at the maximum of the logp over ``a`` and ``b``, starting from 1 and 1."""
    logp = model.compile_logp(jacobian=False, mode="FAST_COMPILE")
    result = optimize.minimize(
        lambda x: -logp({"a_log__": np.array(x[0]), "b_log__": np.array(x[1])}),
        [0.0, 0.0],
        method="Nelder-Mead",
    )
    return np.exp(result.x[0])


@WRAPPERS
@pytest.mark.parametrize(
    ("group_count", "group_size", "expected"),
    [(300, 2, 0.15), (5000, 5, 0.15), (600, 1, 0.15), (20, 50, 0.5), (10, 1, 0.5)],
)
def test_gamma_falls_with_many_latent_effects(wrapper, group_count, group_size, expected):
    likelihood = build_grouped_likelihood(wrapper, group_count, group_size)
    assert likelihood.score.gamma == expected
    assert likelihood.has_many_latent_effects == (expected == 0.15)


def test_named_gamma_is_kept_with_many_latent_effects():
    likelihood = build_grouped_likelihood("Holder", 300, 2, gamma=0.5)
    assert likelihood.score.gamma == 0.5
    assert likelihood.has_many_latent_effects


def test_small_regression_keeps_gamma():
    assert find_likelihoods(regression(load("stackloss")))[0].score.gamma == 0.5


def test_effects_from_pymc_dims_are_counted_and_observed_parents_are_not():
    values = np.linspace(0, 1, 50)
    with pm.Model(coords={"row": range(50)}) as model:
        sp.Holder("a", pm.Normal.dist(pmd.Normal("effect", dims="row").values), observed=values)
        sp.Holder("b", pm.Normal.dist(pm.Normal("slope") * model["a"]), observed=values)
    assert [each.has_many_latent_effects for each in find_likelihoods(model)] == [True, False]


@pytest.mark.parametrize(
    ("wrapper", "family", "truth"),
    [
        ("Holder", pm.Gamma, stats.gamma(0.25)),
        ("holder_potential", pm.Gamma, stats.gamma(0.5)),
        ("robustify", pm.Weibull, stats.weibull_min(0.5)),
        ("Holder", pm.Beta, stats.beta(0.4, 0.4)),
    ],
)
def test_unbounded_density_gives_scipys_estimate(wrapper, family, truth):
    values = truth.rvs(500, random_state=0)
    with pm.Model():
        model = wrap_likelihood(wrapper, family, [pm.HalfFlat("a"), pm.HalfFlat("b")], values)
    fixed = {"floc": 0, "fscale": 1} if family is pm.Beta else {"floc": 0}
    expected = truth.dist.fit(values, **fixed)[0]
    # The standard error of each shape is 3.5% to 6%.
    assert fit_shape(model) == pytest.approx(expected, rel=0.035)


@pytest.mark.parametrize(
    ("shape", "values"),
    [
        (None, stats.gamma(3).rvs(500, random_state=0)),
        (2.0, stats.gamma(0.25).rvs(500, random_state=0)),
    ],
    ids=["bounded", "fixed shape"],
)
def test_bounded_density_keeps_gamma(shape, values):
    with pm.Model() as model:
        dist = pm.Gamma.dist(shape or pm.HalfFlat("a"), pm.HalfFlat("b"))
        sp.Holder("y", dist, observed=values)
    assert find_likelihoods(model)[0].score.gamma == 0.5


def test_outliers_near_zero_are_not_taken_for_a_pole():
    inliers = stats.gamma(3).rvs(400, random_state=0)
    with pm.Model() as model:
        dist = pm.Gamma.dist(pm.HalfFlat("a"), pm.HalfFlat("b"))
        sp.Holder("y", dist, observed=np.r_[inliers, np.geomspace(1e-9, 1e-3, 100)])
    # The slope between the 10% and 50% quantiles alone would give a gamma near 0.01.
    assert find_likelihoods(model)[0].score.gamma > 0.4


def test_unbounded_component_lowers_gamma():
    values = np.r_[stats.gamma(0.25).rvs(500, random_state=0), np.zeros(200)]
    with pm.Model() as model:
        sp.Holder("y", pm.HurdleGamma.dist(0.7, pm.HalfFlat("a"), 1), observed=values)
    # From 1/6 the terms of the score have infinite variance.
    assert find_likelihoods(model)[0].score.gamma < 1 / 6
