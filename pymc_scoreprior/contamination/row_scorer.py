"""Compute the leave-one-out normal scores of a likelihood's rows from posterior draws."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import scipy
from pymc.distributions.mixture import MixtureRV
from pymc.distributions.moments.means import mean
from pymc.exceptions import UndefinedMomentException
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from pymc_scoreprior.contamination.likelihood import compute_row_logp
from pymc_scoreprior.contamination.normal_scores import (
    NormalScores,
    compute_log_mean,
    compute_resolution,
)
from pymc_scoreprior.contamination.two_groups import Contamination, estimate_contamination
from pymc_scoreprior.contamination.vague_density import compute_vague_logp
from pymc_scoreprior.graph.distributions import build_typical_value, has_atoms, is_atom, is_discrete
from pymc_scoreprior.likelihood.discovery import Likelihood

# A tail probability computed as `1 - cdf` is zero below this value.
_LOG_TAIL_UNDERFLOW = np.log(1e-16)
# The simulated data sets a call, and the limits on their total number and size.
_REPLICATE_COUNT, _MAX_SIMULATION_COUNT, _MAX_SIMULATED_VALUES = 10, 1000, 5_000_000
# Below this simulated tail probability, the tail is extrapolated.
_MIN_RANKED_PROBABILITY = 0.03
# The scale of the exponential lower tail of `log q` for a Cauchy density. It is 1 for a Normal.
_CAUCHY_TAIL_SCALE = 2.0
_MAX_LOCATION = 1e100


def _compute_loo_log_weights(row_logp: np.ndarray) -> np.ndarray:
    """Return normalised, truncated importance weights that leave each row out (Ionides, 2008)."""
    weights = np.exp(np.nan_to_num(row_logp.min(axis=0) - row_logp))
    weights = np.minimum(weights, weights.mean(axis=0) * np.sqrt(len(weights)))
    return np.log(weights / weights.sum(axis=0))


def _build_log_tails(
    dist: TensorVariable, data: TensorVariable, resolution: TensorVariable, log_q: TensorVariable
) -> list[Any]:
    """Return `log P(Y <= y)` and `log P(Y >= y)`, with `y` standing for its rounding interval."""
    if dist.owner.op.ndim_supp or isinstance(dist.owner.op, MixtureRV | pm.Categorical):
        raise NotImplementedError("An unlikely value of this family need not be in a tail.")
    if is_discrete(dist):
        counts = pt.switch(log_q > -np.inf, data, 0).astype(dist.dtype)
        return [pm.logcdf(dist, counts), pt.logaddexp(pm.logccdf(dist, counts), log_q)]
    log_upper = pm.logccdf(dist, data - resolution / 2)
    if has_atoms(dist):
        log_atom = pt.switch(is_atom(dist, data), pm.logp(dist, data), -np.inf)
        log_upper = pt.logaddexp(log_upper, log_atom)
    return [pm.logcdf(dist, data + resolution / 2), log_upper]


def _has_vector_parameters(draws: TensorVariable) -> bool:
    """Return whether `draws` uses a sampler that is slow unless compiled, as Dirichlet's is."""
    ops = (variable.owner.op for variable in ancestors([draws]) if variable.owner)
    return any(isinstance(op, RandomVariable) and any(op.ndims_params) for op in ops)


class RowScorer:
    """Computes the `NormalScores` of one likelihood from posterior draws.

    The scores come from the CDF. Without one, each row's density is ranked among those of simulated
    values; and without a sampler either, it is compared with the median row's.

    Parameters
    ----------
    likelihood
        The likelihood, after `substitute_value_vars`.
    compile_function
        Compiles `(outputs, *inputs)` into a function of one draw followed by `inputs`.
    """

    def __init__(
        self, likelihood: Likelihood, compile_function: Callable, rng: np.random.Generator
    ) -> None:
        self.likelihood, self._compile_function = likelihood, compile_function
        dist = likelihood.dist
        self.has_atoms = has_atoms(dist)
        data, resolution = pt.tensor(shape=likelihood.get_values().shape), pt.dscalar()
        log_q = likelihood.build_log_q(data)
        self._compute_log_q_at = compile_function([log_q.ravel()], data)
        self._compute_tails = self._simulate = None
        try:
            tails = _build_log_tails(dist, data, resolution, log_q)
        except NotImplementedError:
            replicates = likelihood.build_replicates(rng, _REPLICATE_COUNT)
            is_above = (data > build_typical_value(dist)).reshape((log_q.size, -1))[:, 0]
            replicate_log_q = likelihood.build_log_q(replicates).reshape((_REPLICATE_COUNT, -1))
            options = {"mode": None} if _has_vector_parameters(replicates) else {}
            self._simulate = compile_function([replicate_log_q, is_above], data, **options)
        else:
            outputs = [output.ravel() for output in (log_q, *tails)]
            self._compute_tails = compile_function(outputs, data, resolution)

    def compute_log_q(self, draws: Sequence[Any]) -> np.ndarray:
        """Return the log density of each row (second axis) at each draw."""
        observed = self.likelihood.get_values()
        return np.array([self._compute_log_q_at(draw, observed)[0] for draw in draws])

    def compute_scores(self, draws: Sequence[Any], log_contamination: np.ndarray) -> NormalScores:
        """Return the scores, from draws of the posterior under `log_contamination`."""
        if self._compute_tails is None:
            scores = self._compute_from_ranks(draws)
        else:
            scores = self._compute_from_tails(self._compute_tails, draws, log_contamination)
        # A row that is impossible at every draw is infinitely far out, on either side.
        is_impossible = (scores.log_density == -np.inf) & ~np.isinf(scores.z)
        scores.z[is_impossible] = np.inf
        is_missing = ~self.likelihood.get_observed_mask().ravel()
        scores.z[is_missing] = scores.log_density[is_missing] = np.nan
        return scores

    def _compute_from_tails(
        self, compute_tails: Callable, draws: Sequence[Any], log_contamination: np.ndarray
    ) -> NormalScores:
        observed = self.likelihood.get_values()
        resolution = compute_resolution(observed)
        values = np.array([compute_tails(draw, observed, resolution) for draw in draws])
        log_q, log_lower, log_upper = values.transpose(1, 0, 2)
        # A case weight above 1 may be a frequency, of which one case is left out.
        left_out_weights = np.minimum(self.likelihood.get_case_weights(), 1)
        row_logp = left_out_weights * compute_row_logp(log_q, log_contamination)
        log_weights = _compute_loo_log_weights(row_logp)
        log_density = compute_log_mean(log_q, log_weights)
        log_tails = np.array(
            [compute_log_mean(np.fmin(tail, 0), log_weights) for tail in (log_lower, log_upper)]
        )
        # Where a tail underflows, it falls off as the density does.
        log_density_drop = log_density - np.median(log_density)
        approximation = np.fmin(log_density_drop, _LOG_TAIL_UNDERFLOW)
        log_tails = np.where(log_tails > -np.inf, log_tails, approximation)
        lower_z, upper_z = scipy.special.ndtri_exp(np.minimum(log_tails, np.log(0.5)))
        cdf_interval = np.array([-np.expm1(log_tails[1]), np.exp(log_tails[0])])

        (location,) = self.compute_locations(draws[-1:])
        return NormalScores(log_density, lower_z - upper_z, cdf_interval, location)

    def compute_locations(self, draws: Iterable[Any]) -> np.ndarray:
        """Return an increasing function of each row's predicted value, at each draw.

        It is the normal score of one value that is common to all rows, negated. Without a CDF it
        is zero.
        """
        observed = self.likelihood.get_values()
        if self._compute_tails is None:
            return np.array([np.zeros(self.likelihood.get_observed_mask().size) for _ in draws])
        distinct = np.unique(observed[np.isfinite(observed)])
        common_value = np.full(observed.shape, distinct[(len(distinct) - 1) // 2])
        log_cdf = [self._compute_tails(draw, common_value, 0.0)[1] for draw in draws]
        return np.clip(
            np.nan_to_num(-scipy.special.ndtri_exp(log_cdf)), -_MAX_LOCATION, _MAX_LOCATION
        )

    def _compute_from_ranks(self, draws: Sequence[Any]) -> NormalScores:
        log_q = self.compute_log_q(draws)
        log_density = compute_log_mean(log_q, np.array(-np.log(len(log_q))))
        try:
            log_tail, is_above = self._simulate_log_tail(draws, log_q)
        except NotImplementedError, ValueError:  # No sampler, or a rate too large to draw from.
            log_tail = np.minimum(log_density - np.median(log_density), 0) / _CAUCHY_TAIL_SCALE
            observed = self.likelihood.get_values().reshape(len(log_density), -1)[:, 0]
            is_above = observed > np.nanmedian(observed)
        if is_discrete(self.likelihood.dist):
            log_tail = np.maximum(log_tail, log_density)
        distance = -scipy.special.ndtri_exp(log_tail - np.log(2))
        z = np.where(is_above, distance, -distance)
        return NormalScores(log_density, z, None, np.zeros(len(z)))

    def _simulate_log_tail(
        self, draws: Sequence[Any], log_q: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the log probability of a density at most each row's, and the row's side."""
        assert self._simulate is not None
        observed = self.likelihood.get_values()
        simulation_count = np.clip(
            _MAX_SIMULATED_VALUES // observed.size, 100, _MAX_SIMULATION_COUNT
        )
        call_count = simulation_count // _REPLICATE_COUNT
        differences = []
        for index in np.arange(call_count) * len(draws) // call_count:
            replicate_log_q, is_above = self._simulate(draws[index], observed)
            differences.append(replicate_log_q - log_q[index])
        difference = np.concatenate(differences)
        probability = (difference <= 1e-9).mean(axis=0)

        # The lower tail of a log density is close to exponential. Its scale is pooled over rows.
        threshold = np.quantile(difference, _MIN_RANKED_PROBABILITY, axis=0, method="lower")
        excess = (threshold - difference)[:, probability >= _MIN_RANKED_PROBABILITY]
        excess = excess[(excess > 0) & (excess < np.inf)]
        tail_scale = max(excess.mean(), 1) if excess.size else 1
        extrapolated = np.log(_MIN_RANKED_PROBABILITY) - np.maximum(threshold, 0) / tail_scale
        is_ranked = probability >= _MIN_RANKED_PROBABILITY
        return np.where(is_ranked, np.log(probability), extrapolated), is_above

    def compute_expected(self, draws: Sequence[Any]) -> np.ndarray:
        """Return the posterior median of each row's mean, or failing that of its support point."""
        try:
            expected = mean(self.likelihood.dist)
        except NotImplementedError, UndefinedMomentException:
            expected = build_typical_value(self.likelihood.dist)
        evaluate = self._compile_function([expected])
        median = np.median([evaluate(draw)[0] for draw in draws], axis=0)
        values = np.broadcast_to(median, self.likelihood.get_values().shape)
        return values.reshape(self.likelihood.get_observed_mask().size, -1)

    def exclude_rows(self, is_excluded: np.ndarray) -> Contamination:
        """Return the contamination in which the outliers are `is_excluded`, for certain."""
        return Contamination.from_exclusion(is_excluded)

    def estimate_contamination(self, scores: Any) -> Contamination:
        """Return the contamination that the result of `compute_scores` implies."""
        vague_logp = compute_vague_logp(self.likelihood)
        return estimate_contamination(scores, vague_logp, self.likelihood.get_effective_weights())
