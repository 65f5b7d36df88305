"""DIC and leave-one-out, each with its Monte Carlo error.

Both are smooth functions of posterior means. Linearised, each is the mean of one number a draw,
so ArviZ's error of a mean applies, and allows for autocorrelation.
"""

import warnings
from typing import NamedTuple, cast

import arviz_stats as azs
import numpy as np
import xarray as xr

DRAWS = ("chain", "draw")


class Estimate(NamedTuple):
    value: float
    mcse: float


def estimate_mean(draws: xr.DataArray) -> Estimate:
    return Estimate(float(draws.mean()), float(azs.mcse(draws)))


def compute_dic(log_likelihood: xr.DataArray) -> Estimate:
    """Return twice the mean deviance, less the deviance of the posterior mean density.

    The usual DIC subtracts the deviance at the mean of the parameters, which depends on the labels.
    """
    density = cast(xr.DataArray, np.exp(log_likelihood))
    mean = density.mean(DRAWS)
    value = (2 * np.log(mean) - 4 * log_likelihood.mean(DRAWS)).sum()
    linear = (2 * density / mean - 4 * log_likelihood).sum("observation")
    return Estimate(float(value), estimate_mean(linear).mcse)


class LeaveOneOut:
    """Pareto-smoothed importance sampling, and the ``unreliable`` rows for which it fails."""

    def __init__(self, draws: xr.DataTree) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Estimated shape parameter")
            result = azs.loo(draws, pointwise=True, reff=1.0)
        self.unreliable = np.flatnonzero(result.pareto_k > result.good_k)
        self._terms = result.elpd_i
        weights = np.exp(result.log_weights)
        ratio = np.exp(draws["log_likelihood"]["y"] - result.elpd_i)
        self._linear = weights / weights.mean(DRAWS) * (ratio - 1)

    def sum_reliable_terms(self) -> Estimate:
        """Return the sum of the log predictive densities of all the other observations."""
        value, linear = (
            each.drop_isel(observation=self.unreliable).sum("observation")
            for each in (self._terms, self._linear)
        )
        return Estimate(float(value), estimate_mean(linear).mcse)
