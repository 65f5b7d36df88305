"""The private names of PyMC that the priors need, apart from its usual dispatchers."""

from typing import Any

from pymc.distributions.multivariate import _LKJCholeskyCovRV as LKJCholeskyCovRV
from pytensor.graph import Variable

__all__ = ["LKJCholeskyCovRV", "convert_to_xtensor", "get_core_op"]


def get_core_op(variable: Variable) -> Any:
    """Return the Op of `variable`, or the one that it wraps if it has named dimensions."""
    op = variable.owner.op if variable.owner else None
    return getattr(op, "core_op", op)


def convert_to_xtensor(value: Any) -> Any:
    """Convert a parameter as the distributions of `pymc.dims` do."""
    from pymc.dims.distributions.core import DimDistribution  # Importing it registers rewrites.

    return DimDistribution._as_xtensor(value)
