"""Select among the candidates of a refined fit by the evidence for their partitions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import scipy

from pymc_scoreprior.contamination.normal_scores import NormalScores
from pymc_scoreprior.contamination.partition_prior import compute_partition_prior
from pymc_scoreprior.contamination.row_scorer import RowScorer
from pymc_scoreprior.contamination.two_groups import VAGUE_SCORE_SCALE, compute_normal_logp
from pymc_scoreprior.contamination.vague_density import (
    compute_lomax_logp,
    compute_vague_logp,
    find_censored_rows,
)
from pymc_scoreprior.inference.candidates import Candidate, build_settings, exclude_rows
from pymc_scoreprior.inference.exploration import estimate_log_mass_error
from pymc_scoreprior.inference.pilot import estimate_log_mass
from pymc_scoreprior.likelihood.discovery import Likelihood

# The cost, in nats, of the mean and scale of a Normal fitted to `k` outliers is this plus `log k`.
_FITTED_DENSITY_PENALTY = 5.0
# That Normal describes this fraction of the outliers, so that a few others do not spoil it.
_CLUSTER_FRACTION = 0.95
# Beyond this normal score, rounding error swamps the Jacobian from scores to data.
_MAX_FITTED_SCORE = 1e4
# A distinct candidate is sampled too if its evidence is within this many nats of the highest.
_MAX_EVIDENCE_DEFICIT = 3.0


def _compute_score_logp(z: np.ndarray, weights: np.ndarray) -> float:
    """Return the log density of outliers' normal scores: Lomax, or mostly one fitted cluster."""
    lomax_logp = compute_lomax_logp(z, VAGUE_SCORE_SCALE)
    scale = max(scipy.stats.median_abs_deviation(z, scale="normal"), 1)
    cluster_logp = np.logaddexp(
        np.log(_CLUSTER_FRACTION) + compute_normal_logp(z, np.median(z), scale),
        np.log1p(-_CLUSTER_FRACTION) + lomax_logp,
    )
    penalty = _FITTED_DENSITY_PENALTY + np.log(z.size)
    return max(weights @ lomax_logp, weights @ cluster_logp - penalty)


def _compute_outlier_evidence(
    likelihood: Likelihood, is_outlier: np.ndarray, scores: NormalScores
) -> float:
    """Return the log prior of the partition plus the log density of its outliers.

    That density is the vague one, or one on the scale of the normal scores if that is higher.
    """
    observed_mask = likelihood.get_observed_mask().ravel()
    location = scores.location[observed_mask]
    weights = likelihood.get_case_weights()
    log_prior = compute_partition_prior(
        is_outlier[observed_mask], location, weights[observed_mask]
    ).logp
    vague_logp = compute_vague_logp(likelihood)
    # A censored row stands for a tail, so no density of normal scores describes it.
    is_censored = is_outlier & find_censored_rows(likelihood)
    is_exact = is_outlier & ~is_censored
    logp = weights[is_exact] @ vague_logp[is_exact]
    z = scores.z[is_exact]
    if z.size and abs(z).max() < _MAX_FITTED_SCORE:
        log_jacobian = scores.log_density[is_exact] - compute_normal_logp(z, 0, 1)
        if scores.cdf_interval is None:
            # An extrapolated score can be too large for its density, so the Jacobian is capped.
            is_inlier = observed_mask & ~is_outlier
            inlier_logp = compute_normal_logp(scores.z[is_inlier], 0, 1)
            typical = np.median(scores.log_density[is_inlier] - inlier_logp)
            log_jacobian = np.minimum(log_jacobian, typical)
        score_logp = _compute_score_logp(z, weights[is_exact])
        logp = max(logp, score_logp + weights[is_exact] @ log_jacobian)
    return log_prior + logp + weights[is_censored] @ vague_logp[is_censored]


def _compute_evidence(
    candidate: Candidate, scorers: Mapping[str, RowScorer], *, is_prior_counted: bool
) -> float:
    """Return the log marginal likelihood of the partition, or else its mean log-likelihood."""
    mode = candidate.mode
    is_outlier = {name: each.is_outlier for name, each in candidate.partition.items()}
    partition = exclude_rows(scorers, {}, is_outlier)
    settings = build_settings(partition)
    inliers = mode.target.objective.bind(replace(settings, prior_weight=float(is_prior_counted)))
    evidence = inliers.compute_logp(mode.draws).mean()
    if is_prior_counted:
        evidence += mode.log_mass - mode.target.compute_logp(mode.draws).mean()
    for name, scorer in scorers.items():
        scores = candidate.scores[name]
        evidence += _compute_outlier_evidence(scorer.likelihood, is_outlier[name], scores)
        # In a series, the inliers that follow a spike count by their forecasts.
        is_dependent = (partition[name].log_density == np.inf) & ~is_outlier[name]
        evidence += scores.log_density[is_dependent].sum()
    return float(evidence) if np.isfinite(evidence) else -np.inf


def _drop_prior_conflicts(
    candidates: Sequence[Candidate], scorers: Mapping[str, RowScorer]
) -> list[Candidate]:
    """Drop each candidate that, priors apart, fits worse than one with fewer outliers.

    Such a candidate could win only because its extra outliers conflict with a prior.
    """
    fits = np.array(
        [_compute_evidence(each, scorers, is_prior_counted=False) for each in candidates]
    )
    counts = np.array([each.outlier_count for each in candidates])
    return [
        candidate
        for candidate, fit, count in zip(candidates, fits, counts, strict=True)
        if not (fits[counts < count] > fit + _MAX_EVIDENCE_DEFICIT).any()
    ]


def select_candidates(
    candidates: Sequence[Candidate], scorers: Mapping[str, RowScorer]
) -> list[tuple[Candidate, float]]:
    """Return the candidates to sample and their log evidence, highest first.

    The first of `candidates` is the ordinary one. A candidate replaces one with fewer outliers only
    by a margin that the pilots' Monte Carlo error cannot explain.
    """
    if len(candidates) == 1:
        return [(candidates[0], 0.0)]
    is_dense = candidates[0].mode.target.objective.is_dense
    if is_dense:
        candidates = _drop_prior_conflicts(candidates, scorers)
    else:
        candidates = [replace(each, mode=estimate_log_mass(each.mode)) for each in candidates]
    evidence = np.array(
        [_compute_evidence(each, scorers, is_prior_counted=True) for each in candidates]
    )
    error = estimate_log_mass_error(candidates[0].mode)
    counts = np.array([each.outlier_count for each in candidates])
    is_level = evidence >= evidence.max() - error
    evidence[is_level & (counts == counts[is_level].min())] += error

    selected: list[tuple[Candidate, float]] = []
    for index in np.argsort(-evidence, kind="stable"):
        candidate = candidates[index]
        is_close = is_dense and evidence[index] > evidence.max() - _MAX_EVIDENCE_DEFICIT
        is_distinct = not any(candidate.mode.overlaps(other.mode) for other, _ in selected)
        if not selected or (is_close and is_distinct):
            selected.append((candidate, evidence[index]))
    return selected
