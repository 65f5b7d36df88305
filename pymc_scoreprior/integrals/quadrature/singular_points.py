"""Read the possible edges and kinks of a density from the graph of its ``logp``.

They are the points at which an affine function of the value is compared with something, or is zero
as the argument of a nonlinear function.
"""

from functools import reduce
from typing import NamedTuple

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import io_toposort
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph.expressions import get_constant_value, get_scalar_op
from pymc_scoreprior.graph.rebuilding import LogDensity
from pymc_scoreprior.graph.tensors import as_float64

_COMPARISONS = (ps.LT, ps.LE, ps.GT, ps.GE, type(ps.maximum), type(ps.minimum))


class _Affine(NamedTuple):
    """The function ``slope * (value - root)``."""

    slope: Tensor
    root: Tensor

    def add_offset(self, offset: Tensor, sign: int = 1) -> _Affine:
        if get_constant_value(offset) == 0:
            return self
        safe_slope = pt.switch(pt.eq(self.slope, 0), 1, self.slope)
        return _Affine(self.slope, self.root - sign * offset / safe_slope)


def _propagate_affine(op: object, index: int, affine: _Affine, others: list) -> _Affine | None:
    """Return ``op`` of ``affine``, its input ``index``, or ``None`` if that is not affine."""
    slope, root = affine
    match op:
        case ps.Add():
            return affine.add_offset(reduce(pt.add, others))
        case ps.Sub() if index == 0:
            return affine.add_offset(others[0], sign=-1)
        case ps.Sub():
            return _Affine(-slope, root).add_offset(others[0])
        case ps.Mul():
            return _Affine(pt.mul(slope, *others), root)
        case ps.TrueDiv() if index == 0:
            return _Affine(slope / others[0], root)
        case ps.Neg():
            return _Affine(-slope, root)
        case ps.Cast() | ps.Identity():
            return affine
    return None


def find_singular_points(logp: LogDensity, ndim: int, known_points: list[Tensor]) -> list[Tensor]:
    """Return the distinct ``known_points`` and points from ``logp``, or else the point 0."""
    value = pt.tensor(dtype="float64", shape=(None,) * ndim)
    affines: dict[Variable, _Affine] = {value: _Affine(as_float64(1), as_float64(0))}
    dependents: set[Variable] = {value}
    points = list(known_points)
    for node in io_toposort([value], [logp(value)]):
        indices = [i for i, x in enumerate(node.inputs) if x in dependents]
        if not indices:
            continue
        dependents.update(node.outputs)
        op = get_scalar_op(node.outputs[0])
        if op is None or isinstance(op, ps.Second | ps.Switch | ps.IsNan | ps.IsInf | ps.EQ):
            continue
        others: list = [x for x in node.inputs if x not in dependents]
        is_unary = len(indices) == 1
        for index in indices:
            if (affine := affines.get(node.inputs[index])) is None:
                continue
            if is_unary and (result := _propagate_affine(op, index, affine, others)) is not None:
                affines[node.outputs[0]] = result
            elif is_unary and isinstance(op, _COMPARISONS):
                points.append(affine.add_offset(others[0], sign=-1).root)
            elif isinstance(op, ps.Log1p):
                points.append(affine.add_offset(as_float64(1)).root)
            elif not isinstance(op, ps.Add | ps.Sub):
                points.append(affine.root)

    distinct: list[Tensor] = []
    for point in points:
        if (constant := get_constant_value(point)) is not None:
            point = as_float64(constant)
        if not any(equal_computations([point], [other]) for other in distinct):
            distinct.append(point)
    return distinct or [as_float64(0)]
