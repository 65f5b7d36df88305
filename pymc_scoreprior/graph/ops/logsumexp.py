"""A fused ``logsumexp`` over the first axis, whose gradient needs no further exponential."""

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.ops.base import KernelOp, replace_disconnected
from pymc_scoreprior.graph.tensors import apply_op


def build_plain_softmax(x: TensorVariable) -> list[TensorVariable]:
    """Return the softmax and the logsumexp of ``x`` over its first axis."""
    shift = disconnected_grad(x.max(axis=0))
    is_empty = pt.eq(shift, -np.inf)
    terms = pt.exp(x - pt.switch(is_empty, 0, shift))
    total = terms.sum(axis=0) + is_empty
    return [terms / total, shift + pt.log(total)]


class FusedSoftmax(KernelOp):
    """`build_plain_softmax` of a matrix."""

    kernel_name = "compute_softmax"
    build_plain_graph = build_plain_softmax

    def create_extra_outputs(self, first: TensorVariable) -> list[TensorVariable]:
        return [pt.dvector(shape=first.type.shape[1:])]

    def pullback(self, inputs: list, outputs: list, cotangents: list) -> list:
        softmax = outputs[0]
        softmax_cotangent, factor = map(replace_disconnected, cotangents)
        if softmax_cotangent.ndim:
            factor += softmax_cotangent - (softmax_cotangent * softmax).sum(axis=0)
        return [softmax * factor]


def build_fused_logsumexp(x: TensorVariable) -> TensorVariable:
    """Return ``logsumexp(x, axis=0)``. Where it is ``-inf``, its gradient is zero."""
    if x.ndim == 2:
        return apply_op(FusedSoftmax(), x)[1]
    flat = apply_op(FusedSoftmax(), x.reshape((x.shape[0], -1)))[1]
    return pt.specify_shape(flat.reshape(tuple(x.shape)[1:], ndim=x.ndim - 1), x.type.shape[1:])
