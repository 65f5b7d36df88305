"""Values and gradients against arbitrary-precision arithmetic, on each backend."""

import itertools

import mpmath as mp
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pymc_scoreprior.priors import Lomax, SymmetricLomax
from tests.priors.support import UNCOMPILED, evaluate_tensor

FUNCTIONS = (pm.logp, pm.logcdf, pm.logccdf)
DISTANCES = (1e-200, 1e-20, 1e-8, 0.3, 7.0, 1e8, 1e20, 1e200)
PROBABILITIES = (1e-100, 1e-20, 1e-8, 0.25, 0.5 - 1e-13, 0.5 + 1e-13, 0.9, 1 - 1e-15)
PARAMETERS = ((1.0, 1.0), (1e-6, 0.5), (1e6, 30.0))
BACKENDS = pytest.mark.parametrize("mode", [None, "JAX"], ids=["default", "jax"])
FAMILIES = pytest.mark.parametrize("family", [Lomax, SymmetricLomax])


@pytest.fixture(autouse=True)
def set_precision():
    with mp.workdps(400):
        yield


def compute_exact_logs(family, x, scale, alpha):
    """The log density, log CDF and log survival function, from their textbook forms."""
    x, scale, alpha = map(mp.mpf, (x, scale, alpha))
    tail = (1 + abs(x) / scale) ** -alpha / (1 if family is Lomax else 2)
    density = alpha * tail / (scale + abs(x))
    below, above = (tail, 1 - tail) if x < 0 else (1 - tail, tail)
    return mp.log(density), mp.log(below), mp.log(above)


def compute_exact_quantile(family, p, scale, alpha):
    p, scale, alpha = map(mp.mpf, (p, scale, alpha))
    if family is Lomax:
        return scale * ((1 - p) ** (-1 / alpha) - 1)
    return mp.sign(p - 0.5) * scale * ((2 * min(p, 1 - p)) ** (-1 / alpha) - 1)


def build_grid(values):
    return np.array([(value, *params) for value in values for params in PARAMETERS])


def build_points(family):
    signs = (1,) if family is Lomax else (1, -1)
    return build_grid(sign * distance for sign, distance in itertools.product(signs, DISTANCES))


@BACKENDS
@FAMILIES
def test_far_tails(family, mode):
    inputs = x, scale, alpha = pt.dvectors(3)
    rv = family.dist(scale=scale, alpha=alpha)
    outputs = [function(rv, x) for function in FUNCTIONS]
    actual = pm.pytensorf.compile(inputs, outputs, mode=mode)(*build_points(family).T)
    expected = np.array(
        [compute_exact_logs(family, *row) for row in build_points(family)], dtype=float
    )
    np.testing.assert_allclose(np.transpose(actual), expected, rtol=1e-10, atol=1e-300)


@BACKENDS
@FAMILIES
def test_far_quantiles(family, mode):
    inputs = p, scale, alpha = pt.dvectors(3)
    quantile = pm.icdf(family.dist(scale=scale, alpha=alpha), p)
    rows = build_grid(PROBABILITIES)
    actual = pm.pytensorf.compile(inputs, quantile, mode=mode)(*rows.T)
    expected = [float(compute_exact_quantile(family, *row)) for row in rows]
    np.testing.assert_allclose(actual, expected, rtol=1e-10)


@FAMILIES
def test_gradients(family):
    inputs = x, scale, alpha = pt.dvectors(3)
    rv = family.dist(scale=scale, alpha=alpha)
    gradients = [g for function in FUNCTIONS for g in pt.grad(function(rv, x).sum(), inputs)]
    rows = build_points(family)
    actual = np.reshape(pm.pytensorf.compile(inputs, gradients)(*rows.T), (3, 3, -1))
    assert np.isfinite(actual).all()

    for index, row in enumerate(rows):
        if not 1e-20 <= abs(row[0]) <= 1e8:
            continue
        for wrt in range(3):
            moved = [mp.mpf(value) for value in row]
            step = moved[wrt] * mp.mpf("1e-40")
            moved[wrt] += step
            changes = zip(
                compute_exact_logs(family, *moved), compute_exact_logs(family, *row), strict=True
            )
            expected = [float((after - before) / step) for after, before in changes]
            np.testing.assert_allclose(actual[:, wrt, index], expected, rtol=1e-8)


@pytest.mark.parametrize(("function", "slope"), [(pm.logcdf, 1.5), (pm.logccdf, -1.5)])
def test_cdf_keeps_its_slope_at_the_centre(function, slope):
    x = pt.dscalar()
    gradient = pt.grad(function(SymmetricLomax.dist(1, 2, 3), x), x)
    assert gradient.eval({x: 1.0}, mode=UNCOMPILED) == pytest.approx(slope)


@pytest.mark.parametrize(
    ("function", "rv", "value", "expected"),
    [
        (pm.logp, Lomax.dist(2), [0, 2, 6], [-0.6931, -2.0794, -3.4657]),
        (pm.icdf, Lomax.dist(2), [0.25, 0.5, 0.75], [2 / 3, 2, 6]),
        (pm.logcdf, Lomax.dist(), 1e-20, -46.0517),
        (pm.logcdf, SymmetricLomax.dist(), -1e16, -37.5345),
        (pm.logp, Lomax.dist(), [-5, np.inf], [-np.inf, -np.inf]),
        (pm.logcdf, Lomax.dist(), [-np.inf, -5, 0, np.inf], [-np.inf, -np.inf, -np.inf, 0]),
        (pm.logccdf, Lomax.dist(), [-np.inf, -5, 0, np.inf], [0, 0, 0, -np.inf]),
        (pm.icdf, Lomax.dist(), [-0.1, 0, 1, 1.1], [np.nan, 0, np.inf, np.nan]),
        (pm.logp, SymmetricLomax.dist(), [-np.inf, np.inf], [-np.inf, -np.inf]),
        (pm.logcdf, SymmetricLomax.dist(), [-np.inf, np.inf], [-np.inf, 0]),
        (pm.logccdf, SymmetricLomax.dist(), [-np.inf, np.inf], [0, -np.inf]),
        (pm.icdf, SymmetricLomax.dist(3), [0, 0.5, 1, 2], [-np.inf, 3, np.inf, np.nan]),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_known_values(function, rv, value, expected):
    np.testing.assert_allclose(evaluate_tensor(function(rv, value)), expected, atol=5e-5)


@FAMILIES
def test_float32_representable_parameters_keep_float64_accuracy(family):
    actual = evaluate_tensor(pm.logp(family.dist(scale=0.75, alpha=3), 2.0))
    assert actual == pytest.approx(float(compute_exact_logs(family, 2, 0.75, 3)[0]), rel=1e-14)


@FAMILIES
def test_cdf_quantile_and_survival_agree(family):
    inputs = p, scale, alpha = pt.dscalars(3)
    rv = family.dist(scale=scale, alpha=alpha)
    x = pm.icdf(rv, p)
    masses = pytensor.function(inputs, [pm.logcdf(rv, x), pm.logccdf(rv, x)], mode=UNCOMPILED)

    @settings(derandomize=True, deadline=None, database=None, max_examples=50)
    @given(st.floats(1e-12, 1 - 1e-12), st.floats(1e-8, 1e8), st.floats(0.1, 100))
    def check_example(p, scale, alpha):
        np.testing.assert_allclose(np.exp(masses(p, scale, alpha)), [p, 1 - p], rtol=1e-10)

    check_example()


@pytest.mark.parametrize("scale", [0.5, 1, 2])
def test_only_the_unit_scale_is_its_own_reciprocal(scale):
    x = np.logspace(-6, 6, 7)
    reciprocal = evaluate_tensor(pm.logp(1 / Lomax.dist(scale), x))
    np.testing.assert_allclose(
        reciprocal, evaluate_tensor(pm.logp(Lomax.dist(1 / scale), x)), atol=1e-12
    )
    assert np.allclose(reciprocal, evaluate_tensor(pm.logp(Lomax.dist(scale), x))) == (scale == 1)
