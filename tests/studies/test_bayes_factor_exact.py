"""The study's marginal likelihoods, against closed forms and adaptive quadrature."""

import mpmath
import numpy as np
import pytest
from scipy import integrate, special

from case_studies.bayes_factor import exact
from case_studies.bayes_factor.data import INSECTS, SLEEP

scales = pytest.mark.parametrize("scale", [1e-3, 1.0, 1e4])
N, TOTAL = INSECTS.size, int(INSECTS.sum())


@scales
def test_poisson_is_a_confluent_hypergeometric_function(scale):
    integral = scale**TOTAL * mpmath.gamma(TOTAL + 1) * mpmath.hyperu(TOTAL + 1, TOTAL, N * scale)
    expected = float(mpmath.log(integral)) - special.gammaln(INSECTS + 1).sum()
    assert exact.poisson(INSECTS, scale) == pytest.approx(expected, abs=1e-8)


@scales
def test_geometric_is_a_hypergeometric_function(scale):
    series = mpmath.hyp2f1(2, TOTAL + 1, TOTAL + N + 2, 1 - 1 / scale)
    expected = special.betaln(TOTAL + 1, N + 1) + float(mpmath.log(series / scale))
    assert exact.geometric(INSECTS, scale) == pytest.approx(expected, abs=1e-8)


@scales
def test_normal_models_match_adaptive_quadrature(scale):
    def integrate_pieces(function):
        pieces = [(0, 0.01), (0.01, 2), (2, np.inf)]
        return sum(integrate.quad(function, *ends, epsabs=0, epsrel=1e-9)[0] for ends in pieces)

    def compute_prior(size):
        return scale / (scale + size) ** 2

    def integrate_sigma(mu):
        squares = np.sum((SLEEP - mu) ** 2)
        return integrate_pieces(
            lambda s: compute_prior(s) * np.exp(-squares / (2 * s**2)) / (2 * np.pi * s**2) ** 5
        )

    effect = integrate_pieces(
        lambda mu: compute_prior(mu) * (integrate_sigma(mu) + integrate_sigma(-mu)) / 2
    )
    assert exact.no_effect(SLEEP, scale) == pytest.approx(np.log(integrate_sigma(0)), abs=1e-8)
    assert exact.effect(SLEEP, scale) == pytest.approx(np.log(effect), abs=1e-8)
