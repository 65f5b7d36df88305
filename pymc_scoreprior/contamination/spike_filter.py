"""Forecast each value of an autoregression from the earlier values that are not spikes.

A *spike* is a wrong value that the process never took. A *shock* is a large innovation, from which
the process continues. A Kalman filter skips the first kind and restarts at the second.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

# A value this many standard deviations from its forecast is not used to forecast others. The
# forecasts are valid at any cut-off, so this does not decide which values are outliers.
_MAX_SCORE = 3.0
# A shock is told from a spike by the forecasts of this many further values.
_HORIZON = 6
# An initial value has no forecast, so it is compared with this many values from the start.
_INITIAL_WINDOW = 20


class Forecasts(NamedTuple):
    mean: np.ndarray
    sd: np.ndarray
    is_shock: np.ndarray


class _State(NamedTuple):
    """The distribution of the latest values, most recent first."""

    mean: np.ndarray
    covariance: np.ndarray

    @property
    def sd(self) -> float:
        return np.sqrt(self.covariance[0, 0])

    def observe(self, value: float) -> _State:
        gain = self.covariance[0] / self.covariance[0, 0]
        mean = self.mean + gain * (value - self.mean[0])
        return _State(mean, self.covariance - np.outer(gain, self.covariance[0]))

    def restart(self, value: float) -> _State:
        """Return the state with `value` as its latest, which says nothing of the earlier ones."""
        covariance = self.covariance.copy()
        covariance[0] = covariance[:, 0] = 0
        return _State(np.r_[value, self.mean[1:]], covariance)


@dataclass(frozen=True)
class SpikeFilter:
    """The parameters of one series, as in `likelihood.series.Autoregression`."""

    constant: float
    coefficients: np.ndarray
    sigma: float

    def _predict(self, state: _State) -> _State:
        order = len(self.coefficients)
        transition = np.vstack([self.coefficients, np.eye(order - 1, order)])
        mean = transition @ state.mean
        mean[0] += self.constant
        covariance = transition @ state.covariance @ transition.T
        covariance[0, 0] += self.sigma**2
        return _State(mean, covariance)

    def _count_misses(self, state: _State, later_values: np.ndarray) -> float:
        """Return the sum of squared forecast errors, each scaled so that a miss counts as 1."""
        total = 0.0
        for value in later_values:
            state = self._predict(state)
            total += np.fmin(((value - state.mean[0]) / (_MAX_SCORE * state.sd)) ** 2, 1)
        return total

    def _is_shock(self, state: _State, values: np.ndarray) -> bool:
        """Return whether `values[0]` forecasts the rest better than `state`, by one value."""
        restarted_misses = self._count_misses(state.restart(values[0]), values[1:])
        return restarted_misses + 1 < self._count_misses(state, values[1:])

    def _forecast_from_lags(self, values: np.ndarray) -> Forecasts:
        """Return the forecasts that take every lag as it is."""
        order = len(self.coefficients)
        lags = np.lib.stride_tricks.sliding_window_view(values[:-1], order)[:, ::-1]
        mean = np.r_[values[:order], self.constant + lags @ self.coefficients]
        sd = np.full(len(values), float(self.sigma))
        if (abs(values - mean) < _MAX_SCORE * sd)[: 2 * order].all():
            return Forecasts(mean, sd, np.zeros(len(values), bool))
        # The first forecasts fail, so an initial value that is far from the next ones is suspect.
        window = values[np.isfinite(values)][:_INITIAL_WINDOW]
        spread = max(scipy.stats.median_abs_deviation(window, scale="normal"), self.sigma)
        is_suspect = ~(abs(values[:order] - np.median(window)) < _MAX_SCORE * spread)
        mean[:order][is_suspect] = np.median(window)
        sd[:order][is_suspect] = spread
        return Forecasts(mean, sd, np.zeros(len(values), bool))

    def forecast(self, values: np.ndarray) -> Forecasts:
        """Return the forecast of each of `values`, in which NaN is a missing value."""
        order = len(self.coefficients)
        forecasts = self._forecast_from_lags(values)
        is_usable = abs(values - forecasts.mean) < _MAX_SCORE * forecasts.sd
        time = 0
        # After `order` usable values the state is known, so the filter runs only near the others.
        for start in np.maximum(np.flatnonzero(~is_usable), order):
            if start < time:
                continue
            lags = np.arange(start - 1, start - 1 - order, -1)
            is_known = is_usable[lags] | (lags >= order)
            state = _State(
                np.where(is_known, values[lags], forecasts.mean[lags]),
                np.diag(np.where(is_known, 0, forecasts.sd[lags] ** 2)),
            )
            time, usable_count = start, 0
            while time < len(values) and usable_count < order:
                state = self._predict(state)
                forecasts.mean[time], forecasts.sd[time] = state.mean[0], state.sd
                usable_count += 1
                if abs(values[time] - state.mean[0]) < _MAX_SCORE * state.sd:
                    state = state.observe(values[time])
                elif self._is_shock(state, values[time : time + 1 + _HORIZON]):
                    state = state.restart(values[time])
                    forecasts.is_shock[time] = True
                else:
                    usable_count = 0
                time += 1
        return forecasts
