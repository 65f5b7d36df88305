"""Integrals of one distribution against another."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, stats

from pymc_scoreprior.integrals.cross import build_cross_entropy, build_log_cross_integral
from tests.integrals.cases_numeric import (
    stack_weights,
)
from tests.integrals.evaluation import compile_interpreted, evaluate_graph

GAMMA = 0.5


@pytest.mark.parametrize(
    ("dists", "p", "q"),
    [
        (
            lambda: (pm.Normal.dist(0, 8), pm.Normal.dist(3, 0.25)),
            stats.norm(0, 8),
            stats.norm(3, 0.25),
        ),
        (
            lambda: (pm.Gamma.dist(0.75, 1), pm.LogNormal.dist(0, 2)),
            stats.gamma(0.75),
            stats.lognorm(2),
        ),
        (
            lambda: (pm.Uniform.dist(0, 4), pm.Laplace.dist(1, 2)),
            stats.uniform(0, 4),
            stats.laplace(1, 2),
        ),
    ],
)
def test_continuous_cross_integrals(dists, p, q):
    breakpoints = np.unique(np.clip([-300, -8, 0, 1, 2, 3, 4, 30, 300], *p.support()))

    def compute_expectation(f):
        pieces = integrate.tanhsinh(
            lambda x: p.pdf(x) * f(x), breakpoints[:-1], breakpoints[1:], rtol=1e-12
        )
        return pieces.integral.sum()

    expected = np.log(compute_expectation(lambda x: q.pdf(x) ** GAMMA))
    assert evaluate_graph(build_log_cross_integral(*dists(), GAMMA)) == pytest.approx(
        expected, abs=5e-7
    )
    assert evaluate_graph(build_cross_entropy(*dists())) == pytest.approx(
        -compute_expectation(q.logpdf), rel=1e-6
    )


def test_cross_integrals_that_are_not_finite():
    assert evaluate_graph(build_cross_entropy(pm.StudentT.dist(2), pm.Normal.dist())) == np.inf
    assert evaluate_graph(build_cross_entropy(pm.Normal.dist(), pm.Exponential.dist(1))) == np.inf
    assert evaluate_graph(build_cross_entropy(pm.Cauchy.dist(0, 1), pm.Normal.dist())) == np.inf
    assert (
        evaluate_graph(build_log_cross_integral(pm.Uniform.dist(0, 1), pm.Uniform.dist(2, 3), 1))
        == -np.inf
    )
    assert (
        evaluate_graph(
            build_cross_entropy(pm.Poisson.dist(3), pm.Binomial.dist(4, 0.5)), allow_random=True
        )
        == np.inf
    )


def test_cross_integrals_broadcast():
    mu = np.array([0.0, 2.0])
    actual = evaluate_graph(build_cross_entropy(pm.Normal.dist(0, 1), pm.Normal.dist(mu, 1)))
    np.testing.assert_allclose(actual, (np.log(2 * np.pi) + 1 + mu**2) / 2, rtol=1e-7)


def test_discrete_cross_integrals():
    mu = pt.dscalar()
    p = pm.Mixture.dist(stack_weights(0.25), [pm.DiracDelta.dist(0), pm.Poisson.dist(mu)])
    q = pm.NegativeBinomial.dist(n=2, p=np.array([0.5, 0.001]))
    outputs = [build_log_cross_integral(p, q, GAMMA), build_cross_entropy(p, q)]
    actual = compile_interpreted([mu], [*outputs, pt.grad(outputs[1].sum(), mu)])(3000)
    k = np.arange(5000)
    mass = 0.25 * (k == 0) + 0.75 * stats.poisson.pmf(k, 3000)
    log_q = stats.nbinom.logpmf(k[:, None], 2, [0.5, 0.001])
    np.testing.assert_allclose(actual[0], np.log(mass @ np.exp(GAMMA * log_q)), atol=5e-7)
    np.testing.assert_allclose(actual[1], -mass @ log_q, rtol=1e-6)
    assert actual[2] == pytest.approx(-((mass * (k > 0) * (k / 3000 - 1)) @ log_q).sum(), rel=1e-6)


def test_categorical_against_bernoulli():
    p, q = pm.Categorical.dist(np.array([0.25, 0.75])), pm.Bernoulli.dist(0.125)
    assert evaluate_graph(build_cross_entropy(p, q), allow_random=True) == pytest.approx(
        -np.log([0.875, 0.125]) @ [0.25, 0.75]
    )


def test_multivariate_normal_cross_integrals():
    p = stats.multivariate_normal([0, 1], [[2, 0.5], [0.5, 1]])
    q = stats.multivariate_normal([1, 0], [[1, -0.3], [-0.3, 3]])
    x = np.stack(np.meshgrid(*2 * [np.linspace(-15, 15, 121)]), axis=-1)
    mass = p.pdf(x) / 16
    dists = pm.MvNormal.dist(p.mean, p.cov), pm.MvNormal.dist(q.mean, q.cov)
    expected = np.log((mass * q.pdf(x) ** GAMMA).sum())
    assert evaluate_graph(build_log_cross_integral(*dists, GAMMA)) == pytest.approx(
        expected, abs=1e-9
    )
    assert evaluate_graph(build_cross_entropy(*dists)) == pytest.approx(
        -(mass * q.logpdf(x)).sum(), abs=1e-9
    )


def test_cross_integrals_raise_for_mixed_kinds():
    with pytest.raises(NotImplementedError, match="both must be"):
        build_cross_entropy(pm.Normal.dist(), pm.Poisson.dist(1))
