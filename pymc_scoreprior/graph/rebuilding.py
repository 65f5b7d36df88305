"""Rebuild a distribution's logp in double precision and without its ``size``.

PyMC broadcasts parameters to ``size``. Without it, an integral that all observations share is
computed once, and the logp accepts values with extra leading axes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.custom import CustomSymbolicDistRV
from pymc.distributions.truncated import TruncatedRV
from pymc.logprob.abstract import _logprob
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors, io_toposort
from pytensor.tensor import TensorConstant, TensorVariable
from pytensor.tensor.basic import ARange
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.type_other import NoneConst

from pymc_scoreprior.graph.parents import build_with_fixed_arguments
from pymc_scoreprior.graph.parsing import Distribution, Mixture, Truncated, parse_distribution
from pymc_scoreprior.graph.tensors import as_float64

type LogDensity = Callable[[TensorVariable], TensorVariable]


def _is_resizable(op: Any) -> bool:
    """Return whether a symbolic Op can be rebuilt from its parameters alone."""
    return hasattr(op, "rv_op") and "[size]" in (getattr(op, "extended_signature", None) or "")


def replay_graph(output: Variable, replacements: dict) -> TensorVariable:
    """Rebuild ``output`` without sizes, on ``replacements`` whose types may differ."""
    replayed = dict(replacements)
    for node in io_toposort(list(replayed), [output]):
        op, inputs = node.op, [replayed.get(x, x) for x in node.inputs]
        if isinstance(op, RandomVariable):
            inputs[1] = NoneConst
        if _is_resizable(op):
            parameters = [replayed.get(x, x) for x in op.dist_params(node)]
            outputs = op.rebuild_rv(*parameters, size=None).owner.outputs
        else:
            outputs = op.make_node(*inputs).outputs
        replayed.update(zip(node.outputs, outputs, strict=True))
    return replayed[output]


def _widen_dtype(x: TensorVariable) -> TensorVariable:
    """Cast float32 and narrow integer scalars to float64. Integer arrays may be indices."""
    is_narrow = x.dtype == "float32" or (x.dtype in ("int8", "int16") and all(x.broadcastable))
    return as_float64(x) if is_narrow else x


def _build_minimal_size(dist: Distribution) -> TensorVariable | None:
    """Return the size of a ``CustomDist``, with 1 on each axis where no parameter varies."""
    size, ndim = dist.op.size_param(dist.variable.owner), dist.variable.ndim
    if not isinstance(size, TensorVariable) or ndim == 0:
        return size
    # The user's function may also vary the elements through an array of its own.
    for x in ancestors(dist.op.inner_outputs[:1]):
        is_array = isinstance(x, TensorConstant) and x.data.size > 1
        if is_array or (x.owner and isinstance(x.owner.op, ARange)):
            return size
    lengths = [np.int64(1)] * ndim
    for parameter, core_ndim in zip(dist.parameters, dist.op.ndims_params, strict=True):
        for axis in range(-min(parameter.ndim - core_ndim, ndim), 0):
            if not parameter.broadcastable[axis - core_ndim]:
                lengths[axis] = parameter.shape[axis - core_ndim]
    return pt.stack(lengths)


def _replace_inputs(dist: Distribution, size: Any, parameters: list | None = None) -> list:
    """Return the Op's inputs with another ``size``, and ``parameters`` or else the widened ones."""
    remaining = iter(map(_widen_dtype, dist.parameters) if parameters is None else parameters)
    old_size = dist.op.size_param(dist.variable.owner)
    return [
        size if x is old_size else next(remaining, x) if isinstance(x, TensorVariable) else x
        for x in dist.variable.owner.inputs
    ]


def _rebuild_variable(variable: TensorVariable) -> TensorVariable:
    dist = parse_distribution(variable)
    op = dist.op
    if isinstance(op, RandomVariable):
        return op.make_node(*_replace_inputs(dist, NoneConst)).default_output()
    if isinstance(op, CustomSymbolicDistRV) and op.inline_logprob:
        inputs = _replace_inputs(dist, _build_minimal_size(dist))
        return replay_graph(op.inner_outputs[0], dict(zip(op.inner_inputs, inputs, strict=True)))
    if _is_resizable(op):
        return op.rebuild_rv(*map(_widen_dtype, dist.parameters), size=None)
    return variable


def apply_to_rebuilt(function: Callable, dist: Distribution, x: TensorVariable) -> TensorVariable:
    """Return ``function``, such as ``pm.logcdf``, of the rebuilt ``dist`` at ``x``."""
    return build_with_fixed_arguments(
        lambda variable, value: function(_rebuild_variable(variable), value), dist.variable, x
    )


def rebuild_logp(dist: Distribution, parameters: list[TensorVariable] | None = None) -> LogDensity:
    """Return the log density of ``dist``. A plain family can be given other ``parameters``."""

    def build_logp(x: TensorVariable) -> TensorVariable:
        if isinstance(dist, Truncated) and isinstance(dist.op, TruncatedRV):
            if isinstance(dist.base.op, RandomVariable):
                inputs = _replace_inputs(dist.base, NoneConst)
            else:
                batch_shape = tuple(x.shape)[x.ndim - dist.variable.ndim :]
                size = pt.as_tensor(batch_shape, dtype="int64", ndim=1)
                inputs = _replace_inputs(dist.base, size, dist.base.parameters)
            return _logprob(dist.op, (x,), *inputs, as_float64(dist.lower), as_float64(dist.upper))
        if isinstance(dist, Mixture) or getattr(dist.op, "inline_logprob", False):
            return apply_to_rebuilt(pm.logp, dist, x)
        return _logprob(dist.op, (x,), *_replace_inputs(dist, NoneConst, parameters))

    return build_logp
