"""The study's posteriors and Monte Carlo errors, against closed forms and SciPy."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import integrate, special, stats

from case_studies.jeffreys import quadrature
from case_studies.jeffreys.priors import JEFFREYS, compile_lomax_priors
from case_studies.jeffreys.quadrature import LEVELS, Summary
from case_studies.jeffreys.replicates import SAMPLE_SIZES, compare_priors

sizes = pytest.mark.parametrize("n", SAMPLE_SIZES)
# In standard errors. It would change the coverage by 0.0001, a twentieth of its Monte Carlo error.
TOLERANCE = 1e-3


@pytest.fixture(scope="module")
def lomax():
    return compile_lomax_priors()


def draw_noise(n):
    return np.random.default_rng(0).standard_normal((4, n))


def assert_close(summary, expected, standard_error):
    assert np.max(abs(np.array(summary) - expected) / standard_error) < TOLERANCE


@sizes
def test_jeffreys_scale_is_inverse_chi(n):
    y = draw_noise(n) * np.array([[0.25], [1], [5], [20]])
    root = np.linalg.norm(y, axis=1)
    factors = [special.poch(n / 2, -0.5) / np.sqrt(2), *(1 / stats.chi.isf(LEVELS, n))]
    assert_close(quadrature.integrate_scale(y, JEFFREYS), np.outer(factors, root), root / n)


@sizes
def test_jeffreys_location_is_normal_or_student(n):
    y = draw_noise(n) + np.array([[0], [1], [10], [100]])
    mean = y.mean(axis=1)
    for posterior, exact in [
        (quadrature.integrate_location, stats.norm(mean, n**-0.5)),
        (quadrature.integrate_marginal_location, stats.t(n - 1, mean, stats.sem(y, axis=1))),
    ]:
        assert_close(posterior(y, JEFFREYS), [mean, *map(exact.ppf, LEVELS)], exact.std())


def assert_matches_integral(summary, density, start, centre):
    """Integrate ``density`` piece by piece, between its kink, its peak and the interval's ends."""
    mean, lower, upper = np.ravel(summary)

    def integrate_pieces(function, stop=np.inf):
        edges = np.unique(np.clip([start, 0, centre, lower, upper, stop], start, stop))
        pieces = pairwise(edges)
        return sum(integrate.quad(function, a, b, epsabs=0, epsrel=1e-6)[0] for a, b in pieces)

    total = integrate_pieces(density)
    exact_mean = integrate_pieces(lambda x: x * density(x)) / total
    assert mean == pytest.approx(exact_mean, abs=TOLERANCE * (upper - lower) / 4)
    levels = [integrate_pieces(density, end) / total for end in (lower, upper)]
    np.testing.assert_allclose(levels, LEVELS, atol=1e-4)


def compute_likelihood(y, mu, sigma):
    return sigma**-y.size * np.exp(-np.sum((y - mu) ** 2) / (2 * sigma**2))


@pytest.mark.parametrize("truth", [0.25, 20])
def test_lomax_scale(lomax, truth):
    y = truth * draw_noise(5)[:1]
    summary = quadrature.integrate_scale(y, lomax)
    assert_matches_integral(
        summary, lambda sigma: compute_likelihood(y, 0, sigma) / (1 + sigma) ** 2, 0, truth
    )


@pytest.mark.parametrize("truth", [0, 1, 5, 100])
def test_lomax_location(lomax, truth):
    y = truth + draw_noise(5)[:1]
    sigma = np.exp(np.linspace(-5, 15, 401))

    def compute_known_scale_density(mu):
        return compute_likelihood(y, mu, 1.0) / (1 + abs(mu)) ** 2

    def compute_unknown_scale_density(mu):
        return (
            np.sum(compute_likelihood(y, mu, sigma) * sigma / (1 + sigma) ** 2) / (1 + abs(mu)) ** 2
        )

    assert_matches_integral(
        quadrature.integrate_location(y, lomax), compute_known_scale_density, -np.inf, truth
    )
    assert_matches_integral(
        quadrature.integrate_marginal_location(y, lomax),
        compute_unknown_scale_density,
        -np.inf,
        truth,
    )


def test_monte_carlo_errors_match_the_spread_of_repeated_studies():
    rng = np.random.default_rng(0)
    rows = []
    for _ in range(400):
        x = rng.standard_normal(500)
        shrunk = np.sign(x) * np.maximum(abs(x) - 0.5, 0)
        rows.append(
            compare_priors(Summary(shrunk, x - 1, x + 1), Summary(x, x - 2, x + 2), truth=0)
        )
    for name in ["mse_lomax", "mse_ratio", "coverage_jeffreys", "coverage_difference"]:
        spread = np.std([row[name] for row in rows])
        assert np.mean([row[f"{name}_mcse"] for row in rows]) == pytest.approx(spread, rel=0.15)
