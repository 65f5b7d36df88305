"""The fallback of a refined fit when a family does not fit its inliers."""

import numpy as np

from pymc_scoreprior.contamination.misfit import (
    find_separated_rows,
    has_wrong_shape,
    is_one_wide_group,
    is_overdispersed,
    randomise_scores,
)
from pymc_scoreprior.contamination.normal_scores import compute_resolution
from pymc_scoreprior.contamination.row_scorer import RowScorer
from pymc_scoreprior.inference.candidates import Candidate
from pymc_scoreprior.likelihood.discovery import Likelihood

# The sandwich ratio is limited to this multiple of the normal scores' variance. A larger one comes
# from a hierarchy, whose mean is not typical of its posterior.
_MAX_SANDWICH_MULTIPLE = 2.0


def _compute_inlier_scores(
    candidate: Candidate, likelihood: Likelihood, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the randomised normal scores of the rows that may be inliers, and their weights."""
    z = randomise_scores(candidate.scores[likelihood.name], rng)
    inlier_probability = 1 - candidate.partition[likelihood.name].outlier_probability
    weights = inlier_probability * likelihood.get_effective_weights()
    is_used = np.isfinite(z) & (weights > 0)
    return z[is_used], weights[is_used]


def find_separated_outliers(candidate: Candidate, likelihood: Likelihood) -> np.ndarray:
    """Return the rows that lie apart from the rest, if they are a minority."""
    scores = candidate.scores[likelihood.name]
    is_inlier = ~candidate.partition[likelihood.name].is_outlier
    resolution = (
        1 if likelihood.data_resolution is None else compute_resolution(likelihood.get_values())
    )
    # At a Normal's median density, `dz/dy` is about `pi` times that density.
    score_step = resolution * np.pi * np.exp(np.nanmedian(scores.log_density[is_inlier]))
    return find_separated_rows(scores.z, score_step)


def has_misfit(candidate: Candidate, likelihood: Likelihood, rng: np.random.Generator) -> bool:
    """Return whether the family of `likelihood` does not fit the candidate's inliers."""
    scores = candidate.scores[likelihood.name]
    z, weights = _compute_inlier_scores(candidate, likelihood, rng)
    is_adjacent = np.isfinite(scores.z) & ~find_separated_outliers(candidate, likelihood)
    return (
        is_overdispersed(z, weights)
        or (scores.cdf_interval is not None and has_wrong_shape(z, weights))
        or is_one_wide_group(scores.z[is_adjacent], likelihood.get_effective_weights()[is_adjacent])
    )


def estimate_learning_rate(
    candidate: Candidate, scorer: RowScorer, rng: np.random.Generator
) -> float:
    """Return the inverse of the sandwich ratio if the inliers are overdispersed, and otherwise 1.

    The ratio is `trace(C K) / trace(C J)`, for the posterior covariance `C` and the variability
    `K` and sensitivity `J` of the log-likelihood. These are WAIC's and DIC's parameter counts. A
    family with a free scale is never overdispersed, and its interval for a mean is right as it is.
    """
    name, mode = scorer.likelihood.name, candidate.mode
    z, weights = _compute_inlier_scores(candidate, scorer.likelihood, rng)
    if not is_overdispersed(z, weights):
        return 1.0
    dispersion = np.average(z**2, weights=weights)
    is_inlier = scorer.likelihood.get_counted_mask().ravel() & ~candidate.partition[name].is_outlier
    mean = mode.unstandardise_point(mode.standardise_point(mode.draws).mean(axis=0))
    log_q = scorer.compute_log_q([mean, *mode.draws])[:, is_inlier]
    case_weights = scorer.likelihood.get_case_weights()[is_inlier]
    variability = case_weights @ log_q[1:].var(axis=0)
    sensitivity = 2 * case_weights @ (log_q[0] - log_q[1:].mean(axis=0))
    return 1 / np.clip(variability / sensitivity, dispersion, _MAX_SANDWICH_MULTIPLE * dispersion)
