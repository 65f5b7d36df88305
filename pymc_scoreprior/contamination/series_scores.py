"""The normal scores and the contamination of a series, whose values are also its predictors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from pymc_scoreprior.contamination.normal_scores import NormalScores
from pymc_scoreprior.contamination.row_scorer import RowScorer
from pymc_scoreprior.contamination.spike_filter import SpikeFilter
from pymc_scoreprior.contamination.two_groups import Contamination, compute_normal_logp
from pymc_scoreprior.contamination.vague_density import compute_vague_logp
from pymc_scoreprior.likelihood.discovery import Likelihood
from pymc_scoreprior.likelihood.series import Autoregression, find_dependent_rows


@dataclass(frozen=True)
class SeriesScores(NormalScores):
    expected: np.ndarray
    is_shock: np.ndarray


class SeriesScorer(RowScorer):
    """Scores each value against its forecast from the earlier values that are not spikes.

    In the contamination, a spike and the rows that it predicts are excluded, but only the spike is
    an outlier. A shock has a finite log density, and remains the lag of later rows.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        series: Autoregression,
        compile_function: Callable,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(likelihood, compile_function, rng)
        self._order = series.order
        self._compute_parameters = compile_function(
            [series.constant, series.coefficients, series.sigma]
        )

    def compute_scores(self, draws: Sequence[Any], log_contamination: np.ndarray) -> SeriesScores:
        """Return the scores at the parameters' posterior medians."""
        values = self.likelihood.get_values()
        batch_shape = values.shape[:-1]
        parameter_draws = zip(*map(self._compute_parameters, draws), strict=True)
        constant, coefficients, sigma = (np.median(each, axis=0) for each in parameter_draws)
        constant, sigma = (
            np.broadcast_to(constant, batch_shape),
            np.broadcast_to(sigma, batch_shape),
        )
        coefficients = np.broadcast_to(coefficients, (*batch_shape, self._order))
        forecasts = [
            SpikeFilter(constant.item(index), coefficients[index], sigma.item(index)).forecast(
                values[index]
            )
            for index in np.ndindex(batch_shape)
        ]
        mean, sd, is_shock = map(np.concatenate, zip(*forecasts, strict=True))
        z = (values.ravel() - mean) / sd
        log_density = compute_normal_logp(values.ravel(), mean, sd)
        cdf_interval = np.array([scipy.special.ndtr(z)] * 2)
        return SeriesScores(log_density, z, cdf_interval, np.zeros(len(z)), mean, is_shock)

    def compute_expected(self, draws: Sequence[Any]) -> np.ndarray:
        return self.compute_scores(draws, np.zeros(0)).expected[:, None]

    def exclude_rows(self, is_excluded: np.ndarray) -> Contamination:
        is_unknown = is_excluded.reshape(self.likelihood.get_values().shape)
        is_dependent = find_dependent_rows(is_unknown, self._order).ravel()
        is_dependent &= self.likelihood.get_counted_mask().ravel()
        log_density = np.where(is_excluded | is_dependent, np.inf, -np.inf)
        return Contamination(log_density, is_excluded.astype(float))

    def estimate_contamination(self, scores: SeriesScores) -> Contamination:
        estimated = super().estimate_contamination(scores)
        is_shock = estimated.is_outlier & scores.is_shock
        log_density = self.exclude_rows(estimated.is_outlier & ~is_shock).log_density
        log_density[is_shock] = compute_vague_logp(self.likelihood)[is_shock]
        return Contamination(log_density, estimated.outlier_probability)


def create_scorer(
    likelihood: Likelihood, compile_function: Callable, rng: np.random.Generator
) -> RowScorer:
    """Return the `RowScorer` that suits `likelihood`."""
    if likelihood.series is None:
        return RowScorer(likelihood, compile_function, rng)
    return SeriesScorer(likelihood, likelihood.series, compile_function, rng)
