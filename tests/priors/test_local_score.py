"""The local score against its closed forms."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pymc_scoreprior as sp
from tests.priors.support import UNCOMPILED, evaluate_tensor


def test_hyvarinen_and_log_scores_of_a_normal():
    mu, x = np.array([0.0, 1.0, 5.0]), 2.0
    score = sp.local_score(pm.Normal.dist(mu, 3), x, lambda v: v**2 / 2, 0.1)
    expected = (x - mu) ** 2 / 162 - 1 / 9 - 0.1 * stats.norm.logpdf(x, mu, 3)
    np.testing.assert_allclose(evaluate_tensor(score), expected, rtol=1e-12)


@pytest.mark.parametrize(("family", "sign"), [(sp.Lomax, 1), (sp.SymmetricLomax, -1)])
def test_vanishes_on_the_lomax_priors(family, sign):
    x, scale, alpha, k = pt.dscalars(4)
    score = sp.local_score(family.dist(scale=scale, alpha=alpha), x, lambda v: abs(v) ** -k)
    function = pytensor.function([x, scale, alpha, k], score, mode=UNCOMPILED)

    @given(st.floats(1e-3, 1e3), st.floats(0.1, 10), st.floats(0.2, 5))
    def check_example(x, scale, alpha):
        term = ((scale + x) / (alpha + 1)) ** (alpha + 1)
        assert abs(function(sign * x, scale, alpha, alpha + 1)) < 1e-11 * term
        assert abs(function(sign * x, scale, alpha, alpha + 2)) > 1e-3 * term

    check_example()


def test_constant_slope():
    score = sp.local_score(pm.Exponential.dist(2), [1, 2], lambda v: v**2)
    np.testing.assert_allclose(evaluate_tensor(score), [4, 4])


@pytest.mark.parametrize("dist", [pm.Poisson.dist(1), pm.Dirichlet.dist([1, 1]), sp.Lomax])
def test_needs_a_density_on_the_line(dist):
    with pytest.raises(TypeError, match="continuous univariate"):
        sp.local_score(dist, 1, lambda v: v**2)
