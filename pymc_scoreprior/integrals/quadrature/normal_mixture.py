"""The power integral of a mixture of Normals, by a rule far smaller than the general one.

Each component puts breakpoints at fixed numbers of standard deviations, and each panel between two
breakpoints gets Gauss-Legendre nodes. So no panel is wider than any component that has mass in it.
The nodes have no gradient, since the integral does not depend on their positions.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import scipy
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.axes import (
    append_axis,
    concatenate_last_axis,
    find_sorted_successors,
    merge_last_axes,
)
from pymc_scoreprior.graph.log_space import build_log_normalised_power
from pymc_scoreprior.graph.parsing import Distribution, Mixture
from pymc_scoreprior.integrals.errors import TOLERANCE, check_accuracy
from pymc_scoreprior.integrals.protocol import Integrand
from pymc_scoreprior.integrals.quadrature.integration import integrate_density

_STANDARD_BREAKPOINTS = np.array([-8.0, -5.5, -3.5, -1.75, 0, 1.75, 3.5, 5.5, 8.0])
_PANEL_NODE_COUNT = 10
_MAX_GAMMA = 2.0  # a higher power is too narrow for the panels
# The floor keeps `log(q)` finite between distant components. The cap keeps the floor's mass small.
_MIN_DENSITY, _MAX_RELATIVE_WIDTH = np.float64(1e-100), np.float64(1e75)


def is_applicable(dist: Distribution) -> bool:
    return isinstance(dist, Mixture) and all(x.family is pm.Normal.rv_type for x in dist.components)


def integrate_mixture(integrand: Integrand[Mixture]) -> TensorVariable:
    """Return the log power integral, normalised by the total mass on the same nodes."""
    dist, gamma = integrand.dist, integrand.gamma
    if gamma > _MAX_GAMMA:
        return integrate_density(integrand)
    if dist.is_stacked:
        mu, sigma = dist.components[0].parameters
    else:
        columns = zip(*(component.parameters for component in dist.components), strict=True)
        mu, sigma = (concatenate_last_axis(*map(append_axis, column)) for column in columns)
    weights, mu, sigma = map(append_axis, (dist.weights, mu, sigma))
    starts = merge_last_axes(disconnected_grad(mu + sigma * _STANDARD_BREAKPOINTS))
    start, width = starts[..., None], (find_sorted_successors(starts) - starts)[..., None]

    # Axes: *batch, component, panel, node. Subtracting first keeps a narrow component's digits.
    roots, node_weights = scipy.special.roots_legendre(_PANEL_NODE_COUNT)
    weights, mu, sigma = map(append_axis, (weights, mu, sigma))
    z = (start[..., None, :, :] - mu + width[..., None, :, :] * ((roots + 1) / 2)) / sigma
    min_sigma = disconnected_grad(sigma.min(axis=-3, keepdims=True))
    # The density in units of `unit`, in which it is at most 1.
    q = (weights * (min_sigma / sigma) * pt.exp(-(z**2) / 2)).sum(axis=-3) + _MIN_DENSITY
    unit = min_sigma[..., 0, :, :] * np.sqrt(2 * np.pi)
    mass = q * pt.minimum(width / unit, _MAX_RELATIVE_WIDTH) * (node_weights / 2)

    log_integral = build_log_normalised_power(mass, pt.log(q), q**gamma, gamma, axis=(-2, -1))
    is_normalised = pt.abs(mass.sum(axis=(-2, -1)) - 1) < TOLERANCE
    return check_accuracy(log_integral - gamma * pt.log(unit[..., 0, 0]), is_normalised, dist)
