"""Choose the learning rate at which a score's posterior intervals have their stated coverage.

The posterior's covariance is the estimate's sampling covariance when the sensitivity `J` of the
weighted score equals the variability `K` of its gradient. Both are measured at posterior draws,
along the difference between two draws. That gives `trace(C J)` and `trace(C K)` for the
posterior covariance `C`, with no matrix formed and no joint mode needed.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt

from pymc_scoreprior.inference.modes import Mode, draw_from_modes
from pymc_scoreprior.likelihood.defaults import compute_exact_learning_rate
from pymc_scoreprior.likelihood.discovery import Likelihood

_PROBE_COUNT = 100
# The finite difference, as a fraction of the distance between two draws.
_STEP = 0.05
# Prior sample size: the log learning rate is shrunk towards its value under a correct model, with
# weight `_PRIOR_COUNT / (n + _PRIOR_COUNT)`.
_PRIOR_COUNT = 4
_MAX_ROUND_COUNT = 5
# The learning rate seldom depends much on the posterior that measures it, so a change by less
# than this factor is final. One round changes it by at most the other two.
_CONVERGED_RATIO, _MAX_DECREASE, _MAX_INCREASE = 1.5, 8.0, 4.0


class Probes(NamedTuple):
    draws: np.ndarray
    directions: np.ndarray
    """As many differences between two draws."""


class _Traces(NamedTuple):
    sensitivity: float
    variability: float
    inlier_fraction: float
    penalty_slope_ratio: float


def draw_probes(modes: Sequence[Mode], rng: np.random.Generator) -> Probes:
    draws, first, second = (draw_from_modes(modes, _PROBE_COUNT, rng) for _ in range(3))
    directions = (first - second) * modes[0].target.objective.is_continuous
    if not modes[0].is_near_normal:
        # In a funnel, the correlations come from the residuals and would bias `J`.
        directions *= rng.choice([-1, 1], directions.shape)
    return Probes(draws, directions)


class Calibrator:
    """Measures the learning rate of one likelihood's score.

    `compile_function` compiles `(outputs, *inputs)` into a function of a draw and `inputs`.
    """

    def __init__(
        self, likelihood: Likelihood, compile_function: Callable, rng: np.random.Generator
    ) -> None:
        self.likelihood, self.default_rate = likelihood, float(likelihood.learning_rate.get_value())
        dist, observed = likelihood.dist, likelihood.get_values()
        dimension = observed.shape[-1] if dist.owner.op.ndim_supp else 1
        self._exact_rate = compute_exact_learning_rate(dist, likelihood.score.gamma, dimension)
        self._observed_mask = likelihood.get_observed_mask().ravel()

        data = pt.tensor(shape=observed.shape)
        case_weights = pt.tensor(shape=self._observed_mask.shape)
        pseudo = replace(likelihood.build_pseudo_likelihood(data), case_weights=case_weights)
        # The degeneracy penalty is not smooth enough for the traces, so it is one factor.
        total = pseudo.without_penalty
        outputs = [
            total,
            pt.grad(total, case_weights),
            pt.exp(pseudo.log_z),
            pseudo.penalty_slope_ratio,
        ]
        self._evaluate = compile_function(outputs, data, case_weights)
        self._simulate = None
        if self._exact_rate is None or not all(pseudo.log_integral.type.broadcastable):
            self._simulate = compile_function([likelihood.build_replicates(rng, 1)[0]])

    def _compute_traces(self, probes: Probes, data_sets: Iterable) -> _Traces | None:
        """Return the means over the probes, or `None` if the data say nothing along them."""
        ones, rows = np.ones(len(self._observed_mask)), []
        for x, step, y in zip(probes.draws, _STEP * probes.directions, data_sets, strict=False):
            total_behind, effects_behind, _, _ = self._evaluate(x - step, y, ones)
            total, _, inlier_fraction, penalty_slope_ratio = self._evaluate(x, y, ones)
            total_ahead, effects_ahead, _, _ = self._evaluate(x + step, y, ones)
            slopes = (effects_ahead - effects_behind)[self._observed_mask] / 2
            # The difference between two draws has twice the posterior's covariance.
            sensitivity = (2 * total - total_behind - total_ahead) / (2 * _STEP**2)
            variability = len(slopes) * slopes.var(ddof=1) / (2 * _STEP**2)
            rows.append([sensitivity, variability, inlier_fraction, penalty_slope_ratio])
        finite_rows = np.array(rows)[np.isfinite(rows).all(axis=1)]
        return _Traces(*finite_rows.mean(axis=0)) if finite_rows[:, 1].sum() > 0 else None

    def _estimate_clean_rate(self, probes: Probes, is_missing: np.ndarray) -> float:
        """Return the learning rate that is right if the model is."""
        if self._simulate is None:
            return self._exact_rate or self.default_rate
        data_sets = (np.where(is_missing, np.nan, self._simulate(x)[0]) for x in probes.draws)
        try:
            traces = self._compute_traces(probes, data_sets)
        except NotImplementedError, ValueError:  # No sampler, or a rate too large to draw from.
            return self.default_rate
        if traces is None or traces.sensitivity <= 0:
            return self.default_rate
        return min(traces.sensitivity / traces.variability, self._exact_rate or np.inf)

    def estimate_rate(self, probes: Probes, rate: float) -> float | None:
        """Return the learning rate from probes of the posterior at `rate`, if they measure it.

        It never exceeds the rate for clean data times the inlier fraction: data that look tidier
        than the model do so by chance.
        """
        observed, n = self.likelihood.get_values(), int(self._observed_mask.sum())
        traces = self._compute_traces(probes, repeat(observed))
        if traces is None:
            return None
        clean_rate = self._estimate_clean_rate(probes, np.isnan(observed))
        clean_rate *= min(traces.inlier_fraction, 1)
        # Draws are not the truth, which lowers the ratio by about the parameters per observation.
        parameter_count = np.clip(rate * traces.sensitivity, 0, n)
        ratio = traces.sensitivity / traces.variability * (1 + parameter_count / n)
        misfit = np.clip(ratio / clean_rate, 1e-3, 1) ** (n / (n + _PRIOR_COUNT))
        return clean_rate * misfit / max(traces.penalty_slope_ratio, 1)


@dataclass(frozen=True)
class CalibratedRate:
    value: float
    has_converged: bool = False
    too_low: float | None = None
    """The last rate that called for a higher one."""
    too_high: float | None = None

    @property
    def is_bracketed(self) -> bool:
        return self.too_low is not None and self.too_high is not None

    def update(self, estimate: float | None) -> CalibratedRate:
        """Return the next rate. One that oscillates, as a mixture's can, is found by bisection."""
        if estimate is None:
            return self
        ratio = np.clip(estimate / self.value, 1 / _MAX_DECREASE, _MAX_INCREASE)
        if 1 / _CONVERGED_RATIO < ratio < _CONVERGED_RATIO:
            return replace(self, value=estimate, has_converged=True)
        too_low = self.value if ratio > 1 else self.too_low
        too_high = self.value if ratio < 1 else self.too_high
        if too_low is None or too_high is None:
            return CalibratedRate(self.value * ratio, False, too_low, too_high)
        has_converged = too_high / too_low < _CONVERGED_RATIO
        return CalibratedRate(np.sqrt(too_low * too_high), has_converged, too_low, too_high)


def calibrate_learning_rates(
    calibrators: Mapping[str, Calibrator], get_probes: Callable[[dict[str, float]], Probes]
) -> dict[str, CalibratedRate]:
    """Iterate each learning rate to one that confirms itself. `get_probes` takes the rates.

    A rate that is still falling or rising after the last round is feeding on its own effect on the
    posterior, and the default is returned in its place.
    """
    rates = {name: CalibratedRate(each.default_rate) for name, each in calibrators.items()}
    for _ in range(_MAX_ROUND_COUNT):
        probes = get_probes({name: rate.value for name, rate in rates.items()})
        previous = rates
        rates = {
            name: rate.update(calibrators[name].estimate_rate(probes, rate.value))
            for name, rate in previous.items()
        }
        if all(rate.has_converged or rate is previous[name] for name, rate in rates.items()):
            break
    for name, rate in rates.items():
        if not (rate.has_converged or rate.is_bracketed):
            rates[name] = CalibratedRate(calibrators[name].default_rate)
    return rates
