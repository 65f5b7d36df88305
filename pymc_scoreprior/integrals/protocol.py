"""The interface of an integration rule."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.parsing import Distribution
from pymc_scoreprior.graph.tensors import as_float64
from pymc_scoreprior.integrals.errors import create_unsupported_error


@dataclass(frozen=True)
class Integrand[D: Distribution]:
    """The function ``q**(1 + gamma)``, where ``q`` is the density or mass function of ``dist``.

    If ``dist`` mixes point masses with a density, a mass ``P`` counts as the density
    ``P / atom_width`` over that width. Adding ``P**(1 + gamma)`` would depend on the unit.
    """

    dist: D
    gamma: float
    atom_width: TensorVariable | None = None


@dataclass(frozen=True)
class IntegrationRule:
    """One method of computing power integrals."""

    name: str
    is_applicable: Callable[[Distribution], bool]
    build_log_integral: Callable[[Integrand[Any]], TensorVariable]
    """The result need only broadcast against the batch shape, and is ``inf`` if it diverges."""
    is_costly: bool = True
    """Whether each distinct set of parameters costs a sum over many nodes."""


def build_log_atom_width(dist: Distribution, atom_width: TensorVariable | None) -> TensorVariable:
    """Return ``log(atom_width)``, or raise ``NotImplementedError`` if it is ``None``."""
    if atom_width is None:
        raise create_unsupported_error(
            dist,
            "it mixes point masses with a density, so the integral depends on the unit unless "
            "the masses are given a width, which a score takes from the data",
        )
    return pt.log(as_float64(atom_width))
