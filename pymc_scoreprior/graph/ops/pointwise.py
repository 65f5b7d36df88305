"""Differentiate an elementwise function in the loop that evaluates it.

Reverse mode keeps every intermediate array until the sums over observations are known. For a
table that is dozens of arrays, and moving them takes longer than the arithmetic. This keeps one.
"""

from collections.abc import Callable
from typing import cast

import pytensor
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph import Apply, Op, node_rewriter
from pytensor.graph.rewriting.basic import in2out
from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.tensors import apply_op


class _WithSlope(Op):
    """The identity on a value and its derivative in ``x``, which keeps the two in one loop."""

    __props__ = ()

    def __init__(self) -> None:
        self.view_map = {0: [0], 1: [1]}

    def make_node(self, value: TensorVariable, slope: TensorVariable, x: TensorVariable) -> Apply:
        return Apply(self, [value, slope, x], [value.type(), slope.type()])

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        outputs[0][0], outputs[1][0] = inputs[:2]

    def infer_shape(self, node: Apply, shapes: list) -> list:
        return shapes[:2]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False, False], [False, True], [True, False]]

    def pullback(self, inputs: list, outputs: list, cotangents: list) -> list:
        value_cotangent, slope_cotangent = cotangents
        is_disconnected = isinstance(value_cotangent.type, DisconnectedType)
        x_cotangent = value_cotangent if is_disconnected else value_cotangent * outputs[1]
        return [disconnected_type(), slope_cotangent, x_cotangent]


def apply_pointwise(
    function: Callable[[TensorVariable], TensorVariable], x: TensorVariable
) -> TensorVariable:
    """Return ``function(x)``, which must be elementwise and depend on no other variable."""
    value = function(x)
    slope = cast(TensorVariable, pytensor.grad(value.sum(), x))
    return apply_op(_WithSlope(), value, slope, x)[0]


# The Op is not needed after loop fusion, which is at position 49.
_remove_op = node_rewriter([_WithSlope])(lambda fgraph, node: node.inputs[:2])
optdb.register("holder_drop_slope", in2out(_remove_op), "fast_run", "fast_compile", position=49.2)
