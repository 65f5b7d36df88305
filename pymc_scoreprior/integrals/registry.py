"""The families that have a formula for their power integral, built in or from a user."""

from collections.abc import Callable
from typing import Any

from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.tensors import as_float
from pymc_scoreprior.integrals.protocol import Integrand, IntegrationRule

# Keyed by the exact type of the Op, since a subclass may have another density.
REGISTERED_RULES: dict[type, IntegrationRule] = {}


def register_power_integral[F: Callable[..., Any]](
    family: Any, method: str = "closed form"
) -> Callable[[F], F]:
    """Register ``function(gamma, *params)``, which returns the **log** of a power integral.

    Parameters
    ----------
    family
        A PyMC distribution class, the class of its Op, or a variable made by ``.dist()``.
    method
        The name of the method by which the integral is computed.

    Notes
    -----
    ``params`` are the Op's, the same that its ``logp`` receives. They may differ from the
    user's: ``pm.Gamma(alpha=2, beta=4)`` stores the scale 0.25. Return ``inf`` where the
    integral diverges.
    """
    is_variable = isinstance(family, TensorVariable)
    op_type = type(family.owner.op) if is_variable else getattr(family, "rv_type", family)
    if not isinstance(op_type, type):
        raise TypeError(
            f"{family!r} has no Op of its own. Pass a variable made by its `.dist()` instead."
        )

    def register_function(function: F) -> F:
        def build_log_integral(integrand: Integrand) -> TensorVariable:
            return function(integrand.gamma, *map(as_float, integrand.dist.parameters))

        REGISTERED_RULES[op_type] = IntegrationRule(
            method, lambda dist: dist.family is op_type, build_log_integral, is_costly=False
        )
        return function

    return register_function
