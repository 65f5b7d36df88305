"""Take a value from one graph and its gradient from another graph of equal value."""

from pytensor.compile import optdb
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op, node_rewriter
from pytensor.graph.rewriting.basic import in2out
from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.ops.base import TRACING_BACKENDS


class SurrogateGradient(Op):
    """Compiles to ``value``, which is already computed, and differentiates as ``surrogate``."""

    __props__ = ()

    def __init__(self) -> None:
        self.view_map = {0: [0]}

    def make_node(self, value: TensorVariable, surrogate: TensorVariable) -> Apply:
        return Apply(self, [value, surrogate], [value.type()])

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        outputs[0][0] = inputs[0]

    def infer_shape(self, node: Apply, shapes: list) -> list:
        return [shapes[0]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False], [True]]

    def pullback(self, inputs: list, outputs: list, cotangents: list) -> list:
        return [disconnected_type(), cotangents[0]]


_keep_surrogate = node_rewriter([SurrogateGradient])(lambda fgraph, node: [node.inputs[1]])
optdb.register("holder_keep_surrogate", in2out(_keep_surrogate), *TRACING_BACKENDS, position=0.5)
_keep_value = node_rewriter([SurrogateGradient])(lambda fgraph, node: [node.inputs[0]])
optdb.register("holder_keep_value", in2out(_keep_value), "fast_run", "fast_compile", position=0.6)
