"""Walker and Villa's information and divergence, against closed forms and SciPy."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import pymc_scoreprior as sp
from tests.priors.support import UNCOMPILED


def compute_square(v):
    return v**2


def compute_inverse_square(v):
    return v**-2


@pytest.mark.parametrize(
    ("p", "convex", "log_weight", "expected"),
    [
        (pm.Normal.dist(1e4, 1e-2), compute_square, 0, 1e4),
        (pm.Normal.dist(0, 2), compute_square, 3, 0.25 - 3 * stats.norm(0, 2).entropy()),
        (pm.Cauchy.dist(0, 1), compute_square, 0, 0.5),
        (pm.Gamma.dist(5, 2), compute_square, 0, 4 / 3),
        (pm.Beta.dist(1, 4), compute_square, 0, 18),
        (sp.SymmetricLomax.dist(3, 2), compute_square, 0, 1 / 3),
        (sp.Lomax.dist(alpha=3), compute_inverse_square, 0, 3 / 16),
        (sp.Lomax.dist(), compute_inverse_square, 0, np.inf),
        (pm.Gamma.dist(2, 1), compute_square, 0, np.inf),
    ],
)
def test_information(p, convex, log_weight, expected):
    assert sp.compute_local_information(p, convex, log_weight) == pytest.approx(expected, rel=1e-6)


@settings(max_examples=8)
@given(st.floats(-5, 5), st.floats(0.1, 10), st.floats(0, 3))
def test_fisher_plus_kullback_leibler_divergence_of_normals(mu, sigma, log_weight):
    fisher = (1 - sigma**-2) ** 2 + mu**2 / sigma**4
    kullback_leibler = np.log(sigma) + (1 + mu**2) / (2 * sigma**2) - 0.5
    p, q = pm.Normal.dist(), pm.Normal.dist(mu, sigma)
    actual = sp.compute_local_divergence(p, q, compute_square, log_weight)
    assert actual == pytest.approx(fisher + log_weight * kullback_leibler, rel=1e-6, abs=1e-12)


def test_divergence_is_information_plus_expected_score():
    p, q, x = pm.Logistic.dist(0.5, 1), pm.StudentT.dist(4, mu=0, sigma=2), pt.dscalar()
    score = pytensor.function([x], sp.local_score(q, x, pt.cosh), mode=UNCOMPILED)
    expected_score = stats.logistic(0.5).expect(lambda value: score(value))
    expected = sp.compute_local_information(p, pt.cosh) + expected_score
    assert sp.compute_local_divergence(p, q, pt.cosh) == pytest.approx(expected, rel=1e-6)


def test_divergence_between_lomax_priors_is_finite_although_the_information_is_not():
    # With a = 1 + x and b = 2 + x, the Bregman term simplifies to (a + 2b) / (4a).
    expected, _ = integrate.quad(lambda a: (3 * a + 2) / (4 * a**3), 1, np.inf)
    p, q = sp.Lomax.dist(1), sp.Lomax.dist(2)
    actual = sp.compute_local_divergence(p, q, compute_inverse_square)
    assert actual == pytest.approx(expected, rel=1e-6)
    assert sp.compute_local_divergence(p, p, compute_inverse_square) == 0


def test_divergence_is_infinite_outside_the_support():
    assert sp.compute_local_divergence(pm.Normal.dist(), sp.Lomax.dist(), compute_square) == np.inf


def test_invalid_integrals_raise():
    with pytest.raises(ValueError, match="does not converge"):
        sp.compute_local_information(pm.Normal.dist(), compute_inverse_square)
    with pytest.raises(ValueError, match="must be a scalar"):
        sp.compute_local_information(pm.Normal.dist([0, 1]), compute_square)


def test_the_papers_hyvarinen_score_needs_twice_the_log_weight_of_half_of_it():
    paper = sp.solve_score(compute_square, log_weight=2, slope=0)
    halved = sp.solve_score(lambda v: v**2 / 2, log_weight=1, slope=0)
    assert paper.upper == pytest.approx(halved.upper, rel=1e-9)
