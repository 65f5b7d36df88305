"""Parallel tempering over subsets of the rows, which gives draws and the marginal likelihood.

A level with fraction `f` holds that fraction of the rows, so the levels lead from the prior to the
posterior. With few rows, components move freely between clusters, and swaps carry those moves up.
An isolated row would change the posterior abruptly on entry. So it is in every level, with its
density raised to the power `f`.
"""

from typing import NamedTuple

import numpy as np
import scipy

from ..scales import estimate_spread
from .kernel import States, run_iterations
from .specification import Specification

# A row is isolated if it is this many robust standard deviations from the median and from the
# isolated rows before it. Each one distorts the lower levels a little, so their number is limited.
_MIN_ISOLATION, _MAX_ISOLATED_COUNT = 2.0, 8
# Round trips are fastest for their cost when about half of the swaps are rejected.
_TARGET_REJECTION = 0.5
_INITIAL_LEVEL_COUNT, _MIN_LEVEL_COUNT = 16, 4
# In the adaptation of the levels, the prior stands this far below the lowest log fraction.
_PRIOR_LOG_DISTANCE = 3.0
# The share of the tuning cycles in each round, after which the levels are adapted.
_ROUND_SHARES = np.array([1, 1, 1, 2, 2, 4, 8, 13]) / 32
_MIN_ROUND_CYCLES = 8


class Draws(NamedTuple):
    """Draws in the unit of the data. `covariance` does not include the variance floor."""

    weight: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray


class Run(NamedTuple):
    draws: Draws
    log_marginal_likelihood: float


class Chain:
    """An independent replicate of the sampler, with its own order of the rows and its own levels.

    It is tuned for about `tune` cycles when it is created. Each call of `run` continues it.
    """

    def __init__(
        self,
        specification: Specification,
        component_count: int,
        tune: int,
        rng: np.random.Generator,
    ) -> None:
        self._specification, self._rng = specification, rng
        isolated = _find_isolated_rows(specification.rows)
        order = _order_rows(specification.rows, rng)
        order = np.r_[isolated, order[~np.isin(order, isolated)]]
        standardised = (specification.rows[order] - specification.centre) / specification.scale
        self._columns = np.ascontiguousarray(standardised.T)
        self._floor = specification.variance_floor / specification.scale**2
        self._isolated_count = len(isolated)

        lowest = 1 / (len(order) + (standardised**2).max())
        self._fractions = np.r_[0, np.geomspace(lowest, 1, _INITIAL_LEVEL_COUNT - 1)]
        self._states = _create_states(_INITIAL_LEVEL_COUNT, component_count, len(self._floor))
        self._state_indices = np.arange(_INITIAL_LEVEL_COUNT)
        for share in _ROUND_SHARES:
            _, log_ratios = self._advance(1, max(round(share * tune), _MIN_ROUND_CYCLES))
            self._adapt_levels(log_ratios)

    def run(self, draw_count: int, cycles_per_draw: int) -> Run:
        states, log_ratios = self._advance(draw_count, cycles_per_draw)
        centre, scale = self._specification.centre, self._specification.scale
        factor = scale[:, None] * states.factor
        draws = Draws(np.exp(states.log_weight), centre + scale * states.mean, factor @ factor.mT)
        log_jacobian = len(self._specification.rows) * np.log(scale).sum()
        log_evidence = sum(_solve_bridge(*pair) for pair in log_ratios.transpose(1, 2, 0))
        return Run(draws, float(log_evidence - log_jacobian))

    def _advance(self, draw_count: int, cycles_per_draw: int) -> tuple[States, np.ndarray]:
        """Return the top level's draws and the `log_ratios` of `run_iterations`."""
        other_count = self._columns.shape[1] - self._isolated_count
        row_counts = self._isolated_count + (self._fractions * other_count).astype(np.int64)
        draws = _create_states(draw_count, *self._states.mean.shape[1:])
        log_ratios = np.empty((draw_count * cycles_per_draw, len(self._fractions) - 1, 2))
        run_iterations(
            self._columns,
            self._floor,
            self._isolated_count,
            self._fractions,
            row_counts,
            self._states,
            self._state_indices,
            draws,
            log_ratios,
            int(self._rng.integers(2**32)),
        )
        return draws, log_ratios

    def _adapt_levels(self, log_ratios: np.ndarray) -> None:
        """Respace the levels so that every pair rejects `_TARGET_REJECTION` of its swaps."""
        acceptance = np.exp(np.minimum(log_ratios[..., 0] - log_ratios[..., 1], 0))
        # The small term keeps the cumulative rejection strictly increasing.
        rejection = np.r_[0, np.cumsum(1 - np.nanmean(acceptance, axis=0) + 1e-6)]
        level_count = max(int(np.ceil(rejection[-1] / _TARGET_REJECTION)) + 1, _MIN_LEVEL_COUNT)
        targets = np.linspace(0, rejection[-1], level_count)
        log_fractions = np.log(self._fractions[1:])
        log_fractions = np.r_[log_fractions[0] - _PRIOR_LOG_DISTANCE, log_fractions]
        self._fractions = np.r_[0, np.exp(np.interp(targets[1:], rejection, log_fractions))]
        sources = self._state_indices[np.searchsorted(rejection, targets)]
        self._states = States(*(array[sources] for array in self._states))
        self._state_indices = np.arange(level_count)


def _create_states(count: int, component_count: int, size: int) -> States:
    shape = (count, component_count)
    return States(
        log_weight=np.full(shape, -np.log(component_count)),
        mean=np.zeros((*shape, size)),
        factor=np.tile(np.eye(size), (*shape, 1, 1)),
    )


def _find_isolated_rows(rows: np.ndarray) -> list[int]:
    """Return the first rows of a farthest-first traversal from the median: at least one."""
    spread = estimate_spread(rows)
    distances = np.linalg.norm((rows - np.median(rows, axis=0)) / spread, axis=1)
    isolated: list[int] = []
    while len(isolated) < _MAX_ISOLATED_COUNT:
        isolated.append(int(distances.argmax()))
        new_distances = np.linalg.norm((rows - rows[isolated[-1]]) / spread, axis=1)
        distances = np.minimum(distances, new_distances)
        if distances.max() < _MIN_ISOLATION:
            break
    return isolated


def _order_rows(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a random order of the rows in which every prefix is a stratified sample."""
    spatial_order = scipy.spatial.KDTree(rows / estimate_spread(rows), leafsize=1).indices
    positions = scipy.stats.qmc.Halton(1, rng=rng).random(len(rows))[:, 0]
    return spatial_order[positions.argsort().argsort()]


def _solve_bridge(at_lower: np.ndarray, at_upper: np.ndarray) -> float:
    """Return the log ratio of two levels' normalising constants, by Bennett's acceptance ratio.

    The arguments are the log ratios of the levels' densities, at equally many draws from each.
    """

    def compute_imbalance(log_ratio: float) -> float:
        forward = scipy.special.expit(at_lower - log_ratio)
        return forward.sum() - scipy.special.expit(log_ratio - at_upper).sum()

    # Beyond both medians by this margin, one of the sums is surely the larger.
    margin = 40.0
    lower, upper = np.sort([np.median(at_lower), np.median(at_upper)])
    return scipy.optimize.brentq(compute_imbalance, lower - margin, upper + margin, maxiter=1000)
