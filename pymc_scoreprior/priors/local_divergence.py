"""The information and the divergence that belong to a local score (Walker and Villa, section 1)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import scipy
from pymc.distributions.transforms import _default_transform
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph.tensors import INTERPRET, INTERPRET_WITH_REWRITES
from pymc_scoreprior.priors.convex import (
    Array,
    Convex,
    apply_convex,
    differentiate_elementwise,
    validate_log_weight,
)
from pymc_scoreprior.priors.scoring_rule import validate_continuous_univariate

# The quantiles of this many draws locate the mass of a density.
_DRAW_COUNT = 1000
_BREAKPOINT_PROBABILITIES = np.linspace(0, 1, 9)
# The integration variable is the asinh of the standardised, unconstrained value.
_GRID = np.linspace(-100, 100, 40_001)
# The integral ends where the log density of that variable falls below this.
_MIN_LOG_DENSITY = -80.0
# The error that is accepted, relative to the integral of the absolute value.
_TOLERANCE = 1e-6
# A difference below this fraction of its terms is rounding error.
_ROUNDING_ERROR = 1e-14


@dataclass(frozen=True)
class _Integrand:
    """A function on the real line with two columns: a density, and its product with a value."""

    evaluate: Callable[[Array], Array]
    breakpoints: Array


def _compile_integrand(p: Tensor, build_function: Callable[[Tensor], Tensor]) -> _Integrand:
    """Return the integrand for the mean of `build_function(x)` under `p`."""
    transform = _default_transform(p.owner.op, p)
    draws = pm.draw(p, _DRAW_COUNT, random_seed=0, mode=INTERPRET_WITH_REWRITES)
    if transform is not None:
        draws = transform.forward(pt.constant(draws), *p.owner.inputs).eval(mode=INTERPRET)
    draws = draws[np.isfinite(draws)]
    centre, spread = np.median(draws), scipy.stats.iqr(draws)

    t = pt.dvector("t")
    z = centre + spread * pt.sinh(t)
    x = z if transform is None else transform.backward(z, *p.owner.inputs)
    slope = abs(differentiate_elementwise(x, t))
    outputs = [pm.logp(p, x) + pt.log(slope), build_function(x)]
    function = pytensor.function([t], outputs, mode=INTERPRET)

    def compute_integrand(points: Array) -> Array:
        log_density, values = function(points.ravel())
        is_used = (log_density > _MIN_LOG_DENSITY) & (log_density < np.inf)
        density = np.exp(log_density)
        return np.where(is_used[:, None], np.column_stack([density, density * values]), 0)

    breakpoints = np.arcsinh((np.quantile(draws, _BREAKPOINT_PROBABILITIES) - centre) / spread)
    return _Integrand(compute_integrand, np.unique(breakpoints))


@np.errstate(all="ignore")
def _compute_expectation(p: Tensor, build_function: Callable[[Tensor], Tensor]) -> float:
    """Return the mean of `build_function(x)` under `p`, which is infinite if a tail diverges."""
    integrand = _compile_integrand(p, build_function)
    density, values = integrand.evaluate(_GRID).T
    grid, values = _GRID[density > 0], values[density > 0]
    if np.isinf(values).any():
        return float(values[np.isinf(values)].sum())
    magnitude = np.trapezoid(abs(values), grid)
    ends, neighbours = values[[0, -1]], values[[1, -2]]
    is_cut_off = abs(ends) > _TOLERANCE * magnitude
    if (is_divergent := is_cut_off & (abs(ends) >= abs(neighbours))).any():
        return float(ends[is_divergent].sum() * math.inf)

    result = scipy.integrate.cubature(
        integrand.evaluate,
        grid[:1],
        grid[-1:],
        rtol=_TOLERANCE / 100,
        max_subdivisions=200,
        points=list(integrand.breakpoints[:, None]),
    )
    (mass, expectation), (_, error) = result.estimate, result.error
    if is_cut_off.any() or not (abs(mass - 1) < _TOLERANCE and error <= _TOLERANCE * magnitude):
        raise ValueError(
            f"The integral does not converge to a relative error of {_TOLERANCE:g}. `convex` must "
            "be finite at every v = p'/p of the densities: `v**-2` is infinite at a smooth mode."
        )
    return float(expectation)


def _validate_scalar_density(dist: Tensor) -> None:
    validate_continuous_univariate(dist)
    if dist.ndim:
        raise ValueError("The distribution must be a scalar. Pass each element separately.")


def compute_local_information(p: Tensor, convex: Convex, log_weight: float = 0.0) -> float:
    r"""Return Walker and Villa's information of the density ``p``, by quadrature.

    .. math::

        I(p) = \int p \, \alpha(p'/p) + w \int p \log p

    ``v**2`` gives the Fisher information for a location. The result is ``inf`` if a tail of the
    integral diverges.

    Parameters
    ----------
    p : TensorVariable
        A scalar, continuous distribution with fixed parameters, made by ``.dist()``.
    convex, log_weight
        As for `local_score`.

    Examples
    --------
    >>> round(compute_local_information(pm.Normal.dist(0, 2), lambda v: v**2), 6)
    0.25
    """
    _validate_scalar_density(p)
    validate_log_weight(log_weight)

    def build_function(x: Tensor) -> Tensor:
        log_p = cast(Tensor, pm.logp(p, x))
        return apply_convex(convex, differentiate_elementwise(log_p, x)).value + log_weight * log_p

    return _compute_expectation(p, build_function)


def compute_local_divergence(
    p: Tensor, q: Tensor, convex: Convex, log_weight: float = 0.0
) -> float:
    r"""Return Walker and Villa's divergence of the density ``q`` from ``p``, by quadrature.

    .. math::

        D(p, q) = \int p \left[\alpha(u) - \alpha(v) - (u - v) \alpha'(v) + w \log\frac{p}{q}\right]

    Here :math:`u = p'/p` and :math:`v = q'/q`. It equals the information of ``p`` plus the mean
    `local_score` of ``q``, if :math:`p \, \alpha'(v)` vanishes at the ends of the support. ``v**2``
    gives the Fisher divergence. The result is ``inf`` if ``p`` has mass where ``q`` has none.

    Parameters
    ----------
    p, q : TensorVariable
        Scalar, continuous distributions with fixed parameters, made by ``.dist()``.
    convex, log_weight
        As for `local_score`.

    Examples
    --------
    >>> round(compute_local_divergence(pm.Normal.dist(0), pm.Normal.dist(3), lambda v: v**2), 6)
    9.0
    """
    _validate_scalar_density(p)
    _validate_scalar_density(q)
    validate_log_weight(log_weight)

    def build_function(x: Tensor) -> Tensor:
        log_p, log_q = cast(Tensor, pm.logp(p, x)), cast(Tensor, pm.logp(q, x))
        u, v = differentiate_elementwise(log_p, x), differentiate_elementwise(log_q, x)
        at_u, at_v = apply_convex(convex, u), apply_convex(convex, v)
        bregman = at_u.value - at_v.value - (u - v) * at_v.derivative
        is_rounding = abs(bregman) < _ROUNDING_ERROR * (abs(at_u.value) + abs(at_v.value))
        value = pt.switch(is_rounding, 0, bregman) + log_weight * (log_p - log_q)
        return pt.switch(pt.isneginf(log_q), math.inf, value)

    return _compute_expectation(p, build_function)
