"""Truncation that stays exact in the far tails.

PyMC draws a truncated variable by inverting the CDF, which rounds to one beyond about 1e16
scales. This Op keeps PyMC's density and transform, and replaces the draws and starting point.
"""

import math
from collections.abc import Sequence
from typing import Any

import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pymc.distributions.shape_utils import change_dist_size, rv_size_is_none
from pymc.distributions.truncated import TruncatedRV, _truncated
from pytensor.graph import Variable
from pytensor.tensor import TensorLike
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

from pymc_scoreprior.graph.tensors import apply_op, as_float
from pymc_scoreprior.priors.random_variable import PriorRV


class TailTruncatedRV(TruncatedRV):
    """A truncated variable that is drawn by the `truncated_icdf` of its base Op."""


@_truncated.register(PriorRV)
def _build_truncated(
    op: PriorRV,
    lower: TensorLike | None,
    upper: TensorLike | None,
    size: Any,
    *base_inputs: Variable,
) -> Tensor:
    """Build the variable that ``pm.Truncated`` returns for one of the priors."""
    lower = as_float(-math.inf if lower is None else lower)
    upper = as_float(math.inf if upper is None else upper)
    base = op.make_node(*base_inputs).default_output()
    size = normalize_size_param(size)
    if rv_size_is_none(size):
        size = pt.broadcast_shape(base, lower, upper)
    # Resizing also gives the base variable a generator of its own.
    base = change_dist_size(base, new_size=size)

    inputs = [*base.owner.inputs, lower, upper]
    inner_inputs = [variable.type() for variable in inputs]
    rng, inner_size, *parameters_and_bounds = inner_inputs
    next_rng, p = pt.random.uniform.make_node(rng, inner_size, as_float(0), as_float(1)).outputs
    draws = pt.specify_shape(_build_quantile(op, p, parameters_and_bounds), base.type.shape)
    truncated_op = TailTruncatedRV(
        base_rv_op=base.owner.op,
        inputs=inner_inputs,
        outputs=[draws, next_rng],
        ndim_supp=0,
        max_n_steps=0,
    )
    return apply_op(truncated_op, *inputs)[0]


@_support_point.register(TailTruncatedRV)
def _build_median(op: TailTruncatedRV, rv: Tensor, *inputs: Tensor) -> Tensor:
    _, size, *parameters_and_bounds = inputs
    return pt.full(size, _build_quantile(op.base_rv_op, as_float(0.5), parameters_and_bounds))


def _build_quantile(op: Any, p: Tensor, parameters_and_bounds: Sequence[Tensor]) -> Tensor:
    *parameters, lower, upper = parameters_and_bounds
    # Rounding can carry a quantile just past its bound.
    return pt.clip(op.truncated_icdf(p, lower, upper, *parameters), lower, upper)
