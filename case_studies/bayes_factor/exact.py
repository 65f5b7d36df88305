"""The log marginal likelihood of each hypothesis by quadrature, without PyMC.

Each integral is taken over the log of a parameter's size. There the integrand is smooth and its
tails fall exponentially, so a plain sum converges fast. The step suits a few dozen observations.
"""

import numpy as np
from scipy import stats
from scipy.special import logsumexp

_STEP = 0.04
_SIZES = np.exp(np.arange(-30, 15, _STEP))


def effect(y: np.ndarray, scale: float) -> float:
    """Return the log evidence for Normal data of unknown mean."""
    log_mass = _compute_log_prior_mass(scale)
    sides = [
        logsumexp(_compute_normal_logp(y, mu[:, None]) + log_mass[:, None] + log_mass)
        for mu in (-_SIZES, _SIZES)
    ]
    return float(logsumexp(sides, b=0.5))


def no_effect(y: np.ndarray, scale: float) -> float:
    """Return the log evidence for Normal data of mean 0."""
    return float(logsumexp(_compute_normal_logp(y, 0.0) + _compute_log_prior_mass(scale)))


def poisson(y: np.ndarray, scale: float) -> float:
    """Return the log evidence for Poisson counts of unknown mean."""
    log_likelihood = stats.poisson.logpmf(y[:, None], _SIZES).sum(axis=0)
    return float(logsumexp(log_likelihood + _compute_log_prior_mass(scale)))


def geometric(y: np.ndarray, scale: float) -> float:
    """Return the log evidence for Geometric counts of unknown mean, starting at 0."""
    log_likelihood = y.sum() * np.log(_SIZES) - (y.sum() + y.size) * np.log1p(_SIZES)
    return float(logsumexp(log_likelihood + _compute_log_prior_mass(scale)))


def _compute_log_prior_mass(scale: float) -> np.ndarray:
    return stats.lomax.logpdf(_SIZES, 1, scale=scale) + np.log(_SIZES * _STEP)


def _compute_normal_logp(y: np.ndarray, mu: np.ndarray | float) -> np.ndarray:
    """Return the log likelihood, with the standard deviation along the last axis."""
    mean_square = y.var() + (y.mean() - mu) ** 2
    return -y.size / 2 * (np.log(2 * np.pi * _SIZES**2) + mean_square / _SIZES**2)
