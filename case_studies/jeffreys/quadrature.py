"""Posteriors of many Normal samples at once, one sample to a row.

Each grid is centred on the sample's estimate and measured in its standard error. The likelihood
on that grid is then the same for every sample, and only the prior differs between rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid

from case_studies.jeffreys.priors import Priors

LEVELS = (0.025, 0.975)

# The sinh of an even grid is fine near the estimate, and reaches 550 standard errors: enough for
# the Student-t tails of five observations.
_STEPS = np.linspace(-7.0, 7.0, 1001)
_ERRORS, _SPACING = np.sinh(_STEPS), np.cosh(_STEPS)


class Summary(NamedTuple):
    """For each sample, the posterior mean and the ends of the equal-tailed 95% interval."""

    mean: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def integrate_scale(samples: np.ndarray, priors: Priors) -> Summary:
    """Return the standard deviation, when the mean is known to be 0."""
    n = samples.shape[1]
    # Beyond 30 in log(sigma) no mass is left, and exp would overflow.
    log_ratio = np.clip(_ERRORS / np.sqrt(2 * n), -30, 30)
    sigma = np.sqrt(np.mean(samples**2, axis=1, keepdims=True)) * np.exp(log_ratio)
    likelihood = np.exp(-n * (log_ratio + np.expm1(-2 * log_ratio) / 2))
    return _summarise_grid(sigma, likelihood * np.exp(priors.scale(sigma)) * sigma)


def integrate_location(samples: np.ndarray, priors: Priors) -> Summary:
    """Return the mean, when the standard deviation is known to be 1."""
    mu = samples.mean(axis=1, keepdims=True) + _ERRORS / np.sqrt(samples.shape[1])
    return _summarise_grid(mu, np.exp(priors.location(mu)) * np.exp(-(_ERRORS**2) / 2))


def integrate_marginal_location(samples: np.ndarray, priors: Priors) -> Summary:
    """Return the mean, with an unknown standard deviation integrated out."""
    n = samples.shape[1]
    spread = samples.std(axis=1, keepdims=True)
    mu = samples.mean(axis=1, keepdims=True) + spread * _ERRORS / np.sqrt(n)

    # The step is half the posterior sd of log(sigma), where the trapezoid rule is exact to
    # rounding. The range covers every sigma that the grid of mu calls for.
    log_ratio = np.arange(-2.0, 10.0, 0.5 / np.sqrt(2 * n))
    sigma = spread * np.exp(log_ratio)
    squares = np.outer(np.exp(-2 * log_ratio), n + _ERRORS**2)
    log_likelihood = -n * log_ratio[:, None] - (squares - n) / 2
    # Subnormal numbers would slow the product down.
    likelihood = np.exp(np.maximum(log_likelihood, -300))
    marginal = (np.exp(priors.scale(sigma)) * sigma) @ likelihood
    return _summarise_grid(mu, np.exp(priors.location(mu)) * marginal)


def _summarise_grid(values: np.ndarray, density: np.ndarray) -> Summary:
    """Summarise ``values``, given an unnormalised density with respect to ``_ERRORS``."""
    mass = density * _SPACING
    cdf = cumulative_trapezoid(mass, axis=1, initial=0)
    rows = np.arange(len(values))

    def find_quantile(level: float) -> np.ndarray:
        target = level * cdf[:, -1]
        above = np.argmax(cdf >= target[:, None], axis=1)
        below = above - 1
        fraction = (target - cdf[rows, below]) / (cdf[rows, above] - cdf[rows, below])
        return (1 - fraction) * values[rows, below] + fraction * values[rows, above]

    return Summary(np.vecdot(mass, values) / mass.sum(axis=1), *map(find_quantile, LEVELS))
