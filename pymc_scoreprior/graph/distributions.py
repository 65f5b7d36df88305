"""Properties of a distribution that do not depend on a score."""

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.parents import is_random
from pymc_scoreprior.graph.parsing import (
    Censored,
    Hurdle,
    RandomWalk,
    Truncated,
    parse_distribution,
)

# Values of smaller magnitude can be cast to int64 without overflow.
MAX_COUNT = 2.0**62

_EXPORTED_NAMES = {"AutoRegressive": "AR", "NegBinomial": "NegativeBinomial"}
# These classes share one Op, and differ only in the family of their innovations.
_RANDOM_WALK_NAMES: dict[type | None, str] = {
    pm.Normal.rv_type: "GaussianRandomWalk",
    pm.MvNormal.rv_type: "MvGaussianRandomWalk",
    pm.MvStudentT.rv_type: "MvStudentTRandomWalk",
}


def validate_distribution(dist: object) -> None:
    """Raise ``TypeError`` unless ``dist`` is a random variable of the tensor API."""
    if isinstance(dist, Variable) and hasattr(dist.type, "dims"):
        raise TypeError(
            "A `pymc.dims` distribution cannot be scored. Write the likelihood with `pymc`, as in "
            "`pm.Normal.dist(mu.values, sigma.values)`; its parameters may come from `pymc.dims`."
        )
    if not is_random(dist):
        raise TypeError(
            f"Expected a distribution made by `.dist()`, such as `pm.Normal.dist()`, not {dist!r}."
        )


def is_discrete(dist: TensorVariable) -> bool:
    """Return whether ``dist`` takes integer values only."""
    # A wrapper can have a float dtype although its base does not, as a truncated Geometric does.
    if isinstance(parsed := parse_distribution(dist), Censored | Truncated):
        return is_discrete(parsed.base.variable)
    return not dist.dtype.startswith("float")


def has_atoms(dist: TensorVariable) -> bool:
    """Return whether a continuous ``dist`` mixes point masses (atoms) with a density."""
    return isinstance(parse_distribution(dist), Censored | Hurdle)


def is_atom(dist: TensorVariable, value: TensorVariable) -> TensorVariable:
    """Return where ``value`` equals a point mass of ``dist``, for which `has_atoms` is true."""
    if isinstance(parsed := parse_distribution(dist), Censored):
        return pt.eq(value, parsed.lower) | pt.eq(value, parsed.upper)
    return pt.eq(value, 0)


def get_family_name(dist: TensorVariable) -> str:
    """Return the name under which PyMC exports the family of ``dist``."""
    match parse_distribution(dist):
        case RandomWalk(innovation=innovation):
            return _RANDOM_WALK_NAMES.get(innovation.family, "RandomWalk")
        case Hurdle(components=(_, positive)):
            return "Hurdle" + get_family_name(positive.variable).removeprefix("Truncated ")
        case Truncated(base=base, op=TruncatedRV()):
            return f"Truncated {get_family_name(base.variable)}"
    name = type(dist.owner.op).__name__.removesuffix("RV").lstrip("_")
    return _EXPORTED_NAMES.get(name, name)


def build_typical_value(dist: TensorVariable) -> TensorVariable:
    """Return a value at which ``dist`` has a high density."""
    # PyMC's support point for `Censored` ignores the base distribution, yet draws from it.
    if isinstance(parsed := parse_distribution(dist), Censored):
        return pt.clip(build_typical_value(parsed.base.variable), parsed.lower, parsed.upper)
    # The public `support_point` would cast an infinite mean to an integer.
    value = _support_point(dist.owner.op, dist, *dist.owner.inputs)
    return pt.switch(abs(value) < MAX_COUNT, value, 0) if is_discrete(dist) else value
