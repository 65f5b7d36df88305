"""Find the mode and the length scales of a density by evaluating it on geometric grids.

The accuracy checks of the integral report any feature that this misses.
"""

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph.axes import as_first_axis, take_at_argmax
from pymc_scoreprior.graph.expressions import get_constant_value
from pymc_scoreprior.graph.log_space import LOG_ZERO, is_log_zero
from pymc_scoreprior.graph.rebuilding import LogDensity
from pymc_scoreprior.integrals.quadrature.breakpoints import Breakpoint, Density

_DISTANCES = 2.0 ** np.arange(-100, 101)
_REFINEMENT_GRID, _REFINEMENT_COUNT = np.linspace(-1, 1, 65), 3
# Invalid points must rank below valid ones, whose log density can be below `LOG_ZERO` out here.
_INVALID_LOGP = -1e220
# A distance is a length scale if the mass per unit of log distance exceeds the first of these. The
# second suffices where the log density is curved against the log distance, unlike a power law.
_MIN_MASS, _MIN_CURVED_MASS, _MIN_CURVATURE = 0.03, 1e-5, 0.3
_MIN_RELATIVE_DISTANCE = 1e-13  # smaller steps from a point are lost to rounding


def probe_density(logp: LogDensity, ndim: int, singular_points: list[Tensor]) -> Density:
    """Return ``logp`` with an edge at each of ``singular_points``, and a breakpoint at its mode."""
    constants = [get_constant_value(point) for point in singular_points]
    edges = [pt.atleast_Nd(pt.switch(pt.isinf(x), 0, x), n=ndim) for x in singular_points]
    origins = disconnected_grad(pt.stack(pt.broadcast_arrays(*edges)))
    distances = as_first_axis(_DISTANCES, ndim + 2)  # axes: distance, direction, origin, *batch
    steps = distances * as_first_axis(np.array([-1.0, 1.0]), ndim + 1)

    def build_finite_logp(x: Tensor) -> Tensor:
        log_q = logp(x)
        return pt.switch(pt.isnan(log_q) | pt.isinf(log_q), _INVALID_LOGP, log_q)

    def build_edge_distance(x: Tensor) -> Tensor:
        return pt.abs(pt.expand_dims(x, x.ndim - ndim) - origins).min(axis=x.ndim - ndim)

    def build_log_mass(x: Tensor) -> Tensor:
        """Return the mass per unit of log distance, whose maximum is never on an edge."""
        distance = build_edge_distance(x)
        log_distance = pt.log(pt.maximum(distance, 1e-300)) + LOG_ZERO * pt.eq(distance, 0)
        return build_finite_logp(x) + log_distance

    mode = take_at_argmax(origins + steps, build_log_mass(origins + steps), (0, 1, 2))
    radius = build_edge_distance(mode)
    for _ in range(_REFINEMENT_COUNT):
        x = mode + radius * as_first_axis(_REFINEMENT_GRID, ndim)
        mode = take_at_argmax(x, build_log_mass(x), 0)
        radius /= len(_REFINEMENT_GRID) // 2
    mode = disconnected_grad(mode)

    points = pt.concatenate([origins + pt.zeros_like(mode), mode[None]])
    log_q, inner = build_finite_logp(points + steps), distances[1:-1]
    log_mass = log_q[1:-1] + pt.log(inner)
    curvature = pt.abs(log_q[2:] - 2 * log_q[1:-1] + log_q[:-2])
    is_curved = (curvature > _MIN_CURVATURE) & ~is_log_zero(log_q[:-2])
    is_scale = (log_mass > np.log(_MIN_MASS)) | (is_curved & (log_mass > np.log(_MIN_CURVED_MASS)))
    is_scale &= inner > _MIN_RELATIVE_DISTANCE * pt.abs(points)
    scales = disconnected_grad(pt.switch(is_scale, inner, _DISTANCES[-1]).min(axis=(0, 1)))
    max_scale = disconnected_grad(pt.switch(is_scale, inner, _DISTANCES[0]).max(axis=(0, 1)))[-1]

    breakpoints = [
        Breakpoint(edge[None], scales[index][None], is_edge=True, constant=constant)
        for index, (edge, constant) in enumerate(zip(edges, constants, strict=True))
    ]
    return Density(logp, [*breakpoints, Breakpoint(mode[None], scales[-1][None])], max_scale, mode)
