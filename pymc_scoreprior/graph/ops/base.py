"""The base class of the Ops that run a numba function from ``kernels.py``."""

from collections.abc import Callable
from importlib import import_module
from typing import ClassVar

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, FunctionGraph, Op, node_rewriter
from pytensor.graph.rewriting.basic import WalkingGraphRewriter, in2out
from pytensor.tensor import TensorVariable

# These backends may differentiate the compiled graph, and cannot run a numba loop.
TRACING_BACKENDS = ("jax", "pytorch", "mlx")


class KernelOp(Op):
    """An Op whose first output has the type of its first input, and may overwrite it.

    It runs the kernel directly under numba, and through ``perform`` under the C and Python
    linkers. The tracing backends replace it with the equal graph from ``build_plain_graph``.
    """

    __props__ = ("inplace",)
    kernel_name: ClassVar[str]
    build_plain_graph: ClassVar[Callable]

    def __init__(self, inplace: bool = False) -> None:
        self.inplace, self.destroy_map = inplace, {0: [0]} if inplace else {}
        # Importing numba is slow, so it waits until a score is built or unpickled.
        kernels = import_module("pymc_scoreprior.graph.ops.kernels")
        self.kernel = getattr(kernels, self.kernel_name)

    def __reduce__(self) -> tuple:
        return type(self), (self.inplace,)

    def create_extra_outputs(self, first: TensorVariable) -> list[TensorVariable]:
        """Return new variables for the outputs after the first, given the first input."""
        return []

    def make_node(self, *inputs: TensorVariable) -> Apply:
        tensors = [pt.as_tensor(x).astype("float64") for x in inputs]
        return Apply(self, tensors, [tensors[0].type(), *self.create_extra_outputs(tensors[0])])

    def infer_shape(self, node: Apply, shapes: list) -> list:
        shape = shapes[0]
        return [tuple(shape)[len(shape) - output.type.ndim :] for output in node.outputs]

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        first = np.ascontiguousarray(inputs[0]) if self.inplace else inputs[0].copy()
        results = self.kernel(first, *inputs[1:])
        for storage, value in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
            storage[0] = value


def replace_disconnected(cotangent: TensorVariable) -> TensorVariable:
    """Return ``cotangent``, or 0 if its output does not affect the cost."""
    return pt.constant(0.0) if isinstance(cotangent.type, DisconnectedType) else cotangent


@node_rewriter([KernelOp])
def _replace_with_plain_graph(fgraph: FunctionGraph, node: Apply) -> list[TensorVariable]:
    return list(type(node.op).build_plain_graph(*node.inputs))


@node_rewriter([KernelOp], inplace=True)
def _make_inplace(fgraph: FunctionGraph, node: Apply) -> list[TensorVariable] | None:
    return None if node.op.inplace else type(node.op)(inplace=True).make_node(*node.inputs).outputs


optdb.register("holder_unfuse", in2out(_replace_with_plain_graph), *TRACING_BACKENDS, position=0.5)
optdb.register(
    "holder_inplace",
    in2out(_make_inplace, failure_callback=WalkingGraphRewriter.warn_inplace),
    "fast_run",
    "inplace",
    position=60,
)
