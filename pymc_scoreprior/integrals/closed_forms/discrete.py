"""Closed forms of the log power sum for discrete families."""

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.integrals.registry import register_power_integral


@register_power_integral(pm.Bernoulli)
def _sum_bernoulli(gamma: float, p: Tensor) -> Tensor:
    return pt.log(p ** (1 + gamma) + (1 - p) ** (1 + gamma))


@register_power_integral(pm.Categorical)
def _sum_categorical(gamma: float, p: Tensor) -> Tensor:
    # The ordered families find `p` by differences, which can round to just below 0 and miss a sum
    # of 1 by 1e-9. Division by a small gamma would magnify that.
    p = pt.maximum(p, 0)
    return pt.log((p ** (1 + gamma)).sum(-1)) - (1 + gamma) * pt.log(p.sum(-1))


@register_power_integral(pm.Geometric)
def _sum_geometric(gamma: float, p: Tensor) -> Tensor:
    # Two forms of 1 - (1 - p)**(1 + gamma): one is accurate near p = 0, one differentiable at 1.
    is_rare = p < 0.5
    rare = -pt.expm1((1 + gamma) * pt.log1p(-pt.switch(is_rare, p, 0.5)))
    return gamma * pt.log(p) + pt.log(p / pt.switch(is_rare, rare, 1 - (1 - p) ** (1 + gamma)))


@register_power_integral(pm.DiscreteUniform)
def _sum_discrete_uniform(gamma: float, lower: Tensor, upper: Tensor) -> Tensor:
    return -gamma * pt.log(upper - lower + 1)
