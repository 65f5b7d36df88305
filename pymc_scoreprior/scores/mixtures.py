"""Rearrange a mixture with its components on the first axis, so that its loops vectorise."""

from typing import NamedTuple

import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.type_other import NoneConst

from pymc_scoreprior.graph.parsing import Mixture
from pymc_scoreprior.graph.tensors import as_float64


class TransposedMixture(NamedTuple):
    log_weights: TensorVariable
    components: TensorVariable


def is_transposable(dist: Mixture) -> bool:
    """Return whether the components are one univariate variable with scalar parameters."""
    op = dist.components[0].op
    is_plain = dist.is_stacked and isinstance(op, RandomVariable)
    return is_plain and op.ndim_supp == 0 and not any(op.ndims_params)


def transpose_mixture(dist: Mixture, ndim: int) -> TransposedMixture:
    """Return the log weights and the components, with ``ndim`` batch axes after the first."""

    def move_last_axis(x: TensorVariable) -> TensorVariable:
        return pt.moveaxis(pt.atleast_Nd(x, n=ndim + 1), -1, 0)

    weights, (stacked,) = dist.weights, dist.components
    conditions = weights >= 0, weights <= 1, pt.isclose(weights.sum(axis=-1), 1)
    log_weights = check_parameters(
        pt.log(as_float64(weights)), *conditions, msg="0 <= weights <= 1, sum(weights) == 1"
    )
    rng = stacked.op.rng_param(stacked.variable.owner)
    node = stacked.op.make_node(rng, NoneConst, *map(move_last_axis, stacked.parameters))
    return TransposedMixture(move_last_axis(log_weights), node.default_output())
