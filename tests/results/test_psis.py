"""Pareto smoothing of many rows against ArviZ's, which takes one row at a time."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st

from pymc_scoreprior.results.psis import smooth_log_ratios


@given(
    seed=st.integers(0, 1000),
    draw_count=st.integers(30, 5000),
    relative_ess=st.floats(0.05, 2),
    log_scale=st.floats(-8, 1.3),
    family=st.sampled_from(["normal", "exponential", "uniform"]),
)
def test_weights_and_shapes_equal_those_of_arviz(seed, draw_count, relative_ess, log_scale, family):
    draw = getattr(np.random.default_rng(seed), family)
    log_ratios = 10**log_scale * draw(size=(3, draw_count))
    expected_weights, expected_k = array_stats.psislw(-log_ratios, r_eff=relative_ess)
    result = smooth_log_ratios(log_ratios, relative_ess)
    np.testing.assert_allclose(result.pareto_k, expected_k, rtol=1e-7, atol=1e-7)
    np.testing.assert_allclose(result.log_weights, expected_weights, rtol=1e-7, atol=1e-7)


def test_degenerate_rows_are_not_smoothed_and_do_not_affect_others():
    noise = np.random.default_rng(0).normal(size=1000)
    rows = np.array([np.zeros(1000), noise > 0, 1e5 * noise, noise])
    result = smooth_log_ratios(rows, 1.0)
    np.testing.assert_array_equal(result.pareto_k[:3], [0, np.nan, np.inf])
    np.testing.assert_allclose(result.log_weights[0], -np.log(1000))
    assert np.ptp(result.log_weights[1]) == pytest.approx(1)
    assert result.log_weights[2].max() == pytest.approx(0, abs=1e-12)
    assert result.pareto_k[3] == pytest.approx(array_stats.psislw(-noise)[1])
