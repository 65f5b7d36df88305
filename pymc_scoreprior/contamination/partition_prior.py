"""The prior probability of a partition of the rows into inliers and outliers.

Outliers have one unknown fraction, or two: one for the rows whose predicted values are extreme,
and one for the rest. The second case is what exposes mislabelled leverage points, which only
their predictors give away.
"""

from dataclasses import dataclass

import numpy as np
import scipy

# The prior probability that a likelihood has no outliers at all.
_CLEAN_PROBABILITY = 0.2
# The outlier fraction is Beta(1, 4), and uniform among the rows of high leverage.
_INLIER_PRIOR_COUNT = 4.0


@dataclass(frozen=True)
class PartitionPrior:
    logp: float
    has_high_leverage: np.ndarray | None
    """The rows that have their own outlier fraction, if such a split is the more probable."""


def _compute_beta_binomial_logp(
    outlier_count: np.ndarray | float, row_count: np.ndarray | float, inlier_prior_count: float
) -> np.ndarray:
    inlier_count = row_count - outlier_count
    log_integral = scipy.special.betaln(outlier_count + 1, inlier_count + inlier_prior_count)
    return log_integral + np.log(inlier_prior_count)


def compute_partition_prior(
    is_outlier: np.ndarray, location: np.ndarray, weights: np.ndarray | None = None
) -> PartitionPrior:
    """Return the log prior of `is_outlier`, with the best split on `location` if it helps.

    Each row counts `weights` times.
    """
    weights = np.ones(len(is_outlier)) if weights is None else weights
    row_count, outlier_count = weights.sum(), weights @ is_outlier
    if not outlier_count:
        return PartitionPrior(np.log(_CLEAN_PROBABILITY), None)
    log_contaminated = np.log1p(-_CLEAN_PROBABILITY)
    pooled_logp = _compute_beta_binomial_logp(outlier_count, row_count, _INLIER_PRIOR_COUNT)
    best = PartitionPrior(float(log_contaminated + pooled_logp), None)

    centred_rank = scipy.stats.rankdata(location) - (len(location) + 1) / 2
    leverages = [centred_rank, -centred_rank, abs(centred_rank)]
    for leverage in leverages:
        order = np.argsort(-leverage)
        # A split lies between distinct values, and leaves most rows at low leverage.
        sizes = np.flatnonzero(np.diff(leverage[order]) < 0) + 1
        sizes = sizes[sizes <= len(location) / 2]
        if not sizes.size:
            continue
        counts = np.cumsum((weights * is_outlier)[order])[sizes - 1]
        totals = np.cumsum(weights[order])[sizes - 1]
        logp = _compute_beta_binomial_logp(counts, totals, 1) + _compute_beta_binomial_logp(
            outlier_count - counts, row_count - totals, _INLIER_PRIOR_COUNT
        )
        logp += log_contaminated - np.log(len(leverages) * len(sizes))
        if logp.max() > best.logp:
            cutoff = leverage[order][sizes[logp.argmax()] - 1]
            best = PartitionPrior(float(logp.max()), leverage >= cutoff)
    return best
