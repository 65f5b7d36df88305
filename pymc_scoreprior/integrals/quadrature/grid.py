"""A quadrature rule whose nodes follow the breakpoints of a density.

Each interval ``(a, b)`` between two breakpoints is integrated by the trapezoid rule in
``w = logit((x - a) / (b - a))``. Nodes are evenly spaced in ``w`` between the length scales of the
two ends, and their spacing grows exponentially beyond. One rule therefore serves for narrow modes,
singular edges and heavy tails. The nodes move with the breakpoints, which keeps second derivatives
correct at edges and kinks.

Closer to an edge than floating point can resolve, the integrand is extrapolated as a power law.
The exponent also tells whether the integral diverges.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph.axes import as_first_axis
from pymc_scoreprior.graph.log_space import is_log_zero
from pymc_scoreprior.integrals.errors import TOLERANCE
from pymc_scoreprior.integrals.quadrature.breakpoints import (
    Density,
    SortedBreakpoints,
    sort_breakpoints,
)

# Halving the step squares the error, so every second node alone must meet this tolerance.
_COARSE_TOLERANCE = TOLERANCE**0.5
# Node `j` of an interval is at `w = step j + exp((j - 81) / 3) - exp((-j - 81) / 3)`. The
# exponentials are below 0.2 up to `|j| = 76`, and reach 3e5 at the last node.
_NODE_INDEX, _LAST_EVEN_INDEX = np.arange(-119.0, 120.0), 76
_STRETCH = 2 * np.exp(-81 / 3) * np.sinh(_NODE_INDEX / 3)
_STRETCH_DERIVATIVE = 2 * np.exp(-81 / 3) * np.cosh(_NODE_INDEX / 3) / 3
_MARGIN = 2.5  # even spacing extends this far past the length scales, in `w`
_TAIL_LENGTH = np.float64(1e40)  # where an infinite tail is cut, in units of the largest scale
_FAR_TAIL_FRACTION = 1e-5  # of that length; mass beyond it indicates a divergent tail
_PROBES = np.array([1.0, 16.0, 256.0])  # distances at which a power law is measured, in offsets
# The smallest `1 + exponent` that the last node resolves, and the value that counts as 0.
_MIN_DECAY, _DIVERGENT_DECAY = 5e-5, 1e-9


class _Intervals(NamedTuple):
    """Intervals along the first axis."""

    start: Tensor
    end: Tensor
    length: Tensor
    start_logit: Tensor  # nodes are evenly spaced from this `w`...
    end_logit: Tensor  # ...to this one
    start_offset: Tensor  # the smallest distance from each end at which the density is evaluated
    end_offset: Tensor


class NodeValues(NamedTuple):
    """A log integrand at the nodes, and its power law at both ends of each interval."""

    log: Tensor
    exponent: Tensor
    exponent_error: Tensor  # the change of the exponent from one pair of probes to the next


class ScaledTerms(NamedTuple):
    """The terms of a quadrature sum, each divided by ``exp(log_factor)``."""

    terms: Tensor
    log_factor: Tensor


class Integral(NamedTuple):
    log_value: Tensor
    is_accurate: Tensor


def _build_intervals(
    points: SortedBreakpoints, max_scale: Tensor, *densities: Density
) -> _Intervals:
    """Return the intervals between the breakpoints, followed by any tails of ``densities``."""
    position, scale, offset = points.position, points.scale, pt.abs(points.inward_offset)
    length = position[1:] - position[:-1]
    # An empty interval is moved off its edge, where the gradient may be undefined.
    shift = pt.switch(pt.eq(length, 0), points.inward_offset[1:], 0)
    start, end = position[:-1] + shift, position[1:] + shift
    start_logit = -pt.log(pt.maximum(length / scale[:-1], 1))
    end_logit = pt.log(pt.maximum(length / scale[1:], 1))
    groups = [_Intervals(start, end, length, start_logit, end_logit, offset[:-1], offset[1:])]

    tail, outer = _TAIL_LENGTH * max_scale, np.log(_TAIL_LENGTH) + pt.zeros_like(max_scale)
    if any(density.has_lower_tail for density in densities):
        end, inner = position[:1], pt.log(tail / pt.minimum(scale[:1], max_scale))
        groups.append(_Intervals(end - tail, end, tail, outer, inner, tail, offset[:1]))
    if any(density.has_upper_tail for density in densities):
        start, inner = position[-1:], pt.log(tail / pt.minimum(scale[-1:], max_scale))
        groups.append(_Intervals(start, start + tail, tail, -inner, -outer, offset[-1:], tail))
    return _Intervals(*map(pt.concatenate, zip(*groups, strict=True)))


class Grid:
    """Nodes ``x`` that resolve all ``densities``, with axes (node, interval, *batch).

    If a density has edges, ``x`` ends with the probes at both ends of each interval.
    """

    def __init__(self, *densities: Density) -> None:
        breakpoints = [each for density in densities for each in density.breakpoints]
        max_scale = reduce(pt.maximum, [density.max_scale for density in densities])
        points = sort_breakpoints(breakpoints, max_scale)
        extent = points.position[-1] - points.position[0]
        max_scale = disconnected_grad(pt.maximum(max_scale, extent[None]))
        intervals = _build_intervals(points, max_scale, *densities)
        start, end, length = intervals.start, intervals.end, intervals.length

        ndim = start.ndim
        half_range = (intervals.end_logit - intervals.start_logit) / 2 + _MARGIN
        step = disconnected_grad(half_range) / _LAST_EVEN_INDEX
        middle = disconnected_grad(intervals.start_logit + intervals.end_logit) / 2
        w = middle + step * as_first_axis(_NODE_INDEX, ndim) + as_first_axis(_STRETCH, ndim)
        log_fraction = -pt.softplus(pt.abs(w))  # of the interval, from a node to the nearer end
        distance = length * pt.exp(log_fraction)
        spacing = step + as_first_axis(_STRETCH_DERIVATIVE, ndim)
        self._log_weight = 2 * log_fraction + pt.abs(w) + pt.log(spacing)
        self._is_near_start = w < 0
        self._unit = points.scale.min(axis=0)
        self._length = length / self._unit
        self._has_edges = any(each.is_edge for each in breakpoints)
        self.is_far_tail = distance > _FAR_TAIL_FRACTION * _TAIL_LENGTH * max_scale
        if not self._has_edges:
            self.x = self._select_end([start + distance, end - distance])
            return

        offsets = pt.stack([intervals.start_offset, intervals.end_offset])
        self._is_probed = length > 4 * _PROBES[-1] * offsets
        offsets = pt.switch(self._is_probed, offsets, 0)
        self._is_extrapolated = distance < self._select_end(offsets)
        distance = pt.switch(self._is_extrapolated, self._select_end(offsets), distance)
        start_probes = start + as_first_axis(_PROBES, ndim) * offsets[0]
        end_probes = end - as_first_axis(_PROBES, ndim) * offsets[1]
        nodes = self._select_end([start + distance, end - distance])
        self.x = pt.concatenate([nodes, start_probes, end_probes])
        # The density is evaluated at the rounded positions, so the distances are recomputed.
        probes = pt.stack([start_probes - start, end - end_probes], axis=1)
        probes = pt.switch(self._is_probed, probes, as_first_axis(_PROBES, ndim + 1))
        self._log_probes = disconnected_grad(pt.log(probes))
        log_distance = pt.log(pt.switch(length > 0, length, 1)) + log_fraction
        self._log_distance_ratio = log_distance - self._select_end(self._log_probes[0])

    def _select_end(self, pair: Tensor | list[Tensor]) -> Tensor:
        """Return ``pair[0]`` for nodes nearer the start of their interval, else ``pair[1]``."""
        return pt.switch(self._is_near_start, pair[0], pair[1])

    def extrapolate_to_edges(self, log: Tensor) -> NodeValues:
        """Return the node values of a log integrand that was evaluated at ``x``."""
        if not self._has_edges:
            return NodeValues(log, pt.zeros(()), pt.zeros(()))
        first, middle = len(_NODE_INDEX), len(_NODE_INDEX) + len(_PROBES)
        probes = pt.stack([log[first:middle], log[middle:]], axis=1)
        slopes = (probes[1:] - probes[:-1]) / (self._log_probes[1:] - self._log_probes[:-1])
        slopes = pt.switch(self._is_probed & ~is_log_zero(probes.min(axis=0)), slopes, 0)
        change = self._select_end(slopes[0]) * self._log_distance_ratio
        log = log[:first] + pt.switch(self._is_extrapolated, change, 0)
        return NodeValues(log, slopes[0], pt.abs(slopes[1] - slopes[0]))

    def build_terms(self, log: Tensor) -> ScaledTerms:
        """Return the terms for the log integrand ``log`` at the nodes."""
        log = log + self._log_weight
        log_terms = log + pt.log(pt.maximum(self._length, 1e-30))
        shift = disconnected_grad(log_terms.max(axis=(0, 1)))
        # The length stays outside the exponential, since an empty interval still has a gradient.
        return ScaledTerms(self._length * pt.exp(log - shift), shift + pt.log(self._unit))

    def integrate_power(self, values: NodeValues, power: float = 1.0) -> Integral:
        """Return the integral of the integrand raised to ``power``. It is ``inf`` if divergent."""
        terms, log_factor = self.build_terms(power * values.log)
        total = terms.sum(axis=(0, 1))
        log_value, is_empty = pt.log(total) + log_factor, is_log_zero(log_factor)
        is_accurate = has_converged(terms, total)
        if not self._has_edges:
            return Integral(log_value, is_accurate | is_empty)
        decay = 1 + power * values.exponent
        relative_error = power * values.exponent_error / pt.maximum(decay, _MIN_DECAY)
        errors = pt.switch(self._is_extrapolated, terms * self._select_end(relative_error), 0)
        min_decay = decay.min(axis=(0, 1))
        is_accurate &= min_decay > _MIN_DECAY
        is_accurate &= errors.sum(axis=(0, 1)) <= TOLERANCE * total
        diverges = min_decay < _DIVERGENT_DECAY
        return Integral(pt.switch(diverges, np.inf, log_value), is_accurate | is_empty | diverges)


def has_converged(terms: Tensor, magnitude: Tensor) -> Tensor:
    """Return whether the odd and even terms of every interval agree, relative to ``magnitude``."""
    signs = as_first_axis((-1.0) ** _NODE_INDEX, terms.ndim - 1)
    return pt.abs((signs * terms).sum(axis=0)).sum(axis=0) <= _COARSE_TOLERANCE * magnitude
