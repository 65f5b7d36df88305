"""The initial partitions of a refined fit."""

from collections.abc import Mapping, Sequence

import numpy as np

from pymc_scoreprior.contamination.normal_scores import NormalScores
from pymc_scoreprior.contamination.row_scorer import RowScorer
from pymc_scoreprior.contamination.two_groups import Contamination, Partition
from pymc_scoreprior.contamination.vague_density import (
    compute_vague_logp,
    get_rows,
    standardise_rows,
)
from pymc_scoreprior.estimation.objective import Target
from pymc_scoreprior.estimation.optimise import run_coordinate_search
from pymc_scoreprior.estimation.search import (
    Subset,
    draw_subsets,
    drop_repeated_maxima,
    find_local_maxima,
    fit_likelihood,
)
from pymc_scoreprior.inference.exploration import find_laplace_modes
from pymc_scoreprior.likelihood.discovery import Likelihood

# The prior odds of an outlier in the vague candidate.
_VAGUE_ODDS = 0.1 / 0.9
# Rows this many median absolute deviations out can inflate an ordinary fit's scale until the
# vague density is the higher one for every row.
_REMOTE_DISTANCE = 30.0
_RANDOM_SUBSET_COUNT = 12
# The ordered subsets hold this fraction of the rows, so that one of them avoids a cluster of
# outliers just short of half.
_ORDERED_SUBSET_FRACTION = 0.4
_MAX_SCORE_MAXIMA = 6
# A row is not fitted at all if its log density is this far below the vague one.
_MIN_LOG_RATIO = -50.0
_MAX_SEARCHED_COORDINATES = 30


def build_vague_partition(likelihoods: Sequence[Likelihood]) -> Partition:
    """Return a partition in which every row may come from the vague density."""
    partition = {}
    for each in likelihoods:
        log_density = np.log(_VAGUE_ODDS) + compute_vague_logp(each)
        log_density[~each.get_counted_mask().ravel()] = -np.inf
        partition[each.name] = Contamination(log_density, np.full(len(log_density), np.nan))
    return partition


def find_remote_rows(likelihood: Likelihood) -> np.ndarray:
    """Return whether each row is far from the median of the data, whatever the model."""
    deviations, spreads = standardise_rows(get_rows(likelihood))
    return (abs(deviations) > _REMOTE_DISTANCE * spreads).any(axis=1)


def find_possible_start(
    scorers: Mapping[str, RowScorer], start: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return a point near `start` at which the fewest rows have zero density, and those rows.

    A row can be outside the support at every point, as a sentinel of -999 among counts is, or
    only at some, as under a Uniform with a free bound.
    """

    def find_impossible_rows(x: np.ndarray) -> dict[str, np.ndarray]:
        return {
            name: (scorer.compute_log_q([x])[0] == -np.inf)
            & scorer.likelihood.get_observed_mask().ravel()
            for name, scorer in scorers.items()
        }

    def count_impossible_rows(x: np.ndarray) -> float:
        return sum(rows.sum() for rows in find_impossible_rows(x).values())

    if count_impossible_rows(start):
        start = run_coordinate_search(
            lambda x: -count_impossible_rows(x), start, _MAX_SEARCHED_COORDINATES, max_step=32
        ).x
    return start, find_impossible_rows(start)


def _select_by_rank(keys: Mapping[str, np.ndarray], lower: float, upper: float) -> Subset:
    """Return the rows whose keys lie between two quantiles."""
    subset = {}
    for name, key in keys.items():
        quantiles = key.argsort(kind="stable").argsort() / len(key)
        subset[name] = (lower <= quantiles) & (quantiles < upper)
    return subset


def _build_ordered_subsets(
    scorers: Mapping[str, RowScorer], scores: Mapping[str, NormalScores], draws: np.ndarray
) -> list[Subset]:
    """Return subsets by residual, predicted value and leverage, under an ordinary fit.

    Unlike random subsets, these avoid a cluster of outliers however many parameters there are.
    """
    locations = {name: scorer.compute_locations(draws) for name, scorer in scorers.items()}
    residuals = {name: each.z for name, each in scores.items()}
    predictions = {name: each.mean(axis=0) for name, each in locations.items()}
    leverages = {name: each.var(axis=0) for name, each in locations.items()}
    subsets = [_select_by_rank(leverages, 0, _ORDERED_SUBSET_FRACTION)]
    for keys in (residuals, predictions):
        for lower in np.linspace(0, 1 - _ORDERED_SUBSET_FRACTION, 3):
            subsets.append(_select_by_rank(keys, lower, lower + _ORDERED_SUBSET_FRACTION))
    return subsets


def find_score_maxima(
    score: Target,
    likelihood: Target,
    scorers: Mapping[str, RowScorer],
    start: np.ndarray,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Return the distinct maxima of `score`, from fits of the ordinary `likelihood` to subsets."""
    objective = score.objective
    likelihood_fit = fit_likelihood(likelihood, start)
    log_contamination = likelihood.settings.log_contamination
    scores = {
        name: scorer.compute_scores([likelihood_fit], log_contamination[name])
        for name, scorer in scorers.items()
    }
    draws, subsets = likelihood_fit[None], []
    if objective.is_dense:
        subsets = draw_subsets(objective, _RANDOM_SUBSET_COUNT, rng)
        for mode in find_laplace_modes(likelihood, [likelihood_fit]):
            axes = np.eye(len(start))
            draws = mode.unstandardise_point(np.vstack([axes, -axes]))
    subsets += _build_ordered_subsets(scorers, scores, draws)
    vague_logp = {name: compute_vague_logp(each.likelihood) for name, each in scorers.items()}

    def fits_majority(x: np.ndarray) -> bool:
        """Reject a scale that has collapsed onto a few rows, where the score is unbounded."""
        for name, scorer in scorers.items():
            log_ratios = scorer.compute_log_q([x])[0] - vague_logp[name]
            if not np.median(log_ratios[objective.observed_masks[name]]) > _MIN_LOG_RATIO:
                return False
        return True

    maxima = find_local_maxima(score, likelihood_fit, subsets, rng, is_valid=fits_majority)
    return [maximum.x for maximum in drop_repeated_maxima(maxima)[:_MAX_SCORE_MAXIMA]]
