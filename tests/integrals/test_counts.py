"""Power sums of counts at extreme parameters, in batches, and in nested forms."""

import mpmath as mp
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.logprob.utils import ParameterValueError
from scipy import special, stats

from pymc_scoreprior.graph.tensors import INTERPRET
from pymc_scoreprior.integrals import build_log_power_integral
from pymc_scoreprior.integrals.counts import log_pmf
from tests.integrals import cases_counts as reference

# The backends are tested on the table of cases; here nothing needs compiling.
K = np.arange(-10, 20_000)


def evaluate_log_sum(dist, gamma):
    return build_log_power_integral(dist, gamma).eval(mode=INTERPRET)


def compile_value_and_gradient(create_dist, count, gamma):
    params = [pt.dscalar() for _ in range(count)]
    value = build_log_power_integral(create_dist(*params), gamma)
    return pytensor.function(params, [value, *pt.grad(value, params)], mode=INTERPRET)


def create_negative_binomial(mu, alpha):
    return pm.NegativeBinomial.dist(mu=mu, alpha=alpha)


def assert_matches(function, compute_expected, point):
    """Compare with ``compute_expected`` and its central differences, in 50 digits."""
    with mp.workdps(50):
        x, step = [mp.mpf(p) for p in point], mp.mpf(10) ** -12
        expected = [compute_expected(*x)]
        for i in range(len(x)):
            up, down = (
                compute_expected(*x[:i], x[i] * (1 + h), *x[i + 1 :]) for h in (step, -step)
            )
            expected.append((up - down) / (2 * step * x[i]))
    np.testing.assert_allclose(function(*point), np.array(expected, dtype=float), rtol=1e-6)


def test_negative_binomial_against_hypergeometric_function():
    def compute_expected(mu, alpha):
        p = alpha / (mu + alpha)
        return 2 * alpha * mp.log(p) + mp.log(mp.hyp2f1(alpha, alpha, 1, (1 - p) ** 2))

    function = compile_value_and_gradient(create_negative_binomial, 2, 1.0)
    for mu in (0.01, 20.0, 1e4, 1e8):
        for alpha in (1e-3, 0.3, 1.1, 3.3, 40.1):
            assert_matches(function, compute_expected, (mu, alpha))


def test_poisson_against_bessel_function_beyond_the_table():
    function = compile_value_and_gradient(pm.Poisson.dist, 1, 1.0)
    for mu in (1e-25, 1e-12, 1e-6, 1e8, 1e12):
        assert_matches(function, lambda mu: mp.log(mp.besseli(0, 2 * mu)) - 2 * mu, (mu,))
    np.testing.assert_allclose(function(0.0), [0, -2])
    np.testing.assert_allclose(function(1e300), [-np.log(4e300 * np.pi) / 2, -0.5e-300])


@pytest.mark.parametrize("gamma", [0.1, 2.0])
def test_binomial_with_many_trials(gamma):
    n = 10**9
    function = compile_value_and_gradient(lambda p: pm.Binomial.dist(n, p), 1, gamma)
    for p in (1e-15, 3e-8, 0.1, 1 - 2.0**-24):
        k = reference.find_count_range(n * p, (n * p * (1 - p)) ** 0.5, high=n)
        q, k = reference.compute_binomial(n, p, k), np.append(k, k[-1] + 1)
        power = q ** (1 + reference.Extended(gamma))
        slope = (1 + gamma) * np.sum((power / power.sum() - q) * (k - k[q.argmax()])) / p / (1 - p)
        expected = np.array([np.log(power.sum()), slope], dtype=float)
        np.testing.assert_allclose(function(p), expected, rtol=1e-6)


def test_beta_binomial_with_many_trials_tends_to_beta():
    n, gamma = 10**10, 0.5

    def compute_expected(a, b):
        shapes = ((1 + gamma) * (x - 1) + 1 for x in (a, b))
        return mp.log(mp.beta(*shapes) / mp.beta(a, b) ** (1 + gamma) / mp.mpf(n) ** gamma)

    function = compile_value_and_gradient(lambda a, b: pm.BetaBinomial.dist(a, b, n), 2, gamma)
    for point in [(0.9, 0.95), (1.2, 3.0), (30.0, 2.0), (200.0, 500.0)]:
        assert_matches(function, compute_expected, point)


@pytest.mark.parametrize(
    ("dist", "mass"),
    [
        (pm.Poisson.dist(40.0), stats.poisson.pmf(K, 40)),
        (create_negative_binomial(100, 0.5), stats.nbinom.pmf(K, 0.5, 1 / 201)),
        (pm.BetaBinomial.dist(0.25, 0.5, 9000), stats.betabinom.pmf(K, 9000, 0.25, 0.5)),
    ],
    ids=["Poisson", "NegativeBinomial", "BetaBinomial"],
)
def test_small_gamma_gives_the_entropy(dist, mass):
    entropy = special.entr(mass).sum()
    np.testing.assert_allclose(evaluate_log_sum(dist, 1e-12) / 1e-12, -entropy, rtol=1e-8)


def test_degenerate_parameters_give_a_point_mass():
    for create_dist, points in [
        (lambda p: pm.Binomial.dist(500, p), (0.0, 1.0)),
        (lambda mu: create_negative_binomial(mu, 2.0), (1e-300,)),
        (lambda psi: pm.ZeroInflatedPoisson.dist(psi, 3.0), (0.0,)),
        (lambda mu: pm.HurdlePoisson.dist(1.0, mu), (1e-200,)),
        (lambda mu: pm.Censored.dist(pm.Poisson.dist(mu), 0, 5), (1e6,)),
        (lambda mu: pm.Censored.dist(pm.Poisson.dist(mu), 4, 4), (3.0,)),
    ]:
        function = compile_value_and_gradient(create_dist, 1, 0.5)
        for point in points:
            value, slope = function(point)
            assert abs(value) < 1e-12
            assert np.isfinite(slope)


def truncate_masses(mass, lower, upper):
    kept = mass * (lower <= K) * (upper >= K)
    return kept / kept.sum()


def censor_masses(mass, lower, upper):
    return np.bincount(np.clip(K, lower, upper) - K[0], mass)


def create_nested_forms():
    poisson, wide = stats.poisson.pmf, stats.nbinom.pmf(K, 2, 1 / 256)
    wide_dist, halves = pm.NegativeBinomial.dist(n=2, p=1 / 256), [0.5, 0.5]
    inflated = 0.25 * (K == 0) + 0.75 * poisson(K, 300)
    inflated_dist = pm.ZeroInflatedPoisson.dist(0.75, 300)
    return {
        "HyperGeometric": (
            pm.HyperGeometric.dist(N=9000, k=3000, n=7000),
            reference.compute_hypergeometric(9000, 3000, 7000).astype(float),
        ),
        "far tail": (pm.Truncated.dist(wide_dist, lower=9000), truncate_masses(wide, 9000, np.inf)),
        "truncated Geometric": (
            pm.Truncated.dist(pm.Geometric.dist(1 / 256), upper=700),
            truncate_masses(stats.geom.pmf(K, 1 / 256), 0, 700),
        ),
        "censored above": (pm.Censored.dist(wide_dist, None, 800), censor_masses(wide, None, 800)),
        "censored mixture": (
            pm.Censored.dist(inflated_dist, 3, 310),
            censor_masses(inflated, 3, 310),
        ),
        "narrow in wide": (
            pm.Mixture.dist(halves, [wide_dist, pm.Binomial.dist(640, 1 - 1 / 64)]),
            (wide + stats.binom.pmf(K, 640, 1 - 1 / 64)) / 2,
        ),
        "mixture of mixture and truncated": (
            pm.Mixture.dist(halves, [inflated_dist, pm.Truncated.dist(wide_dist, 290, 2000)]),
            (inflated + truncate_masses(wide, 290, 2000)) / 2,
        ),
        "bounded components": (
            pm.Mixture.dist(
                halves, [pm.DiscreteUniform.dist(-8, 5000), pm.BetaBinomial.dist(2, 0.25, 3000)]
            ),
            (stats.randint.pmf(K, -8, 5001) + stats.betabinom.pmf(K, 3000, 2, 0.25)) / 2,
        ),
        "inflated at one": (
            pm.Mixture.dist(halves, [pm.DiracDelta.dist(1), pm.Bernoulli.dist(0.25)]),
            np.array([0.375, 0.625]),
        ),
    }


@pytest.mark.parametrize("name", create_nested_forms())
def test_nested_forms_match_full_summation(name):
    dist, mass = create_nested_forms()[name]
    np.testing.assert_allclose(evaluate_log_sum(dist, 0.5), np.log(np.sum(mass**1.5)), rtol=1e-8)


@pytest.mark.parametrize("stacked", [True, False])
def test_batched_mixture(stacked):
    mu = np.array([[2.0, 40.0], [900.0, 700.0], [5.0, 5000.0]])
    w = np.array([[[0.2, 0.8]], [[0.6, 0.4]]])
    components = pm.Poisson.dist(mu) if stacked else [pm.Poisson.dist(m) for m in mu.T]
    dist = pm.Mixture.dist(w, components, size=(2, 3))
    mass = np.sum(w * stats.poisson.pmf(K[:, None, None, None], mu), axis=-1)
    np.testing.assert_allclose(
        evaluate_log_sum(dist, 0.5), np.log(np.sum(mass**1.5, axis=0)), rtol=1e-8
    )


def test_batched_bounds():
    upper, mass = np.array([3, 200, 230]), stats.poisson.pmf(K, 210)
    for wrapper, restrict in [(pm.Truncated, truncate_masses), (pm.Censored, censor_masses)]:
        actual = evaluate_log_sum(wrapper.dist(pm.Poisson.dist(210.0), lower=1, upper=upper), 0.5)
        expected = [np.sum(restrict(mass, 1, bound) ** 1.5) for bound in upper]
        np.testing.assert_allclose(np.exp(actual), expected, rtol=1e-8)


def test_shared_parameters_are_not_expanded():
    assert evaluate_log_sum(pm.NegativeBinomial.dist(mu=3.0, alpha=2.0, size=50), 0.5).size == 1


def test_negative_binomial_at_a_tiny_mean():
    def compute_expected(mu, alpha):
        p = alpha / (mu + alpha)
        mass = (mp.binomial(k + alpha - 1, k) * p**alpha * (1 - p) ** k for k in range(20))
        return mp.log(sum(q**1.5 for q in mass))

    function = compile_value_and_gradient(create_negative_binomial, 2, 0.5)
    for alpha in (1e-3, 0.5, 3.0, 40.0):
        assert_matches(function, compute_expected, (1e-6, alpha))


def test_discrete_weibull_with_q_near_one():
    def compute_expected(q, beta):
        survival = [q ** (k**beta) for k in range(int(1e11 ** (1 / beta)))]
        return mp.log(sum(mass**1.5 for mass in -np.diff(survival)))

    function = compile_value_and_gradient(pm.DiscreteWeibull.dist, 2, 0.5)
    for beta in (4.0, 12.0):
        assert_matches(function, compute_expected, (1 - 1e-9, beta))
    # With beta = 1 it is Geometric, with a mean of 1e9.
    with mp.workdps(50):
        q = mp.mpf(1 - 1e-9)
        expected = [
            1.5 * mp.log(1 - q) - mp.log(1 - q**1.5),
            1.5 * (q**0.5 / (1 - q**1.5) - 1 / (1 - q)),
        ]
    np.testing.assert_allclose(function(1 - 1e-9, 1.0)[:2], np.array(expected, float), rtol=1e-6)


@pytest.mark.parametrize("gamma", [0.5, 2.0])
def test_binomial_tables_with_trials_that_vary(gamma):
    n, logit = pt.lvector(), pt.dvector()
    value = build_log_power_integral(pm.Binomial.dist(n, logit_p=logit), gamma)
    slope = pt.grad(value.sum(), logit)
    function = pytensor.function(
        [n, logit], [value, slope, pt.grad(slope.sum(), logit)], mode=INTERPRET
    )
    trials = np.repeat([0, 1, 2, 5, 63, 64, 65, 90, 130, 999], 7)
    logits = np.tile([-12, -4.3, -1.5, 0, 0.04, 0.4, 3], 10)
    actual = function(trials, logits)

    k, p = np.arange(1000)[:, None], special.expit(logits)
    power = stats.binom.pmf(k, trials, p) ** (1 + gamma)
    shift = (k - trials * p) * (1 + gamma)
    mean, square = ((power * shift**order).sum(0) / power.sum(0) for order in (1, 2))
    np.testing.assert_allclose(actual[0], np.log(power.sum(0)), rtol=1e-7)
    np.testing.assert_allclose(actual[1], mean, rtol=1e-6, atol=1e-12)
    curvature = square - mean**2 - (1 + gamma) * trials * p * (1 - p)
    np.testing.assert_allclose(actual[2], curvature, rtol=1e-4)


def test_negative_binomial_table_matches_the_sum():
    mu = np.geomspace(1e-6, 1e8, 29)

    def build_derivatives(log_alpha):
        log_mu = pt.dvector()
        value = build_log_power_integral(
            create_negative_binomial(pt.exp(log_mu), pt.exp(log_alpha)), 0.5
        )
        slopes = pt.grad(value.sum(), [log_mu, log_alpha])
        return log_mu, [value, *slopes]

    shared, each = pt.dscalar(), pt.dvector()
    log_mu, outputs = build_derivatives(shared)
    table = pytensor.function([log_mu, shared], outputs, mode=INTERPRET)
    curvature = pytensor.function([log_mu, shared], pt.grad(outputs[2], shared), mode=INTERPRET)
    log_mu, outputs = build_derivatives(each)
    summed = pytensor.function([log_mu, each], outputs, mode=INTERPRET)
    for alpha in np.log([1e-3, 0.05, 0.33, 0.56, 1, 6.4, 300, 1e5, 1e14]):
        expected = summed(np.log(mu), np.full(mu.size, alpha))
        actual = np.array([np.hstack(table([x], alpha)) for x in np.log(mu)]).T
        np.testing.assert_allclose(actual[:2], expected[:2], rtol=1e-6)
        # Near the Poisson limit the slope in alpha vanishes, and only its error is of note.
        np.testing.assert_allclose(actual[2], expected[2], rtol=1e-6, atol=1e-9)
    up, down = (summed([2.0], [1 + h])[2][0] for h in (1e-4, -1e-4))
    assert curvature([2.0], 1.0) == pytest.approx((up - down) / 2e-4, rel=1e-6)


@pytest.mark.parametrize(
    "dist",
    [
        lambda: create_negative_binomial(1e13, 2.0),
        lambda: create_negative_binomial(np.array([1.0, 1e13]), 2.0),
        lambda: create_negative_binomial(1e10, 1e11),
        lambda: pm.Censored.dist(pm.Poisson.dist(1e10), 0, None),
        lambda: pm.Mixture.dist([0.5, 0.5], pm.Poisson.dist([1, 1e15])),
    ],
)
def test_counts_too_large_to_sum_raise(dist):
    with pytest.raises(ParameterValueError, match="counts are too large"):
        evaluate_log_sum(dist(), 0.5)


def test_rewrites_keep_the_digits_of_a_large_count():
    k, alpha, p = pt.dvector(), pt.dscalar(), pt.dscalar()
    log_mass = log_pmf.build_negative_binomial(k, alpha, p, 1 - p)
    modes = (INTERPRET, pytensor.compile.Mode("py", "fast_run").excluding("fusion", "inplace"))
    point = (1e8 + np.linspace(-3e4, 3e4, 20), 1e10, 1 / 1.01)
    plain, rewritten = (pytensor.function([k, alpha, p], log_mass, mode=m)(*point) for m in modes)
    np.testing.assert_allclose(rewritten, plain, rtol=0, atol=1e-10)


def test_long_windows_at_a_high_power():
    def compute_expected(mu, alpha):  # the Gamma limit
        shape = 3 * alpha - 2
        return mp.log(mp.gamma(shape) / mp.gamma(alpha) ** 3 / 3**shape * (alpha / mu) ** 2)

    function = compile_value_and_gradient(create_negative_binomial, 2, 2.0)
    for point in [(2e10, 3.5), (4e11, 4.85)]:
        assert_matches(function, compute_expected, point)


def test_a_batch_of_custom_counts_that_are_not_smooth():
    def build_logp(k, centre):  # on every second integer
        return pt.switch(pt.eq(k % 2, 0), np.log(0.6) - abs(k - centre) * np.log(2), -np.inf)

    dist = pm.CustomDist.dist(np.array([0, -40, 100]), logp=build_logp, dtype="int64")
    np.testing.assert_allclose(
        evaluate_log_sum(dist, 1.0), np.full(3, np.log(0.36 * 17 / 15)), rtol=1e-12
    )


def test_a_custom_count_made_from_another():
    dist = pm.CustomDist.dist(4, dist=lambda mu, size: pm.Poisson.dist(mu, size=size) - 3)
    expected = np.log(np.sum(reference.compute_poisson(4.0) ** 1.5))
    np.testing.assert_allclose(evaluate_log_sum(dist, 0.5), float(expected), rtol=1e-9)


def test_a_custom_count_raises_if_mass_is_outside_the_window():
    wide = pm.CustomDist.dist(1e5, logp=reference.build_poisson_logp, dtype="int64")
    with pytest.raises(ParameterValueError, match=r"CustomDist.*1024 consecutive integers"):
        evaluate_log_sum(wide, 0.5)
    with pytest.raises(NotImplementedError, match=r"CustomDist.*register_power_integral"):
        build_log_power_integral(pm.Mixture.dist([0.5, 0.5], [wide, pm.Poisson.dist(2)]), 0.5)
