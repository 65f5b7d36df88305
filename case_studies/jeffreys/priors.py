"""The two pairs of priors, as log densities of arrays."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

import pymc_scoreprior as sp

type LogDensity = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Priors:
    """Independent priors on a location and a scale. Each takes and returns a matrix."""

    location: LogDensity
    scale: LogDensity


# With both unknown this is Jeffreys' independence prior, 1 / sigma.
JEFFREYS = Priors(location=np.zeros_like, scale=lambda sigma: -np.log(sigma))


def compile_lomax_priors() -> Priors:
    """Return the library's own logp, compiled, at the default scale of 1."""
    value = pt.dmatrix("value")
    return Priors(
        location=pytensor.function([value], pm.logp(sp.SymmetricLomax.dist(), value)),
        scale=pytensor.function([value], pm.logp(sp.Lomax.dist(), value)),
    )
