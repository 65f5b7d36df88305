"""Test estimates of group effects for outliers, as in a random-effects meta-analysis.

This is Rosner's (1983) generalised ESD test, for estimates that have known errors. The most extreme
groups are removed in turn, and each is tested against the population of those that remain. The
last removal that is significant decides, so several outliers do not mask each other.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

# A larger minority is a subpopulation that the model should describe.
_MAX_OUTLIER_FRACTION = 0.3
# A step removes this fraction of the groups already removed, and at least one.
_BATCH_FRACTION = 0.1
_ITERATION_COUNT = 8
_MIN_PROBABILITY = 1e-300


@dataclass(frozen=True)
class _Population:
    """A Normal distribution of effects, estimated by the method of moments."""

    mean: np.ndarray
    covariance: np.ndarray
    """The covariance of a new group's effect about `mean`, including the error of `mean`."""
    typical_covariance: np.ndarray
    """The same for a typical estimate of that effect."""
    degrees_of_freedom: float

    def compute_distances(self, values: np.ndarray, covariances: np.ndarray) -> np.ndarray:
        """Return each estimate's squared Mahalanobis distance from the mean.

        None counts as more precise than is typical, since the others could not show whether the
        population is that narrow.
        """
        precisions = np.linalg.inv(self.covariance + covariances)
        deviations = values - self.mean
        relative_precisions = np.linalg.trace(precisions @ self.typical_covariance) / len(self.mean)
        distances = np.vecdot(deviations, np.matvec(precisions, deviations))
        return distances / np.maximum(relative_precisions, 1)

    def compute_probabilities(self, values: np.ndarray, covariances: np.ndarray) -> np.ndarray:
        """Return the probability that a new group is as distant, from Hotelling's distribution."""
        dimension = len(self.mean)
        denominator = self.degrees_of_freedom - dimension + 1
        if denominator < 1:
            return np.ones(len(values))
        distances = self.compute_distances(values, covariances)
        statistics = distances * denominator / (self.degrees_of_freedom * dimension)
        return np.maximum(scipy.special.fdtrc(dimension, denominator, statistics), _MIN_PROBABILITY)


def _fit_population(values: np.ndarray, covariances: np.ndarray) -> _Population:
    between = np.diag(scipy.stats.median_abs_deviation(values, scale="normal") ** 2)
    for _ in range(_ITERATION_COUNT):
        totals = between + covariances
        precisions = np.linalg.inv(totals)
        mean_covariance = np.linalg.inv(precisions.sum(axis=0))
        mean = mean_covariance @ np.matvec(precisions, values).sum(axis=0)

        variances = np.linalg.diagonal(totals)
        typical_variances = np.median(variances, axis=0)
        weights = (variances / typical_variances).mean(axis=1) ** -2
        deviations = values - mean
        products = deviations[:, :, None] * deviations[:, None, :]
        between = np.average(products - covariances, axis=0, weights=weights) + mean_covariance
        units = np.sqrt(np.outer(typical_variances, typical_variances))
        eigenvalues, eigenvectors = np.linalg.eigh(between / units)
        between = units * (eigenvectors * np.maximum(eigenvalues, 0) @ eigenvectors.T)
    covariance = between + mean_covariance
    typical_covariance = covariance + np.average(covariances, axis=0, weights=weights)
    effective_count = weights.sum() ** 2 / (weights @ weights)
    return _Population(mean, covariance, typical_covariance, effective_count - 1)


def _find_outliers(values: np.ndarray, covariances: np.ndarray, threshold: float) -> np.ndarray:
    """Return whether each group has a probability below `threshold` among the inliers."""
    is_removed = np.zeros(len(values), bool)
    is_outlier = is_removed.copy()
    population = _fit_population(values, covariances)
    while (removed_count := is_removed.sum()) + 1 <= _MAX_OUTLIER_FRACTION * len(values):
        distances = np.where(is_removed, -1, population.compute_distances(values, covariances))
        batch = np.argsort(-distances)[: max(int(_BATCH_FRACTION * removed_count), 1)]
        is_removed[batch] = True
        population = _fit_population(values[~is_removed], covariances[~is_removed])
        is_significant = population.compute_probabilities(values, covariances) < threshold
        if is_significant[batch].any():
            is_outlier = is_removed & is_significant
    return is_outlier


class GroupTest(NamedTuple):
    is_outlier: np.ndarray
    probability: np.ndarray
    """The probability that a group of the inliers' population is as extreme."""
    threshold: float
    mean: np.ndarray
    sd: np.ndarray
    """The standard deviation of a typical inlier's estimate about `mean`."""


def detect_outlying_groups(
    values: np.ndarray, covariances: np.ndarray, significance: float, *, is_correlated: bool
) -> GroupTest:
    """Test each column of `values`, and if `is_correlated` all columns together.

    `significance` is the probability that any of a Normal population is found to be outlying.
    """
    group_count, dimension = values.shape
    column_sets = [[column] for column in range(dimension)]
    if is_correlated:
        column_sets.append(list(range(dimension)))
    marginals = [(values[:, each], covariances[:, each][:, :, each]) for each in column_sets]
    threshold = significance / group_count
    is_outlier = np.any(
        [_find_outliers(*each, threshold / len(marginals)) for each in marginals], 0
    )

    populations = [_fit_population(x[~is_outlier], errors[~is_outlier]) for x, errors in marginals]
    pairs = zip(populations, marginals, strict=True)
    least = np.min([population.compute_probabilities(*each) for population, each in pairs], axis=0)
    probability = -np.expm1(len(marginals) * np.log1p(-np.minimum(least, 1 - 1e-16)))
    mean = np.concatenate([each.mean for each in populations[:dimension]])
    variances = np.concatenate([each.typical_covariance[0] for each in populations[:dimension]])
    return GroupTest(is_outlier, probability, threshold, mean, np.sqrt(variances))
