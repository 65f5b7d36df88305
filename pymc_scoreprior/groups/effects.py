"""Recognise Normal effects that have a free scale, in centred and non-centred form."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import pymc as pm
import pytensor.tensor as pt
from pymc.model.core import BaseModel
from pytensor.compile.ops import ViewOp
from pytensor.graph import Apply, Variable, ancestors
from pytensor.scalar import Identity, Mul
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor

from pymc_scoreprior.graph.tensors import INTERPRET

type _Axes = list[int | None]
"""For each axis of a tensor, the axis of the free variable that it is, if any."""


@dataclass(frozen=True)
class Effect:
    """The effect `location + scale * z`, for a standard Normal `z` with the shape of `rv`."""

    rv: TensorVariable
    """The model's free variable: the effect itself if `is_centred`, and otherwise `z`."""
    location: TensorVariable
    scale: TensorVariable
    is_centred: bool
    matrix_axis: int | None = None
    """If given, `scale` is a square matrix that multiplies `z` along this axis."""

    @property
    def name(self) -> str:
        return str(self.rv.name)

    def apply_scale(self, z: TensorVariable) -> TensorVariable:
        if self.matrix_axis is None:
            return self.scale * z
        return self.scale @ z if self.matrix_axis == 0 else z @ self.scale.T

    def remove_scale(self, effect: TensorVariable) -> TensorVariable:
        if self.matrix_axis is None:
            return effect / self.scale
        inverse = pt.as_tensor(pt.linalg.inv(self.scale))
        return inverse @ effect if self.matrix_axis == 0 else effect @ inverse.T

    def build_value(self) -> TensorVariable:
        return self.rv if self.is_centred else self.apply_scale(self.rv)

    def build_population_logp(self) -> TensorVariable:
        """Return the log density of `build_value`, with one term for each element."""
        z = self.remove_scale(self.rv - self.location) if self.is_centred else self.rv
        log_scale = pt.log(abs(self.scale))
        if self.matrix_axis is not None:
            log_scale = pt.log(pt.abs(pt.linalg.det(self.scale))) / self.scale.shape[0]
        return pt.sub(pm.logp(pm.Normal.dist(), z), log_scale)


def _is_free(model: BaseModel, tensor: Variable) -> bool:
    return not set(model.free_RVs).isdisjoint(ancestors([tensor]))


def _find_consumers(model: BaseModel) -> dict[Variable, list[Apply]]:
    """Return the nodes of the log posterior that read the values of each variable."""
    variables = ancestors([*model.basic_RVs, *model.potentials])
    consumers = defaultdict(list)
    for node in {variable.owner for variable in variables if variable.owner}:
        if not isinstance(node.op, Shape | Shape_i):
            for variable in node.inputs:
                consumers[variable].append(node)
    return consumers


def _follow_axes(node: Apply, axes: _Axes) -> _Axes | None:
    """Return the axes of the output, if `node` only rearranges or repeats its first input."""
    op = node.op
    if isinstance(op, DimShuffle):
        return [None if axis == "x" else axes[axis] for axis in op.new_order]
    if isinstance(op, ViewOp | SpecifyShape) or isinstance(
        getattr(op, "scalar_op", None), Identity
    ):
        return axes
    if isinstance(op, AdvancedSubtensor) and len(node.inputs) == 2:
        if node.outputs[0].type.ndim != len(axes):
            return None
        indexed_axis = next(
            i for i, entry in enumerate(op.idx_list) if not isinstance(entry, slice)
        )
        return [None if i == indexed_axis else axis for i, axis in enumerate(axes)]
    return None


def _read_product(rv: TensorVariable, scale: TensorVariable, axes: _Axes) -> Effect | None:
    """Return the effect `scale * rv`, if `scale` varies along the axes of `rv` alone."""
    pairs = zip(axes, scale.type.broadcastable, strict=True)
    if any(axis is None and not is_broadcast for axis, is_broadcast in pairs):
        return None
    order = [axes.index(axis) if axis in axes else "x" for axis in range(rv.ndim)]
    return Effect(rv, pt.zeros(()), scale.dimshuffle(order), is_centred=False)


def _read_matrix_product(
    rv: TensorVariable, matrix: TensorVariable, axes: _Axes, is_left_operand: bool
) -> Effect | None:
    matrix_axis = axes[-1] if is_left_operand else axes[0]
    if matrix_axis is None or (rv.ndim, matrix.ndim) != (2, 2):
        return None
    return Effect(rv, pt.zeros(()), matrix.T if is_left_operand else matrix, False, matrix_axis)


def _parse_non_centred(
    model: BaseModel, rv: TensorVariable, consumers: Mapping[Variable, list[Apply]]
) -> Effect | None:
    """Follow a standard Normal `rv` to the first product with another free variable."""
    tensor: Variable = rv
    axes: _Axes | None = list(range(rv.ndim))
    while axes is not None and len(consumers[tensor]) == 1:
        (node,) = consumers[tensor]
        factors = [other for other in node.inputs if other is not tensor]
        if isinstance(getattr(node.op, "scalar_op", None), Mul):
            if free_factors := [factor for factor in factors if _is_free(model, factor)]:
                return _read_product(rv, pt.mul(*free_factors), axes)
        elif isinstance(getattr(node.op, "core_op", node.op), Dot):
            if not _is_free(model, factors[0]):
                return None
            return _read_matrix_product(
                rv, pt.as_tensor(factors[0]), axes, node.inputs[0] is tensor
            )
        else:
            axes = _follow_axes(node, axes)
        tensor = node.outputs[0]
    return None


def _parse_effect(
    model: BaseModel, rv: TensorVariable, consumers: Mapping[Variable, list[Apply]]
) -> Effect | None:
    op = rv.owner.op
    if not isinstance(op, pm.Normal | pm.MvNormal) or model.rvs_to_transforms[rv] or not rv.ndim:
        return None
    location, spread = rv.owner.op.dist_params(rv.owner)
    if isinstance(op, pm.MvNormal):
        if rv.ndim == 2 and spread.type.broadcastable[0] and _is_free(model, spread):
            return Effect(rv, location, pt.linalg.cholesky(spread[0]), True, matrix_axis=1)
        return None
    if _is_free(model, spread):
        return Effect(rv, location, spread, is_centred=True)
    if _is_free(model, location):
        return None
    is_standard = (pt.eq(location, 0) & pt.eq(spread, 1)).all().eval(mode=INTERPRET)
    return _parse_non_centred(model, rv, consumers) if is_standard else None


def find_effects(model: BaseModel) -> list[Effect]:
    """Return each array of Normal or MvNormal effects whose scale depends on a free variable."""
    consumers = _find_consumers(model)
    parsed = (_parse_effect(model, rv, consumers) for rv in model.free_RVs)
    return [effect for effect in parsed if effect is not None]


def resolve_effect_name(model: BaseModel, name: str, effect_names: list[str]) -> str:
    """Return the one of `effect_names` that the `Deterministic` called `name` is computed from.

    Any other `name` is returned as it is.
    """
    if name not in [variable.name for variable in model.deterministics]:
        return name
    parents = ancestors([model[name]], blockers=model.free_RVs)
    matches = {str(parent.name) for parent in parents}.intersection(effect_names)
    return matches.pop() if len(matches) == 1 else name
