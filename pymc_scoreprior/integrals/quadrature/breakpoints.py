"""Breakpoints: the edges, kinks and modes of a density, at which the quadrature splits the line."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph.axes import as_first_axis
from pymc_scoreprior.graph.rebuilding import LogDensity

# How close to a breakpoint the density is evaluated, relative to the position or the scale. Only
# at exactly 0 does floating point resolve much smaller distances.
_RELATIVE_OFFSET, _RELATIVE_OFFSET_AT_ZERO = 1e-10, 1e-50
# That offset is at most the first times the scale, and at least the second times the position.
_MAX_OFFSET_PER_SCALE, _MIN_OFFSET_PER_POSITION = 1e-6, 1e-15
# Seen from a neighbour, an edge has this fraction of its own scale, since it may be singular.
_EDGE_SCALE_FACTOR = 1e-9


@dataclass(frozen=True)
class Breakpoint:
    """One or more breakpoints of the same kind, listed along an axis before the batch axes."""

    position: Tensor
    scale: Tensor  # the smallest length scale of the density there
    is_edge: bool = False  # whether the density may be discontinuous or singular there
    side: int = 0  # -1 for a lower bound of the support, 1 for an upper bound
    constant: float | None = None  # the position, if it is known when the graph is built


@dataclass(frozen=True)
class Density:
    """A log density, which accepts extra leading axes, and the location of its mass."""

    logp: LogDensity
    breakpoints: list[Breakpoint]
    max_scale: Tensor  # the largest length scale of the density
    interior_point: Tensor  # a point at which the density is not negligible
    has_lower_tail: bool = True  # whether there is mass below the first breakpoint
    has_upper_tail: bool = True

    def pad_batch(self, ndim: int) -> Density:
        """Return the same density with ``ndim`` batch axes."""
        axes = tuple(range(1, 1 + ndim - self.max_scale.ndim))
        breakpoints = [
            replace(
                x, position=pt.expand_dims(x.position, axes), scale=pt.expand_dims(x.scale, axes)
            )
            for x in self.breakpoints
        ]
        return replace(
            self, breakpoints=breakpoints, max_scale=pt.atleast_Nd(self.max_scale, n=ndim)
        )


class SortedBreakpoints(NamedTuple):
    """All breakpoints in ascending order along the first axis. Only ``position`` has a gradient."""

    position: Tensor
    scale: Tensor
    inward_offset: Tensor  # the smallest step into the support; negative at an upper bound


def _merge_constants(breakpoints: list[Breakpoint]) -> list[Breakpoint]:
    """Merge breakpoints at the same constant, and order them by ``side`` to break ties.

    With lower bounds first and upper bounds last, an empty interval lies inside the support.
    """
    merged: dict[object, Breakpoint] = {}
    for index, new in enumerate(breakpoints):
        key = (index,) if new.constant is None else new.constant
        if (old := merged.get(key)) is not None:
            scale, is_edge = pt.minimum(old.scale, new.scale), old.is_edge or new.is_edge
            new = replace(new, scale=scale, is_edge=is_edge, side=old.side or new.side)
        merged[key] = new
    return sorted(merged.values(), key=lambda each: each.side)


def sort_breakpoints(breakpoints: list[Breakpoint], max_scale: Tensor) -> SortedBreakpoints:
    """Broadcast the breakpoints against each other and ``max_scale``, and sort them."""
    points = _merge_constants(breakpoints)
    batch_zeros = [pt.zeros_like(x[0]) for each in points for x in (each.position, each.scale)]
    batch_zero = reduce(pt.add, batch_zeros, 0 * max_scale)
    zeros = [
        disconnected_grad(pt.zeros_like(each.position) + pt.zeros_like(each.scale) + batch_zero)
        for each in points
    ]

    def concatenate_values(values: list) -> Tensor:
        return pt.concatenate([value + zero for value, zero in zip(values, zeros, strict=True)])

    position = concatenate_values([each.position for each in points])
    scale = concatenate_values([each.scale for each in points])
    is_edge = concatenate_values([float(each.is_edge) for each in points]) > 0
    is_upper = concatenate_values([float(each.side) for each in points]) > 0
    relative_offset = concatenate_values(
        [_RELATIVE_OFFSET_AT_ZERO if each.constant == 0 else _RELATIVE_OFFSET for each in points]
    )

    # A neighbour limits the scale to its own scale or its distance, whichever is larger.
    difference = position[:, None] - position[None]
    distance = pt.abs(difference)
    factor = pt.switch(is_edge[None] & (distance > 0), _EDGE_SCALE_FACTOR, 1)
    scale = pt.maximum(distance, factor * scale[None]).min(axis=1)
    offset = relative_offset * pt.maximum(pt.abs(position), scale)
    offset = pt.minimum(offset, _MAX_OFFSET_PER_SCALE * scale)
    offset = pt.maximum(offset, _MIN_OFFSET_PER_POSITION * pt.abs(position))

    # A mode that lies exactly on an edge takes the gradient of that edge, which may be singular.
    is_on_edge = is_edge[None] & ~is_edge[:, None] & pt.eq(distance, 0)
    fixed = disconnected_grad(position)
    edge_shift = (is_on_edge * (position - fixed)[None]).sum(axis=1)
    edge_shift /= pt.maximum(is_on_edge.sum(axis=1), 1)
    position = pt.switch(is_on_edge.any(axis=1), fixed + edge_shift, position)

    index = as_first_axis(pt.arange(position.shape[0]), position.ndim - 1)
    is_later = (difference > 0) | (pt.eq(difference, 0) & (index[:, None] > index[None]))
    permutation = pt.eq(index[:, None], is_later.sum(axis=1)[None])
    inward_offset = pt.switch(is_upper, -offset, offset)
    columns = position, disconnected_grad(scale), disconnected_grad(inward_offset)
    return SortedBreakpoints(*(pt.switch(permutation, x[None], 0).sum(axis=1) for x in columns))
