"""The terms of an empirical Hölder score, one for each observation."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import floatX
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph.distributions import MAX_COUNT, build_typical_value, is_discrete
from pymc_scoreprior.graph.log_space import apply_where
from pymc_scoreprior.graph.ops.logsumexp import build_fused_logsumexp
from pymc_scoreprior.graph.ops.sums import PowerSums, build_fused_sums, build_plain_sums
from pymc_scoreprior.graph.ops.surrogate import SurrogateGradient
from pymc_scoreprior.graph.parsing import Mixture, parse_distribution
from pymc_scoreprior.graph.tensors import apply_op
from pymc_scoreprior.integrals.dispatch import build_log_density
from pymc_scoreprior.scores.mixtures import is_transposable, transpose_mixture

# A log density below this has robustness weight 0 at any gamma, and its gradient may overflow.
_MIN_LOG_DENSITY = np.float64(-1e100)


def _reduce_event_axes(condition: Tensor, dist: Tensor) -> Tensor:
    return condition.all(axis=tuple(range(-dist.owner.op.ndim_supp, 0)))


def build_observed_mask(dist: Tensor, data: Tensor) -> Tensor:
    """Return, for each observation, whether none of its values is missing."""
    return _reduce_event_axes(~pt.isnan(data), dist)


def build_masked_logp(dist: Tensor, data: Tensor, atom_width: Tensor | None = None) -> Tensor:
    """Return ``log q``, which is ``-inf`` with a zero gradient at missing and impossible values."""
    parsed = parse_distribution(dist)
    if isinstance(parsed, Mixture) and is_transposable(parsed):
        ndim = max(dist.ndim, data.ndim)
        mixture = transpose_mixture(parsed, ndim)
        log_q = build_masked_logp(mixture.components, pt.atleast_Nd(data, n=ndim + 1))
        return build_fused_logsumexp(mixture.log_weights + log_q)

    is_valid = abs(data) < np.inf
    if is_discrete(dist):
        is_valid = (abs(data) < MAX_COUNT) & pt.eq(data, pt.floor(data))
    data = pt.switch(is_valid, data, 0).astype(dist.dtype)
    log_q = disconnected_grad(build_log_density(dist, data, atom_width))
    is_usable = _reduce_event_axes(is_valid, dist) & (log_q > _MIN_LOG_DENSITY) & (log_q < np.inf)
    typical_value = disconnected_grad(build_typical_value(dist)).astype(dist.dtype)

    def build_logp(values: Tensor) -> Tensor:
        return apply_op(SurrogateGradient(), log_q, build_log_density(dist, values, atom_width))[0]

    return apply_where(is_usable, build_logp, data, typical_value, -np.inf, parsed.op.ndim_supp)


class PooledTerms(NamedTuple):
    """The two arguments of the empirical score ``phi(z) I``, in logs."""

    log_integral: Tensor
    log_z: Tensor


@dataclass(frozen=True)
class Terms:
    """Flat vectors over the observations, from which ``I`` and ``z`` are pooled."""

    observed_mask: Tensor
    log_power: Tensor
    """``log(q_i**gamma)``."""
    log_integral: Tensor
    """``log(I_i)``, which is a scalar if it is the same for all observations."""
    tie_counts: Tensor
    """The number of observations that have the same value, or 1 if ties are ignored."""
    untied_mask: Tensor
    """Whether an observation is neither missing nor part of the largest tie."""
    case_weights: Tensor | None = None
    """The weight of each observation in every sum. The default is 1."""
    case_weight_change: float = 0
    """If not 0, results are vectors, whose entry ``i`` has this added to case weight ``i``."""

    @classmethod
    def from_arrays(
        cls, observed_mask: Tensor, log_q: Tensor, log_integral: Tensor, gamma: float
    ) -> Terms:
        """Broadcast and flatten the arrays, ignoring ties."""
        if all(log_integral.type.broadcastable):
            log_integral = log_integral.squeeze()
        else:
            log_integral = _flatten_like(log_integral, log_q)
        mask = _flatten_like(observed_mask, log_q)
        return cls(mask, gamma * log_q.ravel(), log_integral, tie_counts=mask, untied_mask=mask)

    def sum_values(self, values: Tensor) -> Tensor:
        """Return the case-weighted sum of ``values``, which are 0 at missing observations."""
        total = (values if self.case_weights is None else self.case_weights * values).sum()
        return total + self.case_weight_change * values if self.case_weight_change else total

    @property
    def observation_count(self) -> Tensor:
        return self.sum_values(floatX(self.observed_mask))

    def average_values(self, values: Tensor) -> Tensor:
        """Return the case-weighted mean of ``values``, without the missing observations."""
        return self.sum_values(pt.switch(self.observed_mask, values, 0)) / self.observation_count

    def _build_sums(self, x: Tensor, weights: Tensor) -> PowerSums:
        if self.case_weights is None and not self.case_weight_change:
            return build_fused_sums(x, self.tie_counts, weights)
        return build_plain_sums(x, self.tie_counts, weights, self.sum_values)

    @cached_property
    def normalised_powers(self) -> PowerSums:
        """The sums of ``z_i = q_i**gamma / I_i``, with ``untied_mask`` as the weights."""
        if self.log_integral.ndim:
            return self._build_sums(self.log_power - self.log_integral, self.untied_mask)
        sums = self._build_sums(self.log_power, self.untied_mask)
        return sums._replace(shift=sums.shift - self.log_integral)

    def pool_observations(self, log_pooling_weights: Tensor, rho: float) -> PooledTerms:
        """Return ``I = mean(a_i)**(1 / rho)`` and ``z``, the mean of ``z_i`` weighted by ``a_i``.

        The pooling weights ``a_i`` are ``I_i**rho``, unless they were capped.
        """
        powers, count = self.normalised_powers, self.observation_count
        if log_pooling_weights.ndim == 0:
            log_mean_weight, mean_power = log_pooling_weights, powers.total / count
        else:
            log_weights = pt.switch(self.observed_mask, log_pooling_weights, -np.inf)
            weights = self._build_sums(log_weights, powers.terms)
            log_mean_weight = weights.shift + pt.log(weights.total / count)
            mean_power = weights.weighted / weights.total
        return PooledTerms(log_mean_weight / floatX(rho), powers.shift + pt.log(mean_power))


def _flatten_like(values: Tensor, reference: Tensor) -> Tensor:
    if values.type.broadcastable != reference.type.broadcastable:
        values = pt.broadcast_to(values, reference.shape)
    return values.ravel()
