"""The sums over observations that a score needs, fused so that each costs one exponential."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_grad, disconnected_type
from pytensor.graph import Apply, FunctionGraph, node_rewriter
from pytensor.tensor import TensorConstant, TensorVariable
from pytensor.tensor.rewriting.basic import register_specialize

from pymc_scoreprior.graph.ops.base import KernelOp, replace_disconnected
from pymc_scoreprior.graph.tensors import apply_op


class PowerSums(NamedTuple):
    """Sums of powers of ``exp(x)``, for a vector ``x``, scaled so that they cannot overflow."""

    terms: TensorVariable  # exp(x - shift)
    shift: TensorVariable  # max(x), with a disconnected gradient
    total: TensorVariable  # sum(terms)
    squares: TensorVariable  # sum(terms**2)
    fourths: TensorVariable  # sum(tie_counts * terms**4)
    weighted: TensorVariable  # sum(weights * terms)


def build_plain_sums(
    x: TensorVariable, tie_counts: TensorVariable, weights: TensorVariable, add: Callable = pt.sum
) -> PowerSums:
    """Return the sums of three vectors of equal length, with ``add`` as the reduction."""
    shift = disconnected_grad(x.max())
    terms = pt.exp(x - pt.switch(shift > -np.inf, shift, 0))
    fourths = add(tie_counts * (terms**2) ** 2)
    return PowerSums(terms, shift, add(terms), add(terms**2), fourths, add(weights * terms))


def build_fused_sums(x: TensorVariable, tie_counts: Any, weights: Any) -> PowerSums:
    """Return the result of `build_plain_sums` from a single node."""
    return PowerSums(*apply_op(FusedSums(), x, tie_counts, weights))


class FusedSums(KernelOp):
    """`build_plain_sums`, differentiable in ``x`` and ``weights``."""

    kernel_name = "compute_power_sums"
    build_plain_graph = build_plain_sums

    def create_extra_outputs(self, first: TensorVariable) -> list[TensorVariable]:
        return [pt.dscalar() for _ in PowerSums._fields[1:]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True, False, True, True, True, True], [False] * 6, [False] * 5 + [True]]

    def pullback(self, inputs: list, outputs: list, cotangents: list) -> list:
        terms = outputs[0]
        terms_cotangent, _, *factors = map(replace_disconnected, cotangents)
        x_cotangent = FusedSumsGrad()(terms, *inputs[1:], *factors) + terms_cotangent * terms
        is_disconnected = isinstance(cotangents[-1].type, DisconnectedType)
        weights_cotangent = disconnected_type() if is_disconnected else factors[-1] * terms
        return [x_cotangent, disconnected_type(), weights_cotangent]


def _build_plain_gradient(terms: Any, tie_counts: Any, weights: Any, *factors: Any) -> list:
    total, squares, fourths, weighted = factors
    higher_order = 2 * squares + 4 * fourths * tie_counts * terms**2
    return [terms * (total + weighted * weights + terms * higher_order)]


class FusedSumsGrad(KernelOp):
    """The gradient in ``x`` of the four sums, each multiplied by a scalar factor."""

    kernel_name = "compute_power_sums_gradient"
    build_plain_graph = _build_plain_gradient

    def pullback(self, inputs: list, outputs: list, cotangents: list) -> list:
        # Copying makes the derivatives partial ones, since the factors depend on `terms`.
        independent = [x.copy() for x in inputs]
        (gradient,) = _build_plain_gradient(*independent)
        return cast(list, pytensor.grad(None, independent, known_grads={gradient: cotangents[0]}))


@register_specialize
@node_rewriter([FusedSums, FusedSumsGrad])
def _shorten_uniform_inputs(fgraph: FunctionGraph, node: Apply) -> list[TensorVariable] | None:
    """Reduce ``tie_counts`` and ``weights`` to length 1 if each repeats a single constant."""
    x, tie_counts, weights, *factors = node.inputs
    shortened = []
    for vector in (tie_counts, weights):
        if not isinstance(vector, TensorConstant) or vector.data.size <= 1:
            return None
        if vector.unique_value is None:
            return None
        shortened.append(pt.constant(vector.data[:1]))
    return node.op.make_node(x, *shortened, *factors).outputs
