"""Power integrals by quadrature, also for families that add point masses to a density."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph.expressions import get_constant_value
from pymc_scoreprior.graph.log_space import (
    LOG_NEGLIGIBLE,
    LOG_ZERO,
    add_log_terms,
    apply_where,
    build_log_weight,
)
from pymc_scoreprior.graph.parsing import Censored, Hurdle
from pymc_scoreprior.graph.rebuilding import apply_to_rebuilt
from pymc_scoreprior.graph.tensors import as_float64
from pymc_scoreprior.integrals.errors import TOLERANCE, check_accuracy, create_unsupported_error
from pymc_scoreprior.integrals.protocol import Integrand, build_log_atom_width
from pymc_scoreprior.integrals.quadrature.breakpoints import Density
from pymc_scoreprior.integrals.quadrature.densities import (
    describe_density,
    describe_restricted_density,
)
from pymc_scoreprior.integrals.quadrature.grid import Grid


def _add_atoms(integrand: Integrand, log_integral: Tensor, log_atoms: Sequence[Tensor]) -> Tensor:
    """Add point masses to the log power integral of a density, which may be ``inf``."""
    if not log_atoms:
        return log_integral
    gamma, log_width = integrand.gamma, build_log_atom_width(integrand.dist, integrand.atom_width)
    terms = [(1 + gamma) * log_atom - gamma * log_width for log_atom in log_atoms]
    is_finite = pt.neq(log_integral, np.inf)
    return apply_where(is_finite, lambda x: add_log_terms([x, *terms]), log_integral, 0, np.inf)


def _integrate_on_grid(integrand: Integrand, density: Density, log_atoms: list[Tensor]) -> Tensor:
    """Return the log power integral, normalised by the total mass on the same nodes.

    The errors of the two sums then cancel as ``gamma`` goes to 0, and the mass is a check.
    """
    grid, power = Grid(density), 1 + integrand.gamma
    values = grid.extrapolate_to_edges(density.logp(grid.x))
    integral = grid.integrate_power(values, power)
    log_integral = _add_atoms(integrand, integral.log_value, log_atoms)
    log_mass = add_log_terms([grid.integrate_power(values).log_value, *log_atoms])
    diverges = pt.isinf(log_integral)
    log_integral = pt.switch(diverges, np.inf, log_integral - power * log_mass)
    is_normalised = (pt.abs(log_mass) < TOLERANCE) | diverges
    return check_accuracy(log_integral, integral.is_accurate & is_normalised, integrand.dist)


def integrate_density(integrand: Integrand) -> Tensor:
    """Return the log power integral of a continuous univariate distribution without atoms."""
    return _integrate_on_grid(integrand, describe_density(integrand.dist, ignore_location=True), [])


def integrate_censored(integrand: Integrand[Censored]) -> Tensor:
    """Return the log power integral of a censored density, which has an atom at each bound."""
    dist = integrand.dist
    density = describe_restricted_density(dist.base, dist.lower, dist.upper)
    centre = disconnected_grad(density.breakpoints[0].position[0])
    log_atoms = []
    for bound, tail_function in ((dist.lower, pm.logcdf), (dist.upper, pm.logccdf)):
        if get_constant_value(bound) in (-np.inf, np.inf):
            continue
        bound = pt.atleast_Nd(as_float64(bound), n=dist.base.variable.ndim)
        build_log_tail = partial(apply_to_rebuilt, tail_function, dist.base)
        try:
            log_tail = disconnected_grad(build_log_tail(bound))
        except NotImplementedError as error:
            raise create_unsupported_error(dist, "its base distribution has no logcdf") from error
        has_mass = ~pt.isinf(bound) & (log_tail > LOG_NEGLIGIBLE)
        log_atoms.append(apply_where(has_mass, build_log_tail, bound, centre))
    return _integrate_on_grid(integrand, density, log_atoms)


def add_point_mass(integrand: Integrand[Hurdle], log_positive_integral: Tensor) -> Tensor:
    """Return the log power integral of a hurdle, given that of its continuous component."""
    psi = as_float64(integrand.dist.weights[..., 1])
    log_integral = (1 + integrand.gamma) * build_log_weight(psi) + log_positive_integral
    log_integral = pt.switch(psi > 0, log_integral, LOG_ZERO)
    return _add_atoms(integrand, log_integral, [build_log_weight(1 - psi)])
