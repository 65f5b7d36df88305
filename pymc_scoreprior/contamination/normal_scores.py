"""The predictive density and the normal score of each row of a likelihood."""

from dataclasses import dataclass
from typing import Any

import numpy as np

# Large data determine the parameters well, so their scores need few draws.
_MAX_SCORED_VALUES, _MIN_SCORED_DRAWS = 2_000_000, 25


@dataclass(frozen=True)
class NormalScores:
    """One value for each row. Missing rows have NaN."""

    log_density: np.ndarray
    """The log predictive density."""
    z: np.ndarray
    """The standard Normal quantile of the predictive CDF. Where a value stands for an interval
    of probability, as a count does, it is taken at the end that is nearer 0."""
    cdf_interval: np.ndarray | None
    """The two ends of that interval, along the first axis, if the family has a CDF."""
    location: np.ndarray
    """The result of `RowScorer.compute_locations` at one draw."""


def compute_resolution(values: np.ndarray) -> float:
    """Return the smallest difference between distinct values if any are tied, and otherwise 0."""
    finite = values[np.isfinite(values)]
    distinct = np.unique(finite)
    return float(np.diff(distinct).min()) if 1 < distinct.size < finite.size else 0.0


def thin_draws(draws: Any, row_count: int) -> Any:
    """Return as many of `draws` as the scores of `row_count` rows need."""
    draw_count = max(_MAX_SCORED_VALUES // row_count, _MIN_SCORED_DRAWS)
    return draws[:: max(len(draws) // draw_count, 1)]


def compute_log_mean(log_values: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
    """Return the log of the weighted sum along the first axis, for weights that sum to 1."""
    terms = log_values + log_weights
    shift = np.nan_to_num(terms.max(axis=0))
    return shift + np.log(np.exp(terms - shift).sum(axis=0))
