"""The log pseudo-likelihood of a Hölder score."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, cast

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.pytensorf import floatX
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph.distributions import has_atoms, is_discrete
from pymc_scoreprior.graph.ops.composite import fuse_scalar_graph
from pymc_scoreprior.graph.parents import build_with_fixed_parents
from pymc_scoreprior.integrals.dispatch import build_log_power_integral
from pymc_scoreprior.likelihood import penalties
from pymc_scoreprior.likelihood.caller_detection import PseudoLikelihoodMarker
from pymc_scoreprior.likelihood.resolution import DataResolution, build_data_resolution
from pymc_scoreprior.scores.holder_scores import HolderScore
from pymc_scoreprior.scores.terms import PooledTerms, Terms, build_masked_logp, build_observed_mask

# Below this gamma, rounding error exceeds the distance from the log score.
NEGLIGIBLE_GAMMA = 1e-10


class LogDensities(NamedTuple):
    """All that a score needs of a distribution: ``log q_i`` and ``log I_i``."""

    log_q: Tensor
    log_integral: Tensor


class _Tangent(NamedTuple):
    log_z: float
    slope: float


@lru_cache(maxsize=64)
def _find_linearisation_threshold(score: HolderScore) -> _Tangent:
    """Return the tangent that replaces ``log(-phi)``, as a function of ``log z``, below it."""
    settings = penalties.PENALTY_SETTINGS
    z = np.linspace(1, settings.onset_fraction, 301)
    phi = score.phi_at(z)
    last = np.flatnonzero(np.minimum.accumulate(-phi) > settings.min_minus_phi)[-1]
    return _Tangent(np.log(z[last]), z[last] * score.phi_at(z[last], 1)[0] / phi[last])


def describe_resolution(dist: Tensor, data: Tensor) -> DataResolution | None:
    """Return the spread, resolution and ties of ``data``, or ``None`` if ``dist`` is discrete."""
    if is_discrete(dist):
        return None
    data, ndim_supp = floatX(data), dist.owner.op.ndim_supp
    rows = data.reshape((-1, data.shape[-1])) if ndim_supp else data.ravel()[:, None]
    resolution = build_data_resolution(rows, ndim_supp)
    if has_atoms(dist):
        # Ties on a point mass are expected, and do not indicate a degenerate fit.
        return replace(resolution, largest_tie_mask=pt.zeros_like(resolution.largest_tie_mask))
    return resolution


def build_log_densities(
    dist: Tensor, data: Tensor, gamma: float, data_resolution: DataResolution | None
) -> LogDensities:
    """Return the log densities of ``data``, with the shortest-half length as the atom width."""
    atom_width = None
    if data_resolution is not None and has_atoms(dist):
        atom_width = pt.exp(data_resolution.log_shorth_length)
    log_q = build_masked_logp(dist, floatX(data), atom_width)
    if gamma < NEGLIGIBLE_GAMMA:
        return LogDensities(log_q, pt.constant(floatX(0)))
    return LogDensities(log_q, build_log_power_integral(dist, gamma, atom_width))


@dataclass(frozen=True)
class PseudoLikelihood:
    """The log pseudo-likelihood at learning rate 1, and its intermediate quantities, as tensors.

    ``case_weights`` and ``case_weight_change`` are those of `Terms`. They do not affect the cap on
    pooling weights or ``data_resolution``.
    """

    score: HolderScore
    data_resolution: DataResolution | None
    observed_mask: Tensor
    log_q: Tensor
    log_integral: Tensor
    case_weights: Tensor | None = None
    case_weight_change: float = 0

    @cached_property
    def _unweighted_terms(self) -> Terms:
        terms = Terms.from_arrays(
            self.observed_mask, self.log_q, self.log_integral, self.score.gamma
        )
        if self.data_resolution is None:
            return terms
        untied_mask = terms.observed_mask & ~self.data_resolution.largest_tie_mask
        return replace(terms, tie_counts=self.data_resolution.tie_counts, untied_mask=untied_mask)

    @cached_property
    def _terms(self) -> Terms:
        terms = self._unweighted_terms
        if self.case_weights is None and not self.case_weight_change:
            return terms
        return replace(
            terms, case_weights=self.case_weights, case_weight_change=self.case_weight_change
        )

    def _pool_terms(self, *, is_capped: bool) -> PooledTerms:
        log_weights = floatX(self.score.rho) * self._terms.log_integral
        if is_capped and self.data_resolution is not None and log_weights.ndim > 0:
            log_weights = penalties.cap_log_pooling_weights(self._unweighted_terms, log_weights)
        return self._terms.pool_observations(log_weights, self.score.rho)

    @cached_property
    def _pooled(self) -> PooledTerms:
        return self._pool_terms(is_capped=True)

    @property
    def log_z(self) -> Tensor:
        """The log of the pooled normalised power ``z``, which estimates the inlier fraction."""
        return self._pooled.log_z

    @property
    def inlier_fraction(self) -> Tensor:
        """The smaller of ``z`` and the fraction of observations whose ``z_i`` is not negligible.

        With few observations or known scales, a close fit to the rest can hide an outlier in ``z``.
        """
        powers = self._unweighted_terms.normalised_powers
        is_inlier = (
            powers.terms * pt.exp(powers.shift) > penalties.PENALTY_SETTINGS.min_inlier_power
        )
        counted_fraction = self._unweighted_terms.average_values(floatX(is_inlier))
        return pt.minimum(pt.exp(self.log_z), counted_fraction)

    @property
    def log_effective_fraction(self) -> Tensor:
        """The log of the effective fraction of the data that carries the score."""
        return penalties.build_log_effective_fraction(
            self._terms, self.log_z, self.score.gamma, self.data_resolution
        )

    @property
    def degeneracy_penalty(self) -> Tensor:
        """The amount ``B`` that is subtracted from ``log(-S)``."""
        return penalties.build_degeneracy_penalty(
            self.log_effective_fraction, self._pooled, self.score.gamma, self.data_resolution
        )

    def _scale_log_score(self, log_score: Tensor) -> Tensor:
        gamma = self.score.gamma
        total = floatX(1 / (gamma * (1 + gamma))) * self._terms.observation_count * log_score
        # It is not finite if no observation is in the support, `I` diverges or `S` is positive.
        return pt.switch(abs(total) < np.inf, total, -np.inf)

    @property
    def _log_likelihood(self) -> Tensor:
        return self._terms.sum_values(pt.switch(self._terms.observed_mask, self.log_q.ravel(), 0))

    @cached_property
    def _log_minus_phi(self) -> Tensor:
        tangent = _find_linearisation_threshold(self.score)
        deficit = pt.minimum(self.log_z - tangent.log_z, 0)
        return pt.log(-self.score.phi(pt.exp(self.log_z - deficit))) + tangent.slope * deficit

    @property
    def without_penalty(self) -> Tensor:
        """`penalised_logp` with ``B = 0``. It keeps the cap and the linearisation."""
        return self._scale_log_score(self._log_minus_phi + self._pooled.log_integral)

    @property
    def penalty_slope_ratio(self) -> Tensor:
        """The factor by which the penalty multiplies the derivative in ``log z``."""
        penalty_slope = cast(Tensor, pt.grad(self.degeneracy_penalty, self.log_z))
        score_slope = cast(Tensor, pt.grad(self._log_minus_phi, self.log_z))
        return 1 - penalty_slope / score_slope

    @property
    def penalised_logp(self) -> Tensor:
        """``n / (gamma (1+gamma)) * (log(-S) - B)``, which is finite far from the data."""
        if self.score.gamma < NEGLIGIBLE_GAMMA:
            return self._log_likelihood
        log_score = self._log_minus_phi + self._pooled.log_integral
        total = self._scale_log_score(log_score - self.degeneracy_penalty)
        statistics = vars(self.data_resolution).values() if self.data_resolution else ()
        return fuse_scalar_graph(total, [self.log_integral, *statistics])

    @property
    def unpenalised_logp(self) -> Tensor:
        """``n / (gamma (1+gamma)) * log(-S)``, which has the optima of the paper's score."""
        if self.score.gamma < NEGLIGIBLE_GAMMA:
            return self._log_likelihood
        pooled = self._pool_terms(is_capped=False)
        log_minus_phi = pt.log(-self.score.phi(pt.exp(pooled.log_z)))
        return self._scale_log_score(log_minus_phi + pooled.log_integral)


def validate_power_integral(dist: Tensor, gamma: float) -> None:
    """Raise ``NotImplementedError`` if ``dist`` has no power integral."""
    if gamma >= NEGLIGIBLE_GAMMA:
        build_with_fixed_parents(lambda q: build_log_power_integral(q, gamma, pt.ones(())), dist)


def build_pseudo_logp(
    dist: Tensor, data: Tensor, score: HolderScore, learning_rate: Tensor
) -> Tensor:
    """Return the logp of a `Holder`: a scalar, or one term for each observation at gamma 0."""
    resolution = describe_resolution(dist, data)
    observed_mask = build_observed_mask(dist, floatX(data))
    densities = build_log_densities(dist, data, score.gamma, resolution)
    if score.gamma < NEGLIGIBLE_GAMMA:
        logp = learning_rate * pt.switch(observed_mask, densities.log_q, 0)
    else:
        logp = (
            learning_rate
            * PseudoLikelihood(score, resolution, observed_mask, *densities).penalised_logp
        )
    if resolution is not None:
        has_distinct_values = resolution.tie_counts.max() < observed_mask.sum()
        logp = check_parameters(logp, has_distinct_values, msg="data are not all equal")
    return cast(Tensor, PseudoLikelihoodMarker()(logp))
