"""Detect a family that does not fit its inliers, and find the outliers that are gross even so.

Under the wrong family, the tails of sound data look like outliers. Removing them would move the
estimates and narrow the intervals, so only rows that are separated from the rest are removed.
"""

import numpy as np
import scipy

from pymc_scoreprior.contamination.normal_scores import NormalScores
from pymc_scoreprior.contamination.two_groups import compute_normal_logp, fit_two_groups

# Each test rejects a right family with about this probability.
_SIGNIFICANCE = 1e-4
# Smaller departures do not count, however significant: the variance of the normal scores, their
# skewness, and their Kolmogorov distance from a Normal.
_MAX_DISPERSION, _MAX_SKEWNESS, _MAX_DISTANCE = 1.2, 0.3, 0.08
# If this fraction of rows are outliers, one Normal is preferred unless it loses this many nats a
# row. With 20% of the rows shifted by 4 standard deviations it loses 0.18.
_MIN_WIDE_GROUP_FRACTION, _MAX_WIDE_GROUP_DEFICIT = 0.15, 0.07
# An empty interval of normal scores separates outliers if it is this wide, and this multiple of
# the score at which it starts.
_MIN_GAP, _MIN_RELATIVE_GAP = 2.5, 0.75
# An interval that is not empty does so if the next one of equal width holds significantly more
# rows, and at least this multiple. A unimodal distribution has no such interval.
_MIN_COUNT_RATIO = 4.0
# Those intervals start at this normal score, and have this multiple of their start as width.
_FIRST_INTERVAL_START, _RELATIVE_INTERVAL_WIDTH = 2.5, 0.6


def randomise_scores(scores: NormalScores, rng: np.random.Generator) -> np.ndarray:
    """Return scores that are standard Normal under the right family, also for discrete data."""
    if scores.cdf_interval is None:
        return scores.z
    lower, upper = scores.cdf_interval
    z = scipy.special.ndtri(lower + rng.uniform(size=len(lower)) * (upper - lower))
    return np.where(np.isfinite(z), z, scores.z)


def is_overdispersed(z: np.ndarray, weights: np.ndarray) -> bool:
    """Return whether the weighted scores `z` vary more than the family allows."""
    row_count = weights.sum()
    dispersion = weights @ z**2 / row_count
    threshold = scipy.special.chdtri(row_count, _SIGNIFICANCE) / row_count
    return bool(dispersion > max(threshold, _MAX_DISPERSION))


def is_one_wide_group(z: np.ndarray, weights: np.ndarray) -> bool:
    """Return whether one Normal fits the weighted scores `z` as well as inliers and outliers do.

    Outliers can be so many that the scores left between them pass for a standard Normal.
    """
    fit = fit_two_groups(z, weights)
    if np.average(fit.log_odds > 0, weights=weights) < _MIN_WIDE_GROUP_FRACTION:
        return False
    mean = np.average(z, weights=weights)
    sd = np.sqrt(np.average((z - mean) ** 2, weights=weights))
    deficit = fit.logp - compute_normal_logp(z, mean, sd)
    return bool(np.average(deficit, weights=weights) < _MAX_WIDE_GROUP_DEFICIT)


def has_wrong_shape(z: np.ndarray, weights: np.ndarray) -> bool:
    """Return whether the weighted scores `z` are not Normal, whatever their mean and variance."""
    row_count = weights.sum()
    weights = weights / row_count
    centred = z - weights @ z
    standardised = centred / np.sqrt(weights @ centred**2)
    skewness_threshold = -scipy.special.ndtri(_SIGNIFICANCE / 2) * np.sqrt(6 / row_count)
    is_skewed = abs(weights @ standardised**3) > max(skewness_threshold, _MAX_SKEWNESS)
    order = np.argsort(standardised)
    distance = abs(np.cumsum(weights[order]) - scipy.special.ndtr(standardised[order])).max()
    distance_threshold = scipy.special.kolmogi(_SIGNIFICANCE) / np.sqrt(row_count)
    return bool(is_skewed or distance > max(distance_threshold, _MAX_DISTANCE))


def _find_separation(distances: np.ndarray, score_step: float) -> float:
    """Return the least positive score beyond which `distances` are separated, or infinity."""
    ordered = np.sort(np.r_[0, distances[np.isfinite(distances)]])
    min_gaps = np.maximum(_MIN_RELATIVE_GAP * ordered[:-1], max(_MIN_GAP, 2 * score_step))
    cutoffs = list(ordered[:-1][np.diff(ordered) > min_gaps])

    starts = _FIRST_INTERVAL_START * 1.1 ** np.arange(50)
    widths = np.maximum(_RELATIVE_INTERVAL_WIDTH * starts, 1.5 * score_step)
    edges = starts + np.arange(3)[:, None] * widths
    inner_counts, outer_counts = np.diff(np.searchsorted(ordered, edges), axis=0)
    p_values = scipy.stats.binom.cdf(inner_counts, inner_counts + outer_counts, 0.5)
    is_valley = (p_values < 10 * _SIGNIFICANCE) & (outer_counts > _MIN_COUNT_RATIO * inner_counts)
    cutoffs += list((starts + widths / 2)[is_valley])
    return min(cutoffs, default=np.inf)


def find_separated_rows(z: np.ndarray, score_step: float) -> np.ndarray:
    """Return whether each row lies beyond a gap or a local minimum of the scores' density.

    `score_step` is the difference in `z` between adjacent values of rounded or discrete data.
    """
    centred = z - np.median(z[np.isfinite(z)])
    upper_cutoff = _find_separation(centred[centred > 0], score_step)
    lower_cutoff = _find_separation(-centred[centred < 0], score_step)
    return (centred > upper_cutoff) | (centred < -lower_cutoff) | np.isinf(z)
