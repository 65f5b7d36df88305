"""Solutions of S(q) = 0 against closed forms and an ODE solver, and the errors."""

import math

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import pymc_scoreprior as sp
from pymc_scoreprior.graph.tensors import INTERPRET

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:pytensor")


def evaluate_tensors(*tensors):
    return pytensor.function([], list(tensors), mode=INTERPRET)()


def compute_half_square(v):
    return v**2 / 2


def assert_matches(dist, x, reference, slope):
    """Density, both tails, quantiles and the gradient agree to 1e-8."""
    p = np.array([1e-200, 1e-12, 1e-3, 0.2, 0.5, 0.9, 0.999])
    at = pt.constant(x)
    logp = pm.logp(dist, at)
    actual = evaluate_tensors(
        logp, pm.logcdf(dist, at), pm.logccdf(dist, at), pm.icdf(dist, p), pt.grad(logp.sum(), at)
    )
    np.testing.assert_allclose(actual[0], reference.logpdf(x), rtol=0, atol=1e-8)
    np.testing.assert_allclose(np.exp(actual[1]), reference.cdf(x), rtol=1e-8)
    np.testing.assert_allclose(actual[2], reference.logsf(x), rtol=1e-8)
    np.testing.assert_allclose(reference.cdf(actual[3]), p, rtol=1e-8)
    np.testing.assert_allclose(actual[4], -slope, rtol=1e-8)


@settings(max_examples=8)
@given(st.floats(1.05, 12), st.floats(-3, 3))
def test_negative_powers_give_lomax(k, log_scale):
    scale = 10**log_scale
    dist = sp.ScorePrior.dist(lambda v: abs(v) ** -k, slope=k / scale)
    x = scale * np.append(np.geomspace(1e-6, 1e6, 200), [1e-100, 1e20])
    assert_matches(dist, x, stats.lomax(k - 1, scale=scale), k / (scale + x))


def test_the_papers_prior_holds_beyond_the_table():
    x = np.geomspace(1e-200, 1e200, 801)
    dist = sp.ScorePrior.dist(lambda v: v**-2, slope=2)
    assert_matches(dist, x, stats.lomax(1), 2 / (1 + x))


@pytest.mark.parametrize(("power", "upper"), [(2, 1), (2, 300), (1.5, 0.01), (6, 2)])
def test_positive_powers_have_bounded_support(power, upper):
    solution = sp.solve_score(lambda v: abs(v) ** power, slope=power / upper)
    assert solution.bounded
    assert solution.upper == pytest.approx(upper, rel=1e-12)
    x = upper * np.append(np.geomspace(1e-12, 0.5, 100), 1 - np.geomspace(1e-5, 0.5, 100))
    reference = stats.beta(1, power + 1, scale=upper)
    assert_matches(sp.ScorePrior.dist(solution), x, reference, power / (upper - x))


def test_constant_slope_gives_an_exponential():
    solution = sp.solve_score(lambda v: v**2 + 4, slope=2)
    assert not solution.bounded
    x = np.geomspace(1e-9, 200, 200)
    assert_matches(sp.ScorePrior.dist(solution), x, stats.expon(scale=0.5), 2)


def test_smooth_mode_gives_a_raised_cosine():
    solution = sp.solve_score(lambda v: v**2 - 1, slope=0)
    dist = sp.ScorePrior.dist(solution, support="real")
    x = np.linspace(-3.1, 3.1, 101)
    logp, logcdf = evaluate_tensors(pm.logp(dist, x), pm.logcdf(dist, x))
    assert solution.upper == pytest.approx(np.pi, rel=1e-10)
    np.testing.assert_allclose(logp, stats.cosine.logpdf(x), rtol=0, atol=1e-8)
    np.testing.assert_allclose(logcdf, stats.cosine.logcdf(x), rtol=1e-8)


@pytest.mark.parametrize(
    ("weight", "slope", "height"),
    [(1, 0, None), (0.3, 2, None), (1, 0, math.exp(-0.01)), (1, 1.67, math.exp(-1.31))],
)
def test_log_plus_hyvarinen_against_an_ode_solver(weight, slope, height):
    solution = sp.solve_score(compute_half_square, log_weight=weight, slope=slope, height=height)

    # For r = sqrt(q), the equation is r'' = w r log(r), which is regular at the compute_edge_event.
    def compute_derivatives(x, state):
        r, change, _ = state
        return change, weight * r * math.log(abs(r)), r**2

    def compute_edge_event(x, state):
        return state[0]

    compute_edge_event.terminal = True
    root = math.sqrt(height or solution.height)
    start = root, -slope * root / 2, 0
    path = integrate.solve_ivp(
        compute_derivatives,
        (0, 50),
        start,
        "DOP853",
        None,
        True,
        compute_edge_event,
        rtol=1e-13,
        atol=1e-15,
    )
    upper, mass = path.t[-1], path.y[2, -1]
    assert solution.upper == pytest.approx(upper, rel=1e-8)
    if height is None:
        assert mass == pytest.approx(1, rel=1e-8)

    x = np.linspace(0.001, 0.99, 100) * upper
    r, _, cumulative = path.sol(x)
    dist = sp.ScorePrior.dist(solution)
    logp, logcdf, score = evaluate_tensors(
        pm.logp(dist, x),
        pm.logcdf(dist, x),
        sp.local_score(dist, x[:90], compute_half_square, weight),
    )
    np.testing.assert_allclose(np.exp(logp), r**2 / mass, rtol=1e-8)
    np.testing.assert_allclose(np.exp(logcdf), cumulative / mass, rtol=1e-8)
    np.testing.assert_allclose(score, weight * math.log(mass), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("convex", "weight", "slope", "bounded"),
    [
        (pt.cosh, 0, 2, False),
        (lambda v: v**-2, 1, 2, False),
        (lambda v: v**-2 + v**2, 0, 1, False),
        (lambda v: v**-2 + v**2, 0, 3, True),
        (lambda v: -pt.log(abs(v)), 0, 3, True),
    ],
)
def test_other_functions_are_normalised_and_their_score_vanishes(convex, weight, slope, bounded):
    solution = sp.solve_score(convex, log_weight=weight, slope=slope)
    assert solution.bounded == bounded
    dist = sp.ScorePrior.dist(solution)
    p = np.linspace(0, 0.95, 20)
    [x] = evaluate_tensors(pm.icdf(dist, p))
    at = pt.dvector()
    density = pytensor.function([at], pt.exp(pm.logp(dist, at)), mode=INTERPRET)
    masses = [integrate.fixed_quad(density, *x[i : i + 2], n=30)[0] for i in range(19)]
    np.testing.assert_allclose(masses, 0.05, rtol=1e-8)

    # Second derivatives of the table, so the score is small beside its own terms.
    v = pt.grad(pm.logp(dist, at).sum(), at).eval({at: x[1:]}, mode=INTERPRET)
    score, term = evaluate_tensors(
        sp.local_score(dist, x[1:], convex, weight), convex(pt.constant(v))
    )
    assert (np.abs(score) < 1e-6 * (1 + np.abs(term))).all()


@pytest.mark.parametrize(
    ("convex", "options", "message"),
    [
        (lambda v: -(v**2), {}, "not convex near v = -1.*Choose"),
        (lambda v: v**2 - v**4 / 600, {}, "not convex near v = -10"),
        (abs, {}, "not strictly convex.*Add curvature"),
        (lambda v: v**1.5, {}, r"not finite.*abs\(v\)"),
        (lambda v: 1 / abs(v), {}, "cannot be normalised.*k > 1"),
        (lambda v: abs(v) ** -0.5, {}, "cannot be normalised"),
        (lambda v: v**2 + 1, {"slope": 0.5}, "cannot be normalised.*greater `slope`"),
        (compute_half_square, {"slope": 0}, "does not decrease"),
        (compute_half_square, {"slope": 0, "log_weight": 1, "height": 1}, "does not decrease"),
        (compute_half_square, {"slope": 0.1, "log_weight": 1, "height": 2}, "levels off"),
        (lambda v: v**4, {"slope": 0, "log_weight": 1}, "second derivative at zero"),
        (lambda v: v**-2, {"slope": 2, "log_weight": 1, "height": 0.1}, "turns vertical"),
        (lambda v: pt.log(pt.cosh(v)), {}, "turns vertical"),
        (lambda v: 1 / abs(v), {"log_weight": 1e-3, "slope": 1e-3}, "give a `height`"),
        (compute_half_square, {"log_weight": -1}, "`log_weight` must"),
        (compute_half_square, {"slope": -1}, "`slope` is"),
        (compute_half_square, {"slope": np.nan}, "`slope` is"),
        (compute_half_square, {"slope": 1e40}, "too extreme"),
        (compute_half_square, {"height": 0}, "`height` must"),
    ],
)
def test_errors_give_cause_and_remedy(convex, options, message):
    with pytest.raises(ValueError, match=message):
        sp.solve_score(convex, **options)


@pytest.mark.parametrize("convex", [2, math.cosh, lambda v: (v**2).sum()])
def test_convex_must_map_tensors(convex):
    with pytest.raises(TypeError, match="Write it with arithmetic"):
        sp.solve_score(convex)
