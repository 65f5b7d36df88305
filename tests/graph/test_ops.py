"""The fused Ops against the plain graphs that define them."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special

from pymc_scoreprior.graph.ops import kernels
from pymc_scoreprior.graph.ops.logsumexp import FusedSoftmax, build_plain_softmax
from pymc_scoreprior.graph.ops.pointwise import apply_pointwise
from pymc_scoreprior.graph.ops.sums import build_fused_sums, build_plain_sums
from tests.support import assert_same_to_second_order

MODES = ["NUMBA", "JAX", "FAST_COMPILE"]


@given(arrays(float, st.integers(1, 70), elements=st.floats(-300, 300) | st.just(-np.inf)))
def test_exponential_is_accurate(x):
    terms, shift, *_ = kernels.compute_power_sums(x.copy(), np.ones_like(x), np.ones_like(x))
    assert shift == x.max()
    expected = np.exp(x - shift) if shift > -np.inf else np.zeros_like(x)
    np.testing.assert_allclose(terms, expected, rtol=1e-15, atol=1e-73)


@pytest.mark.parametrize("invalid", [np.nan, -np.nan, np.inf])
def test_nan_or_inf_gives_a_nan_total(invalid):
    assert np.isnan(
        kernels.compute_power_sums(np.array([0, invalid, 1]), np.ones(3), np.ones(3))[2]
    )


@pytest.mark.parametrize("uniform", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_sums_to_second_order(mode, uniform):
    tie_counts = np.full(37, 2) if uniform else np.arange(37) % 3 + 1

    def build_cost(sums, x):
        s = sums(x, tie_counts, np.full(37, 3.0) if uniform else pt.sin(x) + 2)
        return (
            s.shift + pt.log(s.weighted * s.squares**2 / s.fourths) + (s.terms * x).sum() / s.total
        )

    assert_same_to_second_order(build_cost, build_fused_sums, build_plain_sums, 37, mode)


@given(arrays(float, (3, 1100), elements=st.floats(-1e4, 1e4) | st.just(-np.inf)))
def test_softmax_matches_scipy(x):
    softmax, log_total = kernels.compute_softmax(x.copy())
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(log_total, special.logsumexp(x, axis=0), rtol=1e-14, atol=1e-15)
        np.testing.assert_allclose(softmax, np.nan_to_num(special.softmax(x, axis=0)), atol=1e-15)


@pytest.mark.parametrize("mode", MODES)
def test_softmax_to_second_order(mode):
    def build_cost(build_softmax, x):
        softmax, log_total = build_softmax(x.reshape((3, 7)))
        return (log_total**2).sum() + (softmax**3).sum()

    assert_same_to_second_order(build_cost, FusedSoftmax(), build_plain_softmax, 21, mode)


@pytest.mark.parametrize("mode", MODES)
def test_pointwise_to_second_order(mode):
    def build_cost(apply, x):
        return pt.log((apply(lambda v: pt.sin(v) * v, x / x.std()) ** 2).sum())

    assert_same_to_second_order(build_cost, apply_pointwise, lambda f, x: f(x), 9, mode)


@pytest.mark.parametrize("mode", ["NUMBA", "CVM"])
def test_inputs_are_not_overwritten(mode):
    x, values = pt.dmatrix(), np.arange(6.0).reshape(2, 3)
    twice = 2 * x
    outputs = [FusedSoftmax()(x)[1], FusedSoftmax()(twice)[1], twice]
    assert pytensor.function([x], outputs, mode=mode)(values)[2].tolist() == [[0, 2, 4], [6, 8, 10]]
    assert values.tolist() == [[0, 1, 2], [3, 4, 5]]
