"""Estimate the contamination from normal scores, with Efron's two-groups model.

The scores follow `(1 - sum(pi)) Normal(0, 1) + sum(pi[k] g[k]) + 0.003 SymmetricLomax(10)`. The
`g[k]` are fixed Normal densities, and a sparse estimate of `pi` empties those that are not needed.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from pymc_scoreprior.contamination.normal_scores import NormalScores
from pymc_scoreprior.contamination.partition_prior import compute_partition_prior
from pymc_scoreprior.contamination.vague_density import compute_lomax_logp

# Shifted components describe clusters of outliers, and centred ones a larger variance.
_SHIFTS = np.r_[4:8, 8 * 1.15 ** np.arange(12)]
_CENTRED_SCALES = np.array([4.0, 6, 9, 14, 20, 32])
_MEANS = np.r_[_SHIFTS, -_SHIFTS, np.zeros(len(_CENTRED_SCALES))]
_SCALES = np.r_[np.tile(np.maximum(1, _SHIFTS / 8), 2), _CENTRED_SCALES]
_CENTRED_START = np.where(_MEANS == 0, 0.1 / len(_CENTRED_SCALES), 0.01 / (2 * len(_SHIFTS)))
# From that start, a centred component can absorb a small cluster for good. So the fit from a
# second start replaces the first if it gains this many nats, after a charge for each component that
# holds a row. Without the charge, many shifted components would overfit a wide contamination.
_SHIFTED_START = np.where(_MEANS == 0, 0.01 / len(_CENTRED_SCALES), 0.3 / (2 * len(_SHIFTS)))
_MIN_SHIFTED_GAIN, _COMPONENT_PENALTY = 4.0, 3.0
_VAGUE_FRACTION, VAGUE_SCORE_SCALE = 0.003, 10.0
# The variational update of a Dirichlet prior with these counts for a component and for inliers.
_COMPONENT_PRIOR_COUNT, _INLIER_PRIOR_COUNT = 0.02, 10.0
_ITERATION_COUNT = 20
# Log odds below the first are rounded to an inlier, and above the second to an excluded row.
_INLIER_LOG_ODDS, _EXCLUDED_LOG_ODDS = -6.0, 9.0
_MAX_SCORE = 1e3
# A row counts towards the leverage split if the vague density is this much higher, in logs.
_SUSPECT_LOG_ODDS = 2.0


@dataclass(frozen=True)
class Contamination:
    """One value for each row of a likelihood. Missing rows are inliers."""

    log_density: np.ndarray
    """The log contamination density: `-inf` for an inlier and `+inf` for an excluded row."""
    outlier_probability: np.ndarray

    @classmethod
    def from_exclusion(cls, is_excluded: np.ndarray) -> Contamination:
        return cls(np.where(is_excluded, np.inf, -np.inf), is_excluded.astype(float))

    @property
    def is_outlier(self) -> np.ndarray:
        return self.outlier_probability > 0.5


type Partition = Mapping[str, Contamination]
"""The contamination of each refined likelihood, by name."""


def compute_normal_logp(
    z: np.ndarray, mean: np.ndarray | float, scale: np.ndarray | float
) -> np.ndarray:
    return -0.5 * ((z - mean) / scale) ** 2 - np.log(scale * np.sqrt(2 * np.pi))


class TwoGroupsFit(NamedTuple):
    """The log density of each score jointly with being contamination, and with being an inlier."""

    contamination_logp: np.ndarray
    inlier_logp: np.ndarray
    component_count: int

    @property
    def log_odds(self) -> np.ndarray:
        return self.contamination_logp - self.inlier_logp

    @property
    def logp(self) -> np.ndarray:
        return np.logaddexp(self.contamination_logp, self.inlier_logp)


def fit_two_groups(z: np.ndarray, weights: np.ndarray | None = None) -> TwoGroupsFit:
    """Return the fit to the scores `z`, each counted `weights` times."""
    weights = np.ones(len(z)) if weights is None else weights
    z = np.clip(z, -_MAX_SCORE, _MAX_SCORE)
    components = np.exp(compute_normal_logp(z[:, None], _MEANS, _SCALES))
    vague = _VAGUE_FRACTION * np.exp(compute_lomax_logp(z, VAGUE_SCORE_SCALE))
    null_logp = compute_normal_logp(z, 0, 1)
    null = np.exp(null_logp)

    def fit_from(fractions: np.ndarray) -> TwoGroupsFit:
        for _ in range(_ITERATION_COUNT):
            density = (1 - fractions.sum()) * null + components @ fractions + vague
            counts = fractions * ((weights / density) @ components)
            fractions = np.exp(scipy.special.digamma(counts + _COMPONENT_PRIOR_COUNT))
            fractions /= weights.sum() + _INLIER_PRIOR_COUNT
        inlier_logp = np.log1p(-fractions.sum()) + null_logp
        return TwoGroupsFit(
            np.log(components @ fractions + vague), inlier_logp, (counts > 0.5).sum()
        )

    centred_fit, shifted_fit = fit_from(_CENTRED_START), fit_from(_SHIFTED_START)
    gain = weights @ (shifted_fit.logp - centred_fit.logp)
    gain -= _COMPONENT_PENALTY * (shifted_fit.component_count - centred_fit.component_count)
    return shifted_fit if gain > _MIN_SHIFTED_GAIN else centred_fit


def _compute_log_odds(
    z: np.ndarray, location: np.ndarray, vague_log_odds: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the log odds of contamination, fitted apart for any rows of high leverage.

    Where outliers dominate those rows, each has at least even prior odds of the vague density. A
    wrong binary label has a normal score of only about 3, which alone would not keep it out.
    """
    log_odds = fit_two_groups(z, weights).log_odds
    if not (log_odds > 0).any():
        return log_odds
    is_suspect = (log_odds > 0) | (vague_log_odds > _SUSPECT_LOG_ODDS)
    has_high_leverage = compute_partition_prior(is_suspect, location, weights).has_high_leverage
    if has_high_leverage is None:
        return log_odds
    for stratum in (has_high_leverage, ~has_high_leverage):
        log_odds[stratum] = fit_two_groups(z[stratum], weights[stratum]).log_odds
    if is_suspect[has_high_leverage].mean() > 0.5:
        log_odds[has_high_leverage] = np.fmax(log_odds, vague_log_odds)[has_high_leverage]
    return log_odds


def estimate_contamination(
    scores: NormalScores, vague_logp: np.ndarray, weights: np.ndarray
) -> Contamination:
    """Return the contamination that the scores imply. Without an outlier, there is none."""
    observed_mask = ~np.isnan(scores.z) & (weights > 0)
    observed_log_odds = _compute_log_odds(
        scores.z[observed_mask],
        scores.location[observed_mask],
        (vague_logp - scores.log_density)[observed_mask],
        weights[observed_mask],
    )
    log_odds = np.full(len(scores.z), -np.inf)
    if (observed_log_odds > 0).any():
        log_odds[observed_mask] = observed_log_odds
    log_density = np.select(
        [log_odds < _INLIER_LOG_ODDS, log_odds > _EXCLUDED_LOG_ODDS],
        [-np.inf, np.inf],
        scores.log_density + log_odds,
    )
    return Contamination(log_density, scipy.special.expit(log_odds))
