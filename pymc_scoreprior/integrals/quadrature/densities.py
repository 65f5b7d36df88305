"""Build the `Density` of a continuous univariate distribution without point masses."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph.expressions import get_constant_value
from pymc_scoreprior.graph.log_space import (
    LOG_NEGLIGIBLE,
    LOG_ZERO,
    apply_where,
    build_mixture_logp,
)
from pymc_scoreprior.graph.parsing import Distribution, Mixture, Truncated
from pymc_scoreprior.graph.rebuilding import rebuild_logp
from pymc_scoreprior.graph.tensors import as_float64
from pymc_scoreprior.integrals import custom
from pymc_scoreprior.integrals.errors import create_unsupported_error
from pymc_scoreprior.integrals.quadrature.breakpoints import Breakpoint, Density
from pymc_scoreprior.integrals.quadrature.probing import probe_density
from pymc_scoreprior.integrals.quadrature.profiles import PROFILES
from pymc_scoreprior.integrals.quadrature.singular_points import find_singular_points

_UNSUPPORTED_REASONS: dict[type | None, str] = {
    pm.Flat.rv_type: "it is improper",
    pm.HalfFlat.rv_type: "it is improper",
    pm.PolyaGamma.rv_type: "its density has no gradient",
    pm.Interpolated.rv_type: "it is handled only on its own",
}
# The families without a closed form whose first parameter is a pure location.
_LOCATION_FAMILIES = (pm.SkewNormal.rv_type, pm.ExGaussian.rv_type)
# Truncation at this many length scales from the centre, or more, gives the steepest edge.
_MAX_TRUNCATION_DEPTH = 100


def _create_breakpoint(position: Any, scale: Tensor, ndim: int, side: int = 0) -> Breakpoint:
    constant = get_constant_value(as_float64(position))
    position = position if constant is None else constant
    position, scale = (pt.atleast_Nd(as_float64(x), n=ndim + 1) for x in (position, scale))
    return Breakpoint(position, scale, is_edge=side != 0, side=side, constant=constant)


def _mask_negligible(density: Density, min_log_ratio: float) -> Density:
    """Return a density that is zero, with a zero gradient, far below its interior point's value."""
    interior_point = disconnected_grad(density.interior_point)
    threshold = disconnected_grad(density.logp(interior_point)) + min_log_ratio

    def build_logp(x: Tensor) -> Tensor:
        log_q = disconnected_grad(density.logp(x))
        return apply_where((log_q > threshold) & (log_q < np.inf), density.logp, x, interior_point)

    return replace(density, logp=build_logp)


def _describe_from_profile(dist: Distribution, ignore_location: bool) -> Density:
    ndim, parameters = dist.variable.ndim, [as_float64(x) for x in dist.parameters]
    if ignore_location and dist.family in _LOCATION_FAMILIES:
        parameters[0] = as_float64(0.0)
    profile = PROFILES[dist.family](*parameters)
    edge_scale = profile.scale if profile.edge_scale is None else profile.edge_scale
    max_scale = profile.scale if profile.max_scale is None else profile.max_scale
    interior = [x for x in (profile.centre, profile.kink) if x is not None]
    breakpoints = [_create_breakpoint(x, profile.scale, ndim) for x in interior]
    for side, bound in ((-1, profile.lower), (1, profile.upper)):
        if bound is not None:
            breakpoints.append(_create_breakpoint(bound, edge_scale, ndim, side))
    return Density(
        rebuild_logp(dist, parameters),
        breakpoints,
        pt.atleast_Nd(max_scale, n=ndim),
        profile.centre,
        has_lower_tail=profile.lower is None,
        has_upper_tail=profile.upper is None,
    )


def _restrict_density(density: Density, lower: Tensor, upper: Tensor, ndim: int) -> Density:
    """Return the part of ``density`` between two bounds, without normalising it."""
    lower, upper, centre = as_float64(lower), as_float64(upper), density.interior_point
    scale = reduce(pt.minimum, [each.scale.min(axis=0) for each in density.breakpoints])
    breakpoints = list(density.breakpoints)
    for side, bound in ((-1, lower), (1, upper)):
        constant = get_constant_value(bound)
        if constant is not None and np.isinf(constant):
            continue
        position = pt.switch(pt.isinf(bound), centre, bound) if constant is None else bound
        # A light tail falls faster the further out it is truncated.
        depth = pt.clip(side * (centre - position) / scale, 0, _MAX_TRUNCATION_DEPTH)
        shallow_scale = pt.maximum(scale, pt.abs(centre - position))
        edge_scale = pt.switch(depth > 0, scale / (1 + depth), shallow_scale)
        breakpoints.append(_create_breakpoint(position, edge_scale, ndim, side))

    inset = pt.minimum(scale, (upper - lower) / 4) / _MAX_TRUNCATION_DEPTH
    # A bound that is not a constant may be infinite at run time, so it leaves the tail in place.
    return Density(
        lambda x: pt.switch((x >= lower) & (x <= upper), density.logp(x), -np.inf),
        breakpoints,
        density.max_scale,
        disconnected_grad(pt.clip(centre, lower + inset, upper - inset)),
        has_lower_tail=density.has_lower_tail and get_constant_value(lower) in (None, -np.inf),
        has_upper_tail=density.has_upper_tail and get_constant_value(upper) in (None, np.inf),
    )


def _describe_truncated(dist: Truncated) -> Density:
    base = _describe_unmasked(dist.base)
    part = _restrict_density(base, dist.lower, dist.upper, dist.variable.ndim)
    # PyMC's normalising constant is computed at one point rather than at every node.
    point = part.interior_point + pt.zeros_like(part.logp(part.interior_point))
    log_mass = part.logp(point) - rebuild_logp(dist)(point)
    return replace(part, logp=lambda x: part.logp(x) - log_mass)


def _unstack_breakpoint(stacked: Breakpoint) -> Breakpoint:
    """Merge the last batch axis, which runs over a mixture's components, into the first axis."""
    if stacked.position.broadcastable[-1]:
        return replace(stacked, position=stacked.position[..., 0], scale=stacked.scale.min(axis=-1))

    def merge_axes(x: Tensor) -> Tensor:
        x = pt.moveaxis(x, -1, 0)
        batch_shape = [1 if x.broadcastable[axis] else x.shape[axis] for axis in range(2, x.ndim)]
        return x.reshape((-1, *batch_shape))

    position, scale = map(merge_axes, pt.broadcast_arrays(stacked.position, stacked.scale))
    return replace(stacked, position=position, scale=scale)


def _describe_mixture(dist: Mixture, min_log_ratio: float) -> Density:
    parts = [describe_density(each, min_log_ratio=min_log_ratio) for each in dist.components]
    breakpoints = [each for part in parts for each in part.breakpoints]
    max_scale = reduce(pt.maximum, [part.max_scale for part in parts])
    if dist.is_stacked:
        breakpoints, max_scale = list(map(_unstack_breakpoint, breakpoints)), max_scale.max(axis=-1)
    return Density(
        lambda x: build_mixture_logp(dist.weights, [part.logp for part in parts], x),
        breakpoints,
        max_scale,
        breakpoints[0].position[0],
        has_lower_tail=any(part.has_lower_tail for part in parts),
        has_upper_tail=any(part.has_upper_tail for part in parts),
    )


def _describe_unmasked(
    dist: Distribution, ignore_location: bool = False, min_log_ratio: float = LOG_NEGLIGIBLE
) -> Density:
    """Return a density whose ``logp`` may be ``-inf``. Only a mixture's components are masked."""
    if custom.has_point_mass(dist.variable):
        raise create_unsupported_error(dist, custom.NESTED_ATOMS)
    if dist.family in _UNSUPPORTED_REASONS:
        raise create_unsupported_error(dist, _UNSUPPORTED_REASONS[dist.family])
    match dist:
        case Mixture():
            return _describe_mixture(dist, min_log_ratio)
        case Truncated():
            return _describe_truncated(dist)
    if dist.family in PROFILES:
        return _describe_from_profile(dist, ignore_location)
    ndim, logp = dist.variable.ndim, rebuild_logp(dist)
    custom.validate_custom_logp(dist, logp)
    singular_points = find_singular_points(logp, ndim, custom.find_transformed_bounds(dist))
    return probe_density(logp, ndim, singular_points)


def describe_density(
    dist: Distribution, *, ignore_location: bool = False, min_log_ratio: float = LOG_NEGLIGIBLE
) -> Density:
    """Return the density of ``dist``, whose ``logp`` is `LOG_ZERO` where there is no mass.

    With ``ignore_location`` it may be shifted, so that observations that differ only in location
    have the same nodes. It counts as zero below ``exp(min_log_ratio)`` times a typical value.
    """
    density = _describe_unmasked(dist, ignore_location, min_log_ratio)
    return density if isinstance(dist, Mixture) else _mask_negligible(density, min_log_ratio)


def describe_restricted_density(dist: Distribution, lower: Tensor, upper: Tensor) -> Density:
    """Return the part of `describe_density` between two bounds, without normalising it."""
    density = _restrict_density(_describe_unmasked(dist), lower, upper, dist.variable.ndim)
    if isinstance(dist, Mixture):
        return replace(density, logp=lambda x: pt.maximum(density.logp(x), LOG_ZERO))
    return _mask_negligible(density, LOG_NEGLIGIBLE)
