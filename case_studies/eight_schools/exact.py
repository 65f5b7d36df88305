"""The posterior by quadrature, without PyMC.

Given ``tau2`` and a flat prior on ``mu``, both ``mu`` and ``theta`` are Normal. That leaves one
integral, taken over ``log(tau2)``, where the density is smooth and its tails fall exponentially.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import cumulative_trapezoid, trapezoid

from case_studies.eight_schools.priors import SpreadPrior

# Offsets of log(tau2) from the log of a typical squared standard error.
GRID = np.linspace(-60.0, 60.0, 60_001)


@dataclass(frozen=True)
class ExactPosterior:
    """The density of ``log(tau2)`` on a grid, and the moments that follow from it."""

    log_tau2: np.ndarray
    density: np.ndarray
    tau2_mean: float
    mu_mean: float
    theta_mean: np.ndarray
    theta_sd: np.ndarray

    def tau2_quantile(self, probability: float) -> float:
        cdf = cumulative_trapezoid(self.density, self.log_tau2, initial=0)
        return float(np.exp(np.interp(probability, cdf, self.log_tau2)))


def exact_posterior(
    effects: ArrayLike, standard_errors: ArrayLike, prior: SpreadPrior
) -> ExactPosterior:
    """Integrate the posterior, which must give ``tau2`` a finite mean."""
    y = np.asarray(effects, dtype=float)[:, None]
    se2 = np.asarray(standard_errors, dtype=float)[:, None] ** 2
    log_tau2 = GRID + np.log(np.median(se2))
    tau2 = np.exp(log_tau2)

    precision = 1 / (se2 + tau2)
    mu_variance = 1 / precision.sum(axis=0)
    mu = mu_variance * (precision * y).sum(axis=0)
    log_likelihood = 0.5 * (
        np.log(mu_variance) + (np.log(precision) - precision * (y - mu) ** 2).sum(axis=0)
    )
    spread = tau2 if prior.on == "variance" else np.sqrt(tau2)
    log_density = log_likelihood + prior.logpdf(spread) + np.log(spread)
    density = np.exp(log_density - log_density.max())
    density /= trapezoid(density, log_tau2)

    def compute_expectation(values: np.ndarray) -> np.ndarray:
        return trapezoid(values * density, log_tau2)

    pooled = se2 * precision
    theta = y + pooled * (mu - y)
    theta_variance = tau2 * pooled + pooled**2 * mu_variance
    theta_mean = compute_expectation(theta)
    return ExactPosterior(
        log_tau2=log_tau2,
        density=density,
        tau2_mean=float(compute_expectation(tau2)),
        mu_mean=float(compute_expectation(mu)),
        theta_mean=theta_mean,
        theta_sd=np.sqrt(compute_expectation(theta_variance + (theta - theta_mean[:, None]) ** 2)),
    )
