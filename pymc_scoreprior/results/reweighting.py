"""Reweight posterior draws to another scale of one Lomax prior."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from pymc_scoreprior.results.lomax_priors import LomaxPrior
from pymc_scoreprior.results.sampled_posterior import compute_ess

# At this exponent the prior is flat for practical purposes. No scale is moved further.
FLAT_EXPONENT = 15
# If Kish's effective sample size is a smaller fraction of the draws, the reweighted posterior may
# have mass where there are no draws. A scalar that follows its prior retains 27% at a factor of 10
# and 3% at a factor of 100.
_MIN_EFFICIENCY = 0.1
# A scale above this quantile of the distances leaves the prior nearly flat on the posterior.
_UPPER_PROBABILITY = 0.9


def compute_quantiles(values: np.ndarray, probabilities: Any, weights: np.ndarray) -> np.ndarray:
    """Return weighted quantiles along the first axis of `values`."""
    return np.quantile(values, probabilities, axis=0, weights=weights, method="inverted_cdf")


def compute_shifts(fitted: np.ndarray, medians: np.ndarray) -> np.ndarray:
    """Return the normal score of `medians` among the draws `fitted`.

    For a Normal posterior this is the change of the median in standard deviations. It is also
    defined where the posterior is skewed or has no variance.
    """
    ranks = ((fitted < medians).sum(axis=0) + (fitted <= medians).sum(axis=0)) / 2
    return scipy.special.ndtri((ranks + 0.5) / (len(fitted) + 1))


@dataclass(frozen=True, eq=False)
class Reweighting:
    """Importance weights for multiplying the scale of `prior` by `10**exponent`.

    `values` holds the draws of the prior's variable.
    """

    prior: LomaxPrior
    values: np.ndarray

    @cached_property
    def distances(self) -> np.ndarray:
        return self.prior.compute_distances(self.values)

    def compute_weights(self, exponent: int) -> np.ndarray:
        log_ratios = self.prior.compute_log_ratios(self.distances, 10.0**exponent)
        return scipy.special.softmax(log_ratios.reshape(len(log_ratios), -1).sum(axis=1))

    def compute_efficiency(self, exponent: int) -> float:
        """Return Kish's effective sample size as a fraction of the draws."""
        weights = self.compute_weights(exponent)
        return float(1 / (len(weights) * weights @ weights))

    def has_overlap(self, exponent: int) -> bool:
        """Return whether the draws cover the posterior under the changed scale."""
        return self.compute_efficiency(exponent) >= _MIN_EFFICIENCY

    @cached_property
    def fitted_ess(self) -> float:
        """The smallest effective sample size among the elements, before reweighting."""
        return float(compute_ess(self.distances).min())

    def compute_shift_mcse(self, exponent: int) -> float:
        """Return the Monte Carlo error that reweighting adds to the shift of a median."""
        weight_variance = max(1 / self.compute_efficiency(exponent) - 1, 0)
        return math.sqrt(math.pi / 2 * weight_variance / self.fitted_ess)

    def find_lowest_exponent(self) -> int:
        """Return the first negative exponent at which the scale is down to the posterior's size.

        That holds once the median distance is at least half of the scale. For an array it is
        the median over the elements.
        """
        for exponent in itertools.count(-1, -1):
            medians = compute_quantiles(self.distances, 0.5, self.compute_weights(exponent))
            if np.median(medians) >= 10.0**exponent / 2 or exponent == -FLAT_EXPONENT:
                break
        return exponent

    def find_highest_exponent(self) -> int:
        """Return `find_flat_exponent` of the draws, reweighted to a flat prior."""
        return find_flat_exponent(self.distances, self.compute_weights(FLAT_EXPONENT))


def find_flat_exponent(distances: np.ndarray, weights: np.ndarray) -> int:
    """Return the first positive exponent at which the prior is nearly flat on weighted draws."""
    upper_distance = compute_quantiles(distances, _UPPER_PROBABILITY, weights).max()
    return min(math.ceil(math.log10(max(upper_distance, 10))), FLAT_EXPONENT)
