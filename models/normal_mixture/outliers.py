"""Find the rows that lie outside the clusters for which a mixture has components.

A mixture with spare components describes all of the rows: real clusters, clusters of errors and
scattered outliers. Each of its draws divides the rows into groups, which are then reduced to the
requested number. Fitting that number directly would let one wide component absorb both the
outliers and a small cluster.

A group is an array of row indices.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np
import scipy

from ..scales import estimate_spread
from .components import Mixtures, compute_normal_logp, compute_squared_distances
from .specification import Specification
from .tempering import Chain

# One each for scattered outliers, a cluster of outliers, and a cluster that is not quite Normal.
_SPARE_COMPONENT_COUNT = 3
_CHAIN_COUNT, _TUNE, _DRAW_COUNT, _CYCLES_PER_DRAW = 2, 200, 30, 10
# A group is diffuse if, in some feature, it is this many times as wide as the median row's group.
_DIFFUSE_WIDTH_RATIO = 4.0
# A diffuse group needs this many rows to count as a cluster.
_MIN_DIFFUSE_ROW_COUNT = 10
# A group with this fraction of the rows is a cluster whatever its width.
_MAJOR_FRACTION = 1 / 3
# The cost in nats of leaving out one row of a cluster. Merging two equal clusters that are four
# standard deviations apart costs 0.17 a row, so a cluster of errors of up to 15% does not force it.
_ROW_COST = 1.0
# A row that was left out is an outlier only if it is in the tail of every remaining cluster, at
# this false discovery rate. A single row among 200 must be four standard deviations out.
_FALSE_DISCOVERY_RATE = 0.01


def find_outliers(
    specification: Specification, component_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return whether each row is an outlier in most draws of a mixture with spare components."""
    rows = specification.rows
    # The default priors are used, since a row that conflicts with a prior is not an outlier.
    default = replace(specification, centre=np.median(rows, axis=0), scale=estimate_spread(rows))
    votes = []
    for chain_rng in rng.spawn(_CHAIN_COUNT):
        chain = Chain(default, component_count + _SPARE_COMPONENT_COUNT, _TUNE, chain_rng)
        weight, mean, covariance = chain.run(_DRAW_COUNT, _CYCLES_PER_DRAW).draws
        mixtures = Mixtures(weight, mean, covariance + np.diag(default.variance_floor))
        for log_terms in mixtures.iterate_log_terms(rows):
            votes += [
                classify_rows(default, labels, component_count)
                for labels in log_terms.argmax(axis=1)
            ]
    return np.mean(votes, axis=0) > 0.5


def classify_rows(
    specification: Specification, labels: np.ndarray, component_count: int
) -> np.ndarray:
    """Return whether each row is an outlier, given the component `labels` of one draw."""
    rows = specification.rows
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    clusters = _reduce_groups(specification, groups, component_count)
    if 2 * sum(map(len, clusters)) <= len(rows):
        return np.zeros(len(rows), bool)
    tail_probability = np.max(
        [_compute_tail_probability(specification, cluster) for cluster in clusters], axis=0
    )
    tail_probability[np.concatenate(clusters)] = 1
    return scipy.stats.false_discovery_control(tail_probability) < _FALSE_DISCOVERY_RATE


def _compute_tail_probability(specification: Specification, cluster: np.ndarray) -> np.ndarray:
    """Return the probability that a row of `cluster` lies farther from its mean than each row."""
    rows, covariance = specification.rows, _estimate_covariance(specification, cluster)
    distances = compute_squared_distances(rows, rows[cluster].mean(axis=0), covariance)
    return scipy.stats.chi2.sf(distances, rows.shape[1])


def _reduce_groups(
    specification: Specification, groups: list[np.ndarray], component_count: int
) -> list[np.ndarray]:
    """Return at most `component_count` clusters, by merging groups or leaving them out.

    Groups that one Normal describes as well are merged first. Diffuse groups are left out next.
    After that, the cheapest merge is made unless leaving out the smallest group costs less.
    """
    row_count = len(specification.rows)
    compact, diffuse = _split_by_width(specification, groups)
    while len(compact) + len(diffuse) > component_count:
        costs = {
            (i, j): _compute_merge_cost(specification, compact[i], compact[j])
            for i, j in combinations(range(len(compact)), 2)
        }
        merge_cost = min(costs.values(), default=np.inf)
        if merge_cost > 0 and diffuse:
            diffuse = sorted(diffuse, key=len)[1:]
            continue
        smallest, *others = sorted(compact, key=len)
        keeps_majority = 2 * sum(map(len, others)) > row_count
        if keeps_majority and _ROW_COST * len(smallest) < merge_cost:
            compact = others
            continue
        i, j = min(costs, key=costs.__getitem__)
        compact[i] = np.r_[compact[i], compact.pop(j)]
    return compact + diffuse


def _split_by_width(
    specification: Specification, groups: list[np.ndarray]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the compact groups and the diffuse ones, without those that cannot be clusters.

    These are groups with too few rows for a covariance, and repeats of one value, such as -999.
    A small diffuse group is divided at its gaps, since it can hide a small cluster.
    """
    rows, step = specification.rows, specification.step
    widths = np.array([np.hypot(rows[group].std(axis=0), step / 2) for group in groups])
    typical_width = np.median(np.repeat(widths, list(map(len, groups)), axis=0), axis=0)
    max_width = _DIFFUSE_WIDTH_RATIO * typical_width

    def is_major(group: np.ndarray) -> bool:
        return len(group) > _MAJOR_FRACTION * len(rows)

    def can_be_cluster(group: np.ndarray) -> bool:
        is_repeat = ((np.ptp(rows[group], axis=0) == 0) & (typical_width > step)).any()
        return len(group) >= rows.shape[1] + 2 and (is_major(group) or not is_repeat)

    compact, diffuse = [], []
    for group, width in zip(groups, widths, strict=True):
        if is_major(group) or (width <= max_width).all():
            compact.append(group)
        elif len(group) >= _MIN_DIFFUSE_ROW_COUNT:
            diffuse.append(group)
        else:
            is_linked = (abs(rows[group, None] - rows[group]) < max_width).all(axis=-1)
            part_count, parts = scipy.sparse.csgraph.connected_components(is_linked)
            compact += [group[parts == part] for part in range(part_count)]
    return list(filter(can_be_cluster, compact)), list(filter(can_be_cluster, diffuse))


def _estimate_covariance(specification: Specification, group: np.ndarray) -> np.ndarray:
    covariance = np.atleast_2d(np.cov(specification.rows[group], rowvar=False))
    # The ridge keeps the matrix positive definite for rows that lie on a line.
    ridge = 1e-9 * np.diag(covariance)
    return covariance + np.diag(specification.variance_floor + ridge)


def _compute_merge_cost(
    specification: Specification, first: np.ndarray, second: np.ndarray
) -> float:
    """Return the log-likelihood that one Normal loses against two, less the BIC's penalty."""
    merged = np.r_[first, second]
    rows, size = specification.rows, specification.rows.shape[1]
    first_term, second_term, merged_term = (
        np.log(len(group) / len(merged))
        + compute_normal_logp(
            rows[merged], rows[group].mean(axis=0), _estimate_covariance(specification, group)
        )
        for group in (first, second, merged)
    )
    parameter_count = (size + 1) * (size + 2) / 2
    loss = (np.logaddexp(first_term, second_term) - merged_term).sum()
    return float(loss - parameter_count / 2 * np.log(len(rows)))
