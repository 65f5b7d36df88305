"""The mode for graphs that run once."""

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from scipy import special

from pymc_scoreprior.graph.tensors import INTERPRET


def test_nested_inner_graphs_are_inlined():
    """PyTensor would compile any remaining inner graph to C."""
    inner, x, values = pt.dvector(), pt.dvector(), np.array([-1e3, 0.5, 2.0])
    total = OpFromGraph([inner], [pt.logsumexp(2 * inner)])(x)
    function = pytensor.function([x], [total, pt.grad(total, x)], mode=INTERPRET)
    assert not any(isinstance(node.op, OpFromGraph) for node in function.maker.fgraph.apply_nodes)
    value, gradient = function(values)
    np.testing.assert_allclose(value, special.logsumexp(2 * values))
    np.testing.assert_allclose(gradient, 2 * special.softmax(2 * values))
