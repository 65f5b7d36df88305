"""Forecasts of an autoregression against conditional distributions of its joint Normal."""

import numpy as np
import pytest
from scipy import linalg, signal

from pymc_scoreprior.contamination.spike_filter import SpikeFilter

RANDOM_WALK = SpikeFilter(0.0, np.ones(1), 1.0)


def simulate(coefficients, innovations):
    return signal.lfilter([1], np.r_[1, -np.array(coefficients)], innovations)


def draw_innovations(count=60):
    return np.random.default_rng(0).uniform(-1.5, 1.5, count)


def find_misses(spike_filter, values):
    forecasts = spike_filter.forecast(values)
    return np.flatnonzero(abs(values - forecasts.mean) > 3 * forecasts.sd).tolist()


def test_forecasts_skip_spikes_and_missing_values():
    coefficients = np.array([0.5, 0.3])
    values = simulate(coefficients, draw_innovations())
    values[[10, 12, 13]] += 20
    values[30] = np.nan
    forecasts = SpikeFilter(0.0, coefficients, 1.0).forecast(values)

    factor = linalg.toeplitz(simulate(coefficients, np.eye(60)[0]), np.zeros(60))
    covariance = factor @ factor.T
    for time in range(2, 60):
        known = np.setdiff1d(range(time), [10, 12, 13, 30])
        gain = np.linalg.solve(covariance[np.ix_(known, known)], covariance[known, time])
        assert forecasts.mean[time] == pytest.approx(gain @ values[known])
        variance = covariance[time, time] - gain @ covariance[known, time]
        assert forecasts.sd[time] ** 2 == pytest.approx(variance)


@pytest.mark.parametrize("times", [[0], [1], [20], [20, 21], [20, 21, 22], [59]])
def test_only_the_spikes_miss_their_forecasts(times):
    values = draw_innovations().cumsum()
    values[times] += 40
    assert find_misses(RANDOM_WALK, values) == times
    assert not RANDOM_WALK.forecast(values).is_shock.any()


def test_a_shift_of_level_is_one_shock():
    values = draw_innovations().cumsum() + 100 * (np.arange(60) >= 20)
    assert find_misses(RANDOM_WALK, values) == [20]
    assert np.flatnonzero(RANDOM_WALK.forecast(values).is_shock).tolist() == [20]


def test_a_start_far_from_equilibrium_is_no_spike():
    values = simulate([0.5], np.r_[50, draw_innovations()])
    assert not find_misses(SpikeFilter(0.0, np.array([0.5]), 1.0), values)
