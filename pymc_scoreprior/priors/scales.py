"""Turn a statement about a prior's mass into its scale."""

import math
from typing import Any

import pymc as pm
import pytensor.tensor as pt

from pymc_scoreprior.graph.tensors import INTERPRET
from pymc_scoreprior.priors.distributions import Lomax, SymmetricLomax
from pymc_scoreprior.priors.score_prior import ScorePrior


def scale_for(prior: Any, *, mass: float, below: float, **params: Any) -> float:
    """Return the ``scale`` that puts the fraction ``mass`` of a prior below ``below``.

    On the real line the statement is about the distance from ``mu``.

    Parameters
    ----------
    prior : type
        `Lomax`, `SymmetricLomax` or `ScorePrior`.
    mass : float
        Strictly between 0 and 1.
    below : float
        A positive value, in the unit of the variable.
    **params
        The prior's other parameters, such as ``alpha`` or ``convex``.

    Examples
    --------
    >>> round(scale_for(Lomax, mass=0.9, below=10), 6)
    1.111111
    """
    if prior not in (Lomax, SymmetricLomax, ScorePrior):
        raise TypeError(f"`prior` must be Lomax, SymmetricLomax or ScorePrior, not {prior!r}.")
    if not 0 < mass < 1:
        raise ValueError(f"`mass` must lie between 0 and 1 (write 0.9 for 90%), but is {mass}.")
    if not 0 < below < math.inf:
        raise ValueError(f"`below` must be positive and finite, but is {below}.")
    if params.keys() & {"mu", "scale"}:
        raise TypeError("Leave out `mu` and `scale`: `below` is a distance from the centre.")

    # The distance from the centre of a symmetric prior follows its form on the half line.
    if params.get("support") == "real":
        params["support"] = "positive"
    half = (Lomax if prior is SymmetricLomax else prior).dist(**params)
    if half.ndim:
        raise ValueError("The parameters must be single numbers. Find each scale separately.")
    quantile = pm.icdf(half, pt.constant(mass, dtype="float64"))
    return below / float(quantile.eval(mode=INTERPRET))
