"""Fuse scalar arithmetic into one node, which PyTensor does not rewrite.

The degeneracy penalty and its gradient are hundreds of scalar operations. Rewriting them gains
nothing, doubles the rewriting time of a small model, and ties the compiled code to one data set.
"""

from collections.abc import Collection, Sequence
from functools import cache
from typing import cast

import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Constant, Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import Elemwise

from pymc_scoreprior.compat.ops import vectorize_node_dispatcher
from pymc_scoreprior.graph.tensors import apply_op


class _FusedScalarGraph(ps.Composite):
    """A ``Composite`` whose gradient is again a single ``Composite``."""

    def pullback(self, inputs: list, outputs: list, cotangents: list) -> list:
        # The gradient is taken on tensors, since that of a scalar `x * x` is wrong in PyTensor.
        tensor_inputs = [pt.scalar(dtype=x.dtype) for x in inputs]
        tensors = dict(zip(self.fgraph.inputs, tensor_inputs, strict=True))
        for node in self.fgraph.toposort():
            constants = [x for x in node.inputs if isinstance(x, Constant) and x not in tensors]
            tensors |= {x: pt.constant(x.data, dtype=x.type.dtype) for x in constants}
            arguments = [tensors[x] for x in node.inputs]
            (tensors[node.outputs[0]],) = apply_op(Elemwise(node.op), *arguments)

        factors, terms = {}, []
        for output, cotangent in zip(self.fgraph.outputs, cotangents, strict=True):
            if isinstance(cotangent.type, ps.ScalarType):
                factor = pt.scalar(dtype=cotangent.dtype)
                factors[factor] = cotangent
                terms.append(factor * tensors[output])
        scalar_inputs = dict(zip(tensor_inputs, inputs, strict=True))
        varying = [x for x in tensor_inputs if not isinstance(scalar_inputs[x], Constant)]
        gradients = pytensor.grad(pt.add(*terms), varying, disconnected_inputs="ignore")

        op, op_inputs = _build_composite(cast(list, gradients), [*tensor_inputs, *factors])
        node = op.make_node(*((scalar_inputs | factors)[x] for x in op_inputs))
        results = dict(zip(varying, node.outputs, strict=True))
        return [results.get(x, ps.constant(0.0)) for x in tensor_inputs]


@vectorize_node_dispatcher.register(_FusedScalarGraph)
def _vectorize_composite(op: _FusedScalarGraph, node: Apply, *inputs: Variable) -> Apply:
    is_scalar = all(isinstance(x.type, ps.ScalarType) for x in inputs)
    return (op if is_scalar else Elemwise(op)).make_node(*inputs)


def _build_composite(
    outputs: Sequence[Variable], boundary: Collection[Variable]
) -> tuple[_FusedScalarGraph, list]:
    """Return the Op that computes ``outputs``, and the tensors that are its inputs."""
    inputs: dict[Variable, Variable] = {}

    @cache
    def convert_to_scalar(x: Variable) -> Variable:
        if x not in boundary and isinstance(x, Constant):
            return ps.constant(x.data, dtype=x.type.dtype)
        if x not in boundary and x.owner and isinstance(x.owner.op, Elemwise) and x.owner.nout == 1:
            return x.owner.op.scalar_op(*map(convert_to_scalar, x.owner.inputs))
        inputs[x] = ps.get_scalar_type(x.type.dtype)()
        return inputs[x]

    results = [ps.identity(convert_to_scalar(x)) for x in outputs]
    return _FusedScalarGraph(list(inputs.values()), results), list(inputs)


def fuse_scalar_graph(output: TensorVariable, boundary: Collection[Variable]) -> TensorVariable:
    """Return ``output``, with the scalar operations between it and ``boundary`` as one node.

    Constants that depend on the data belong in ``boundary``. A non-scalar is returned unchanged.
    """
    if output.ndim:
        return output
    op, inputs = _build_composite([output], boundary)
    return cast(TensorVariable, pt.tensor_from_scalar(op(*map(pt.scalar_from_tensor, inputs))))
