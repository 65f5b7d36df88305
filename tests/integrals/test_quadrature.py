"""The numerical integrals: extreme parameters, batches, point masses and unsupported families."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.logprob.utils import ParameterValueError, local_check_parameter_to_ninf_switch
from pytensor.graph.rewriting.basic import out2in
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from scipy import special, stats

from pymc_scoreprior.graph.parents import is_random
from pymc_scoreprior.graph.parsing import parse_distribution
from pymc_scoreprior.integrals.dispatch import (
    build_log_density,
    build_log_power_integral,
    power_integral,
)
from pymc_scoreprior.integrals.protocol import Integrand
from pymc_scoreprior.integrals.quadrature.integration import integrate_density
from tests.integrals.cases_numeric import (
    build_laplace_logp,
    draw_shifted_gamma,
    integrate_gamma,
    integrate_mixture,
    integrate_power,
    integrate_scipy,
)
from tests.integrals.evaluation import compile_interpreted, evaluate_graph

GAMMA = 0.5


def integrate_by_quadrature(dist, gamma):
    """Apply the general rule, even to a family that has a closed form."""
    return integrate_density(Integrand(parse_distribution(dist), gamma))


def integrate_beta(gamma, a, b):
    powers = (np.array([a, b]) - 1) * (1 + gamma) + 1
    return special.betaln(*powers) - (1 + gamma) * special.betaln(a, b)


def integrate_log_normal(gamma, mu, sigma):
    log = -gamma * (mu + np.log(sigma * np.sqrt(2 * np.pi))) - np.log1p(gamma) / 2
    return log + (gamma * sigma) ** 2 / (2 + 2 * gamma)


# The families that can appear inside a mixture, each at parameters that strain its profile.
FAMILIES = {
    "Beta": (pm.Beta.dist, integrate_beta, [(0.5, 0.4), (2, 3), (1e4, 3), (0.7, 1e3)]),
    "Gamma": (
        lambda a, scale: pm.Gamma.dist(a, 1 / scale),
        integrate_gamma,
        [(0.3, 1), (0.334, 1), (1, 1e-9), (1e6, 1e9)],
    ),
    "LogNormal": (pm.LogNormal.dist, integrate_log_normal, [(0, 1), (20, 1e-4), (-5, 4)]),
    "StudentT": (
        lambda nu: pm.StudentT.dist(nu, mu=0, sigma=1),
        integrate_scipy(stats.t),
        [(0.3,), (1,), (1e4,)],
    ),
    "Weibull": (
        pm.Weibull.dist,
        integrate_scipy(lambda k, s: stats.weibull_min(k, scale=s)),
        [(0.4, 1), (50, 1e3)],
    ),
    "InverseGamma": (
        pm.InverseGamma.dist,
        integrate_scipy(lambda a, b: stats.invgamma(a, scale=b)),
        [(0.3, 1), (500, 2)],
    ),
    "Wald": (
        lambda mu, lam: pm.Wald.dist(mu=mu, lam=lam),
        integrate_scipy(lambda mu, lam: stats.invgauss(mu / lam, scale=lam)),
        [(1, 0.01), (1, 300)],
    ),
    "Pareto": (
        pm.Pareto.dist,
        integrate_scipy(lambda a, m: stats.pareto(a, scale=m)),
        [(0.3, 2), (200, 1)],
    ),
    "Gumbel": (pm.Gumbel.dist, integrate_scipy(stats.gumbel_r), [(3, 0.1)]),
    "Moyal": (pm.Moyal.dist, integrate_scipy(stats.moyal), [(3, 0.1)]),
    "Cauchy": (pm.Cauchy.dist, integrate_scipy(stats.cauchy), [(3, 0.1)]),
    "HalfCauchy": (pm.HalfCauchy.dist, integrate_scipy(lambda s: stats.halfcauchy(0, s)), [(7,)]),
    "HalfNormal": (pm.HalfNormal.dist, integrate_scipy(lambda s: stats.halfnorm(0, s)), [(7,)]),
    "HalfStudentT": (
        pm.HalfStudentT.dist,
        lambda gamma, nu, s: integrate_scipy(stats.t)(gamma, nu, 0, s) + gamma * np.log(2),
        [(3, 7)],
    ),
    "Exponential": (
        pm.Exponential.dist,
        integrate_scipy(lambda lam: stats.expon(0, 1 / lam)),
        [(1e5,)],
    ),
    "AsymmetricLaplace": (
        lambda kappa, b: pm.AsymmetricLaplace.dist(kappa=kappa, mu=1, b=b),
        integrate_scipy(lambda kappa, b: stats.laplace_asymmetric(kappa, 1, 1 / b)),
        [(0.05, 3), (9, 1)],
    ),
    "Kumaraswamy": (
        pm.Kumaraswamy.dist,
        lambda g, a, b: (
            g * np.log(a)
            + (1 + g) * np.log(b)
            + special.betaln(1 + g * (1 - 1 / a), 1 + (b - 1) * (1 + g))
        ),
        [(0.5, 0.7), (40, 2), (2, 1e3)],
    ),
    "Triangular": (
        lambda c: pm.Triangular.dist(lower=0, c=c, upper=4),
        lambda g, c: np.log(2 / (2 + g)) - g * np.log(2),
        [(1,), (3.99,)],
    ),
    "VonMises": (
        pm.VonMises.dist,
        lambda g, mu, k: (
            np.log(special.i0e((1 + g) * k))
            - (1 + g) * np.log(special.i0e(k))
            - g * np.log(2 * np.pi)
        ),
        [(0.5, 0.1), (3.1, 400), (9, 5)],
    ),
    "TruncatedNormal": (
        lambda lower, upper: pm.TruncatedNormal.dist(0, 1, lower=lower, upper=upper),
        integrate_scipy(stats.truncnorm),
        [(-1, 2), (7, 30), (0, 30)],
    ),
}


# SciPy's `invgauss.ppf`, in the reference for Wald, warns at extreme probabilities.
@pytest.mark.filterwarnings("ignore:Error in function boost:RuntimeWarning")
@pytest.mark.parametrize("name", FAMILIES)
def test_nodes_follow_the_parameters(name):
    family, expected, points = FAMILIES[name]
    params = [pt.dscalar() for _ in points[0]]
    result = integrate_by_quadrature(family(*params), GAMMA)
    # The gradient of one family of each kind of support is enough, and far cheaper to build.
    slopes = pt.grad(result, params) if name in ("Beta", "Gamma", "Gumbel", "Pareto") else []
    function = compile_interpreted(params, [result, *slopes])
    for point in points:
        actual, *gradient = function(*point)
        assert actual == pytest.approx(expected(GAMMA, *point), abs=5e-7), point
        assert np.isfinite(gradient).all(), point


def test_small_gamma_gives_the_entropy():
    actual = (
        evaluate_graph(build_log_power_integral(pm.SkewNormal.dist(mu=1, sigma=3, alpha=4), 1e-7))
        / 1e-7
    )
    assert -actual == pytest.approx(stats.skewnorm(4, 1, 3).entropy(), rel=1e-6)


def test_divergence_depends_on_the_edge_being_in_the_support():
    base = pm.Gamma.dist(0.2, 1.0)
    mixed = pm.Mixture.dist([0.5, 0.5], [base, pm.Normal.dist()])
    assert evaluate_graph(build_log_power_integral(mixed, GAMMA)) == np.inf
    actual = evaluate_graph(
        build_log_power_integral(pm.Truncated.dist(base, lower=0.25), GAMMA), allow_random=True
    )
    assert actual == pytest.approx(
        integrate_mixture(GAMMA, [1], [stats.gamma(0.2)], lower=0.25), abs=5e-7
    )


@pytest.mark.parametrize("shape", [1.0, 0.8])
def test_gradient_with_a_mode_exactly_on_an_edge(shape):
    mu, a = pt.dscalars("mu", "a")
    dist = pm.Mixture.dist([0.5, 0.5], [pm.Normal.dist(mu, 1), pm.Gamma.dist(a, 1)])
    actual = compile_interpreted([mu, a], pt.grad(build_log_power_integral(dist, GAMMA), [mu, a]))(
        0, shape
    )

    def compute_expected(mu, a):
        return integrate_mixture(GAMMA, [0.5, 0.5], [stats.norm(mu), stats.gamma(a)])

    h = 1e-4
    slopes = [
        compute_expected(h, shape) - compute_expected(-h, shape),
        compute_expected(0, shape + h) - compute_expected(0, shape - h),
    ]
    np.testing.assert_allclose(actual, np.array(slopes) / (2 * h), rtol=1e-6)


def test_second_derivative_at_a_kink():
    mu = pt.dscalar()
    dist = pm.Mixture.dist([0.5, 0.5], [pm.Laplace.dist(mu, 1), pm.Normal.dist()])
    slope = pt.grad(build_log_power_integral(dist, GAMMA), mu)
    function = compile_interpreted([mu], [slope, pt.grad(slope, mu)])
    difference = (function(0.7001)[0] - function(0.6999)[0]) / 2e-4
    assert function(0.7)[1] == pytest.approx(difference, rel=1e-6)


@pytest.mark.parametrize(
    "dist",
    [
        lambda: pm.SkewNormal.dist(mu=np.arange(50.0), sigma=2, alpha=1),
        lambda: pm.NormalMixture.dist([0.5, 0.5], [0, 3], [1, 2], size=50),
        lambda: pm.Mixture.dist([0.5, 0.5], [pm.Normal.dist(), pm.Gamma.dist(2, 1)], size=50),
        lambda: pm.Truncated.dist(pm.Logistic.dist(0, 1), lower=1, size=50),
        lambda: pm.Censored.dist(pm.Normal.dist(), lower=0, upper=None, size=50),
        lambda: pm.LogitNormal.dist(0, 1, size=50),
        lambda: pm.CustomDist.dist(0, 2, logp=build_laplace_logp, size=50),
    ],
)
def test_shared_parameters_are_integrated_once(dist):
    assert evaluate_graph(build_log_power_integral(dist(), GAMMA, pt.constant(2.0))).size == 1


@pytest.mark.parametrize(
    "family",
    [
        lambda mu: pm.Censored.dist(pm.Normal.dist(mu), 0, None),
        lambda mu: pm.CustomDist.dist(mu, 2.0, 1.0, dist=draw_shifted_gamma),
        lambda mu: pm.Truncated.dist(pm.Logistic.dist(mu, 1), lower=1),
        lambda mu: mix_with_normal(pm.LogitNormal.dist(mu, 1)),
    ],
)
def test_random_parameters_are_neither_copied_nor_added_to(family):
    mu = pm.Normal.dist(size=2)
    dist, width = family(mu), pt.constant(2.0)
    integral = build_log_power_integral(dist, GAMMA, width)
    assert {v for v in ancestors([integral]) if is_random(v)} == {mu}
    assert mu in set(ancestors([build_log_density(dist, np.ones(2), width)]))


def test_a_batch_of_mixtures_of_unknown_length():
    w, mu = pt.dvector(), pt.dmatrix()
    function = compile_interpreted(
        [w, mu], build_log_power_integral(pm.NormalMixture.dist(w, mu, 0.5), GAMMA)
    )
    weights, means = [0.2, 0.8, 0.0], [[0, 1, 2], [5, -40, 5.5]]
    expected = [
        integrate_mixture(GAMMA, weights, [stats.norm(m, 0.5) for m in row]) for row in means
    ]
    np.testing.assert_allclose(function(weights, means), expected, atol=5e-7)


@pytest.mark.parametrize("gamma", [1e-6, 2.0])
def test_normal_mixtures_match_the_general_rule(gamma):
    rng = np.random.default_rng(0)
    w, mu = rng.dirichlet(np.full(3, 0.4), 20), rng.normal(0, 4, (20, 3))
    sigma = rng.lognormal(0, 2, (20, 3))
    stacked = pm.NormalMixture.dist(w, mu, sigma)
    listed = pm.Mixture.dist(w, list(map(pm.Normal.dist, mu.T, sigma.T, strict=True)))
    expected = evaluate_graph(integrate_by_quadrature(stacked, gamma))
    for dist in (stacked, listed):
        np.testing.assert_allclose(
            evaluate_graph(build_log_power_integral(dist, gamma)), expected, atol=5e-7 * gamma
        )


def test_second_derivative_of_a_normal_mixture():
    mu = pt.dscalar()
    dist = pm.NormalMixture.dist([0.25, 0.25, 0.5], pt.stack([mu, 0, 900]), [0.25, 1, 1])
    slope = pt.grad(build_log_power_integral(dist, GAMMA), mu)
    function = compile_interpreted([mu], [slope, pt.grad(slope, mu)])
    difference = (function(0.7001)[0] - function(0.6999)[0]) / 2e-4
    assert function(0.7)[1] == pytest.approx(difference, rel=1e-6)


def test_a_batch_of_bounds_and_components():
    lower = np.array([0.5, 2.0])
    truncated = pm.Truncated.dist(pm.Weibull.dist(2, 3), lower=lower)
    expected = [
        integrate_mixture(GAMMA, [1], [stats.weibull_min(2, scale=3)], lower=x) for x in lower
    ]
    np.testing.assert_allclose(
        evaluate_graph(build_log_power_integral(truncated, GAMMA)), expected, atol=5e-7
    )
    mixed = mix_with_normal(pm.CustomDist.dist(lower, 2.0, 1.0, dist=draw_shifted_gamma))
    expected = [
        integrate_mixture(GAMMA, [0.5, 0.5], [stats.gamma(2, x), stats.norm()]) for x in lower
    ]
    np.testing.assert_allclose(
        evaluate_graph(build_log_power_integral(mixed, GAMMA)), expected, atol=5e-7
    )


def test_a_batch_of_custom_distributions():
    b = np.array([[1e-4, 1.0, 3e5]])
    dist = pm.CustomDist.dist(np.array([[0.0], [27000.0]]), b, logp=build_laplace_logp)
    expected = np.broadcast_to((2 * b) ** -GAMMA / (1 + GAMMA), (2, 3))
    np.testing.assert_allclose(evaluate_graph(power_integral(dist, GAMMA)), expected, rtol=5e-7)


def integrate_censored_normal(mu, sigma, lower, upper, width):
    base = stats.norm(mu, sigma)
    breakpoints = np.clip(mu + sigma * np.array([-40, -3, 0, 3, 40]), lower, upper)
    atoms = (base.cdf(lower) ** (1 + GAMMA) + base.sf(upper) ** (1 + GAMMA)) / width**GAMMA
    return np.log(np.exp(integrate_power(base.pdf, GAMMA, breakpoints)) + atoms)


def test_censored_matches_scipy():
    params = pt.dscalars(5)
    mu, sigma, lower, upper, width = params
    dist = pm.Censored.dist(pm.Normal.dist(mu, sigma), lower, upper)
    result = build_log_power_integral(dist, GAMMA, width)
    function = compile_interpreted(params, [result, *pt.grad(result, params)])
    for point in [(0.5, 2, 0, 3, 0.7), (-9, 1, 0, np.inf, 2), (50, 1, 0, 50, 1)]:
        actual, *gradient = function(*point)
        assert actual == pytest.approx(integrate_censored_normal(*point), abs=5e-7)
        steps = 1e-4 * np.eye(5)
        rises = [
            integrate_censored_normal(*(point + h)) - integrate_censored_normal(*(point - h))
            for h in steps
        ]
        np.testing.assert_allclose(gradient, np.array(rises) / 2e-4, rtol=1e-6, atol=1e-9)


def test_hurdle_matches_the_closed_form():
    dist = pm.HurdleGamma.dist(0.75, alpha=3, beta=0.5)
    expected = 0.25**1.5 / 2**GAMMA + 0.75**1.5 * np.exp(integrate_gamma(GAMMA, 3, 2))
    actual = evaluate_graph(build_log_power_integral(dist, GAMMA, pt.constant(2.0)))
    assert actual == pytest.approx(np.log(expected), abs=5e-7)


@pytest.mark.parametrize(
    "family",
    [
        lambda unit: pm.Censored.dist(pm.Normal.dist(unit, 2 * unit), 0, 3 * unit),
        lambda unit: pm.HurdleLogNormal.dist(0.75, mu=pt.log(unit), sigma=1),
    ],
)
def test_point_masses_change_with_the_unit_as_a_density_does(family):
    unit = pt.dscalar()
    dist, data = family(unit), unit * np.array([0.0, 1.0, 3.0])
    log_q = build_log_density(dist, data, unit) + pt.log(unit)
    log_integral = build_log_power_integral(dist, GAMMA, unit) + GAMMA * pt.log(unit)
    function = compile_interpreted([unit], pt.concatenate([log_q, log_integral[None]]))
    np.testing.assert_allclose(function(1e4), function(1), atol=1e-9)
    for call in (lambda: build_log_density(dist, data), lambda: power_integral(dist, GAMMA)):
        with pytest.raises(NotImplementedError, match="depends on the unit"):
            call()


def draw_clipped(mu, size):
    return pt.clip(pm.Normal.dist(mu, size=size), 0, 1)


def mix_with_normal(component):
    return pm.Mixture.dist([0.5, 0.5], [component, pm.Normal.dist()])


@pytest.mark.parametrize(
    ("dist", "reason"),
    [
        (pm.Flat.dist, "improper"),
        (lambda: pm.GaussianRandomWalk.dist(init_dist=pm.Normal.dist(), steps=3), "time series"),
        (lambda: mix_with_normal(pm.DiracDelta.dist(0.0)), "point masses"),
        (lambda: mix_with_normal(pm.Censored.dist(pm.Normal.dist(), 0, 1)), "point masses"),
        (lambda: pm.CustomDist.dist(0.0, dist=draw_clipped), "point masses"),
        (lambda: pm.CustomDist.dist(0.0), "no logp"),
        (
            lambda: pm.CustomDist.dist(0, 1, logp=lambda *x: build_laplace_logp(*x).sum()),
            "one number",
        ),
    ],
)
def test_unsupported_families_raise_with_the_reason(dist, reason):
    with pytest.raises(NotImplementedError, match=f"{reason}.*register_power_integral"):
        build_log_power_integral(dist(), GAMMA, pt.constant(1.0))


def test_an_unnormalised_density_raises_or_is_rejected():
    dist = pm.CustomDist.dist(0.0, 1.0, logp=lambda *x: build_laplace_logp(*x) + 1e-4)
    result = build_log_power_integral(dist, GAMMA)
    with pytest.raises(ParameterValueError, match="not normalised"):
        evaluate_graph(result)
    sampler = out2in(local_check_parameter_to_ninf_switch)
    assert evaluate_graph(rewrite_graph(result, include=(), custom_rewrite=sampler)) == np.inf


def test_power_integral_validates_and_broadcasts():
    dist = pm.Normal.dist(np.zeros(3), 2)
    np.testing.assert_array_equal(evaluate_graph(power_integral(dist, 0)), np.ones(3))
    assert evaluate_graph(power_integral(dist, 1)) == pytest.approx([1 / np.sqrt(16 * np.pi)] * 3)
    for gamma in (-1, np.nan, np.inf):
        with pytest.raises(ValueError, match="gamma"):
            power_integral(dist, gamma)
    with pytest.raises(TypeError, match="gamma"):
        power_integral(dist, "1")
    with pytest.raises(TypeError, match="dist"):
        power_integral(2 * dist, 1)
