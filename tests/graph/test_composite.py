"""A fused scalar graph against the same graph unfused."""

import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.graph import vectorize_graph

from pymc_scoreprior.graph.ops.composite import fuse_scalar_graph
from pymc_scoreprior.graph.tensors import INTERPRET
from tests.support import assert_same_to_second_order


def build_cost(fuse, x):
    scale = pt.exp(x[0])
    kinked = pt.maximum(x[1], 0) ** 2 + pt.minimum(x[1], x.mean()) ** 3
    return fuse(pt.switch(scale > 0, pt.softplus(x.sum() / scale) * kinked, -np.inf), [scale])


@pytest.mark.parametrize("mode", ["NUMBA", "JAX", "FAST_COMPILE"])
def test_value_and_two_derivatives(mode):
    assert_same_to_second_order(
        build_cost, fuse_scalar_graph, lambda total, boundary: total, 4, mode
    )


def test_fused_graph_can_be_vectorised():
    x, rows = pt.dvector(), np.random.default_rng(0).normal(size=(5, 4))
    total = build_cost(fuse_scalar_graph, x)
    outputs = [total, pt.grad(total, x)]
    for one, many in zip(outputs, vectorize_graph(outputs, {x: pt.as_tensor(rows)}), strict=True):
        expected = [one.eval({x: row}, mode=INTERPRET) for row in rows]
        np.testing.assert_allclose(many.eval(mode="FAST_COMPILE"), expected)
