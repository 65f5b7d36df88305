"""The candidates of a refined fit: partitions of the rows, each with a pilot posterior."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pymc_scoreprior.contamination.normal_scores import NormalScores, compute_resolution, thin_draws
from pymc_scoreprior.contamination.row_scorer import RowScorer
from pymc_scoreprior.contamination.two_groups import (
    Contamination,
    Partition,
)
from pymc_scoreprior.contamination.vague_density import get_rows
from pymc_scoreprior.estimation.objective import TargetSettings
from pymc_scoreprior.inference.exploration import move_mode
from pymc_scoreprior.inference.modes import Mode

_log = logging.getLogger(__name__)

_MAX_ROUND_COUNT = 6
# Refinement has converged when no row's outlier probability moves by this much.
_PROBABILITY_TOLERANCE = 0.2
# Among many borderline rows, Monte Carlo error moves some by more. So after these rounds, it is
# enough that the total change is this fraction of the outliers.
_STRICT_ROUND_COUNT, _NOISE_FRACTION = 2, 0.1
# A fit has collapsed if this fraction of its inliers has one value.
_MAX_TIED_FRACTION = 0.9


@dataclass(frozen=True)
class Candidate:
    name: str
    """Where it started: "ordinary", "trimmed", "vague" or "score"."""
    partition: Partition
    mode: Mode
    """The last pilot posterior."""
    scores: Mapping[str, NormalScores]
    """The normal scores under that posterior."""
    has_converged: bool = True

    @property
    def outlier_count(self) -> int:
        return int(sum(each.is_outlier.sum() for each in self.partition.values()))


def build_settings(partition: Partition) -> TargetSettings:
    return TargetSettings({name: each.log_density for name, each in partition.items()})


def has_same_outliers(partition: Partition, other: Partition) -> bool:
    return all(np.array_equal(partition[k].is_outlier, other[k].is_outlier) for k in partition)


def compute_scores(
    scorers: Mapping[str, RowScorer], draws: np.ndarray, partition: Partition
) -> dict[str, NormalScores]:
    """Return each likelihood's normal scores, from draws of the posterior under `partition`."""
    scores = {}
    for name, scorer in scorers.items():
        log_contamination = partition[name].log_density
        thinned = thin_draws(draws, len(log_contamination))
        scores[name] = scorer.compute_scores(thinned, log_contamination)
    return scores


def estimate_partition(
    scorers: Mapping[str, RowScorer], scores: Mapping[str, NormalScores]
) -> Partition:
    return {name: scorer.estimate_contamination(scores[name]) for name, scorer in scorers.items()}


def _is_degenerate(scorer: RowScorer, contamination: Contamination, scores: NormalScores) -> bool:
    likelihood = scorer.likelihood
    observed_mask = likelihood.get_observed_mask().ravel()
    is_inlier = observed_mask & ~contamination.is_outlier
    weights = likelihood.get_case_weights()
    if 2 * weights @ is_inlier <= weights @ observed_mask:
        return True
    if likelihood.data_resolution is None or not contamination.is_outlier.any():
        return False
    rows = get_rows(likelihood)
    tie_count = np.unique(rows[is_inlier], axis=0, return_counts=True)[1].max()
    if tie_count > max(_MAX_TIED_FRACTION * is_inlier.sum(), 1) and not scorer.has_atoms:
        return True
    log_resolution = sum(np.log(compute_resolution(column)) for column in rows.T)
    return bool(np.median(scores.log_density[is_inlier]) + log_resolution > 0)


def is_degenerate(
    scorers: Mapping[str, RowScorer], partition: Partition, scores: Mapping[str, NormalScores]
) -> bool:
    """Return whether the inliers are a minority, or their fit has collapsed onto tied values.

    A contaminated likelihood is unbounded as a scale shrinks onto ties. A density that is
    narrower than the rounding resolution describes the rounding alone.
    """
    return any(_is_degenerate(scorers[name], partition[name], scores[name]) for name in scorers)


def _has_converged(partition: Partition, previous: Partition, round_index: int) -> bool:
    new, old = (
        np.concatenate([each[name].outlier_probability for name in partition])
        for each in (partition, previous)
    )
    changes = abs(new - old)
    is_noise = round_index >= _STRICT_ROUND_COUNT and changes.sum() < _NOISE_FRACTION * new.sum()
    return bool(changes.max() < _PROBABILITY_TOLERANCE or is_noise)


def refine_candidate(
    name: str,
    partition: Partition,
    mode: Mode,
    scorers: Mapping[str, RowScorer],
    known: Sequence[Candidate],
    rng: np.random.Generator,
) -> Candidate | None:
    """Alternate a pilot posterior, which continues from `mode`, and a new contamination.

    Returns `None` if the candidate degenerates, or reaches the outliers of one that is `known`.
    """
    for round_index in range(_MAX_ROUND_COUNT):
        moved = move_mode(mode, build_settings(partition), rng)
        if moved is None:
            return None
        mode, previous = moved, partition
        scores = compute_scores(scorers, mode.draws, previous)
        partition = estimate_partition(scorers, scores)
        has_converged = _has_converged(partition, previous, round_index)
        candidate = Candidate(name, partition, mode, scores, has_converged)
        _log.debug("%s, round %d: %d outliers", name, round_index + 1, candidate.outlier_count)
        if is_degenerate(scorers, partition, scores):
            return None
        if any(has_same_outliers(partition, other.partition) for other in known):
            return None
        if candidate.has_converged:
            break
    return candidate


def exclude_rows(
    scorers: Mapping[str, RowScorer], partition: Partition, is_excluded: Mapping[str, np.ndarray]
) -> Partition:
    """Return `partition` with the outliers of each named likelihood replaced by `is_excluded`."""
    replaced = {name: scorers[name].exclude_rows(rows) for name, rows in is_excluded.items()}
    return dict(partition) | replaced


def restart_mode(mode: Mode, x: np.ndarray) -> Mode:
    """Return `mode` moved to the point `x`, from which its next pilot continues."""
    return replace(mode, mean=mode.linearisation.forward(x), draws=x[None])
