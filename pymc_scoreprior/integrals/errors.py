"""Errors for an unsupported family at build time, and for an inaccurate result at run time."""

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.distributions import get_family_name
from pymc_scoreprior.graph.parsing import Distribution

# The relative error that a numerical integral must meet.
TOLERANCE = 1e-6

_REMEDY = "Supply the integral with `pymc_scoreprior.register_power_integral`."
_UNRESOLVED = (
    "the density is not normalised, or has a point mass or a feature that the nodes do not resolve"
)


def create_unsupported_error(dist: Distribution, reason: str) -> NotImplementedError:
    """Return the error for a family that has no power integral."""
    name = get_family_name(dist.variable)
    return NotImplementedError(f"No power integral for {name}: {reason}. {_REMEDY}")


def check_accuracy(
    value: TensorVariable,
    is_accurate: TensorVariable,
    *dists: Distribution,
    reason: str = _UNRESOLVED,
) -> TensorVariable:
    """Return ``value``, which raises ``ParameterValueError`` unless ``is_accurate`` is all true.

    Inside a sampler it is ``+inf`` instead, so that the point is rejected.
    """
    name = " against ".join(get_family_name(dist.variable) for dist in dists)
    message = f"The numerical integral for {name} missed its tolerance: {reason}. {_REMEDY}"
    # A sampler replaces a failed check by -inf, hence the two negations.
    return -check_parameters(pt.switch(is_accurate, -value, -np.inf), is_accurate, msg=message)
