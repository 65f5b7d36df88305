"""ScorePrior behaves as a PyMC distribution."""

import logging
import pickle
from functools import partial

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.distributions.distribution import support_point
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.utils import ParameterValueError
from pymc.model.fgraph import clone_model
from scipy import integrate, stats

import pymc_scoreprior as sp
from pymc_scoreprior.graph.tensors import INTERPRET
from tests.priors.support import (
    UNCOMPILED,
    assert_follows,
    compute_symmetric_cdf,
    compute_symmetric_logpdf,
    draw_values,
    evaluate_logp,
    evaluate_tensor,
    evaluate_with_checks,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:pytensor")

HEAVY_TAILED = sp.solve_score(lambda v: v**-2, slope=2)  # Lomax()
BOUNDED = sp.solve_score(lambda v: v**2, slope=2)  # Beta(1, 3)


@pytest.mark.parametrize("mode", [None, "JAX"], ids=["default", "jax"])
# PyTensor's JAX linker warns whenever a graph has a shared random generator.
@pytest.mark.filterwarnings("ignore:The RandomType SharedVariables:UserWarning")
def test_every_backend(mode):
    x, scale = pt.dvector(), pt.dscalar()
    real = sp.ScorePrior.dist(HEAVY_TAILED, support="real", mu=1, scale=scale)
    logp = pm.logp(real, x)
    scalar = pm.logp(sp.ScorePrior.dist(BOUNDED, scale=3), scale)
    draws = sp.ScorePrior.dist(BOUNDED, scale=scale, size=5000)
    outputs = [logp, *pt.grad(logp.sum(), [x, scale]), scalar, draws]
    at = np.array([-1e40, -3, 0.5, 2, 1e3])
    actual = pm.pytensorf.compile([x, scale], outputs, mode=mode, random_seed=1)(at, 2.0)
    extent = 2 + np.abs(at - 1)
    np.testing.assert_allclose(actual[0], compute_symmetric_logpdf(at, 1, 2), rtol=1e-8)
    np.testing.assert_allclose(actual[1], -2 * np.sign(at - 1) / extent, rtol=1e-8)
    np.testing.assert_allclose(actual[2], np.sum(1 / 2 - 2 / extent), rtol=1e-8)
    np.testing.assert_allclose(actual[3], stats.beta.logpdf(2, 1, 3, scale=3), rtol=1e-8)
    assert_follows(actual[4], stats.beta(1, 3, scale=2).cdf)


def test_real_line():
    dist = sp.ScorePrior.dist(HEAVY_TAILED, support="real", mu=1, scale=2)
    x = np.array([-50, -1, 1, 1.5, 70])
    p = compute_symmetric_cdf(x, 1, 2)
    actual = evaluate_tensor([pm.logcdf(dist, x), pm.logccdf(dist, x), pm.icdf(dist, p)])
    np.testing.assert_allclose(actual, [np.log(p), np.log1p(-p), x], rtol=1e-8)
    assert_follows(
        draw_values(change_dist_size(dist, 5000)), lambda x: compute_symmetric_cdf(x, 1, 2)
    )


@pytest.mark.parametrize("solution", [HEAVY_TAILED, BOUNDED], ids=["heavy", "bounded"])
def test_ends_of_the_support(solution):
    dist = sp.ScorePrior.dist(solution)
    x = np.array([-np.inf, -1, solution.upper, np.inf])
    logp, logcdf, logccdf, ends = evaluate_tensor(
        [pm.logp(dist, x), pm.logcdf(dist, x), pm.logccdf(dist, x), pm.icdf(dist, [0, 1, 2.0])]
    )
    np.testing.assert_array_equal(logp, -np.inf)
    np.testing.assert_array_equal(logcdf, [-np.inf, -np.inf, 0, 0])
    np.testing.assert_array_equal(logccdf, [0, 0, -np.inf, -np.inf])
    np.testing.assert_array_equal(ends, [0, solution.upper, np.nan])


@pytest.mark.parametrize(
    ("kwargs", "shape"),
    [({}, ()), ({"size": 1}, (1,)), ({"scale": [1, 2, 3], "shape": (2, 3)}, (2, 3))],
)
def test_shapes(kwargs, shape):
    rv = sp.ScorePrior.dist(HEAVY_TAILED, **kwargs)
    draws = draw_values(rv)
    assert rv.type.shape == draws.shape == evaluate_logp(rv, 1).shape == shape
    assert np.unique(draws).size == draws.size
    median = np.broadcast_to(kwargs.get("scale", 1), shape)
    np.testing.assert_allclose(evaluate_tensor(support_point(rv)), median, rtol=1e-8)


@pytest.mark.parametrize("support", ["positive", "real"])
@pytest.mark.parametrize("solution", [HEAVY_TAILED, BOUNDED], ids=["heavy", "bounded"])
def test_default_transform_keeps_the_mass(solution, support):
    extent = 30 if solution.bounded else 60
    z = np.linspace(-extent, extent, 12_001)
    with pm.Model() as model:
        sp.ScorePrior("x", solution, support=support, scale=3, shape=z.size)
    [value], [logp] = model.value_vars, model.logp(sum=False)
    logp, gradient = pytensor.function([value], [logp, pt.grad(logp.sum(), value)], UNCOMPILED)(z)
    assert integrate.simpson(np.exp(logp), x=z) == pytest.approx(1, rel=1e-8)
    assert np.isfinite(logp).all()
    assert np.isfinite(gradient).all()


def test_bounded_support_is_reported(caplog):
    with caplog.at_level(logging.INFO, "pymc"), pm.Model():
        sp.ScorePrior("open", lambda v: v**-2)
        sp.ScorePrior("closed", lambda v: v**2, slope=0.5)
    assert caplog.messages == ["The support of closed is bounded: closed < 4 * scale."]


def test_two_solutions_are_distinct_in_a_copied_model():
    with pm.Model(coords={"group": range(2)}) as model:
        scale = sp.ScorePrior("scale", HEAVY_TAILED, default_transform=None)
        sp.ScorePrior("a", HEAVY_TAILED, scale=scale, dims="group", default_transform=None)
        sp.ScorePrior("b", BOUNDED, scale=scale, dims="group", default_transform=None)
    x = np.array([0.5, 1.5])
    expected = np.sum(stats.lomax.logpdf(x, 1, scale=2) + stats.beta.logpdf(x, 1, 3, scale=2))
    logp = clone_model(model).compile_logp(mode=UNCOMPILED)({"scale": 2.0, "a": x, "b": x})
    assert logp == pytest.approx(expected + np.log(1 / 9), rel=1e-8)
    assert "ScorePrior" in model.str_repr()


def test_pickles_without_the_function():
    rv = pickle.loads(pickle.dumps(sp.ScorePrior.dist(lambda v: v**2, size=2000)))
    assert_follows(draw_values(rv), stats.beta(1, 3, scale=2).cdf)


@pytest.mark.parametrize("support", ["positive", "real"])
def test_truncated(support):
    rv = pm.Truncated.dist(sp.ScorePrior.dist(HEAVY_TAILED, support=support, scale=2), lower=1e20)
    reference = stats.pareto(1, scale=1e20)
    assert_follows(draw_values(change_dist_size(rv, 2000)), reference.cdf)
    assert evaluate_logp(rv, 3e20) == pytest.approx(reference.logpdf(3e20), rel=1e-8)


def test_mixture():
    parts = [sp.ScorePrior.dist(HEAVY_TAILED), sp.ScorePrior.dist(BOUNDED)]
    logp = evaluate_logp(pm.Mixture.dist([0.5, 0.5], parts), 0.25)
    assert np.exp(logp) == pytest.approx((0.64 + 1.6875) / 2, rel=1e-8)


def test_inside_holder():
    results = []
    for family in (
        partial(sp.ScorePrior.dist, HEAVY_TAILED, support="real"),
        sp.SymmetricLomax.dist,
    ):
        with pm.Model() as model:
            mu, scale = pm.Flat("mu"), pm.HalfFlat("scale")
            sp.Holder("y", family(mu=mu, scale=scale), observed=np.linspace(-2, 5, 9))
        results.append(pytensor.function(model.value_vars, model.logp(), INTERPRET)(1.2, 0.3))
    np.testing.assert_allclose(*results, rtol=1e-6)


def test_power_integral_of_a_bounded_prior():
    dist = sp.ScorePrior.dist(BOUNDED, support="real", mu=1, scale=2)
    assert sp.power_integral(dist, 0.5).eval(mode=INTERPRET) == pytest.approx(3**1.5 / 8, rel=1e-6)


@pytest.mark.parametrize(
    ("kwargs", "error", "message"),
    [
        ({"support": "half"}, ValueError, '"positive" or "real"'),
        ({"mu": 1}, ValueError, "no `mu`"),
        ({"slope": 1}, TypeError, "already solved"),
        ({"slope": pt.dscalar()}, TypeError, "one number"),
        ({"log_weight": [1, 2]}, TypeError, "one number"),
    ],
)
def test_arguments_are_checked(kwargs, error, message):
    with pytest.raises(error, match=message):
        sp.ScorePrior.dist(HEAVY_TAILED, **kwargs)


def test_scale_is_checked():
    with pytest.raises(ParameterValueError, match="scale > 0"):
        evaluate_with_checks(pm.logp(sp.ScorePrior.dist(HEAVY_TAILED, scale=-1), 1.0))
