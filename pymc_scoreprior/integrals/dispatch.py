"""Compute the power integral of any distribution by the rule that applies to it."""

import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import constant_fold, floatX
from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.distributions import (
    has_atoms,
    is_atom,
    is_discrete,
    validate_distribution,
)
from pymc_scoreprior.graph.parents import build_with_fixed_arguments, build_with_fixed_parents
from pymc_scoreprior.graph.parsing import parse_distribution
from pymc_scoreprior.graph.tensors import validate_number
from pymc_scoreprior.integrals.protocol import Integrand, build_log_atom_width
from pymc_scoreprior.integrals.registry import REGISTERED_RULES
from pymc_scoreprior.integrals.rules import select_dominant_rule, select_rule


def has_costly_integral(dist: TensorVariable) -> bool:
    """Return whether the integral is a sum over many nodes, not a formula or a table."""
    return select_dominant_rule(parse_distribution(dist)).is_costly


def build_log_power_integral(
    dist: TensorVariable, gamma: float, atom_width: TensorVariable | None = None
) -> TensorVariable:
    """Return the log of the integral of an `Integrand`, broadcastable against the batch shape."""
    parsed = parse_distribution(dist)
    log_integral = select_rule(parsed).build_log_integral(Integrand(parsed, gamma, atom_width))
    return floatX(log_integral) if is_discrete(dist) else log_integral


def build_log_density(
    dist: TensorVariable, value: TensorVariable, atom_width: TensorVariable | None = None
) -> TensorVariable:
    """Return the log density whose power `build_log_power_integral` integrates."""
    log_q, parsed = build_with_fixed_arguments(pm.logp, dist, value), parse_distribution(dist)
    if parsed.family in REGISTERED_RULES or is_discrete(dist) or not has_atoms(dist):
        return log_q
    return log_q - pt.switch(is_atom(dist, value), build_log_atom_width(parsed, atom_width), 0)


def _build_batch_shape(dist: TensorVariable) -> list:
    """Return the batch shape in terms of the parameters, so that it needs no draw."""
    ndim = dist.ndim - dist.owner.op.ndim_supp
    if None not in dist.type.shape[:ndim]:
        return list(dist.type.shape[:ndim])
    return list(constant_fold(tuple(dist.shape)[:ndim], raise_not_constant=False))


def power_integral(dist: TensorVariable, gamma: float) -> TensorVariable:
    """Return the integral or sum of ``q**(1 + gamma)``, one for each batch element.

    Parameters
    ----------
    dist
        A distribution made by ``.dist()``, with density or mass function ``q``.
    gamma
        A number that is not negative.

    Returns
    -------
    TensorVariable
        Differentiable in the parameters of ``dist``, and ``inf`` where the integral diverges.

    Raises
    ------
    NotImplementedError
        For a family with no rule, and for one that mixes point masses with a density, whose
        integral has no meaning apart from data. See `register_power_integral`.

    Notes
    -----
    A continuous univariate family with no closed form is integrated numerically, to a relative
    error of 1e-6. If its accuracy check fails, evaluating it raises
    ``ParameterValueError``; inside a sampler it is ``inf``, and the point is rejected.

    Examples
    --------
    >>> import pymc as pm
    >>> round(float(power_integral(pm.Uniform.dist(0, 4), gamma=0.5).eval()), 6)
    0.5
    """
    validate_distribution(dist)
    gamma = validate_number("gamma", gamma, 0)
    log_integral = pt.zeros(())
    if gamma:
        log_integral = build_with_fixed_parents(lambda q: build_log_power_integral(q, gamma), dist)
    return pt.broadcast_to(pt.exp(log_integral), _build_batch_shape(dist))
