"""Parse a random variable into a record. Only this module knows the input order of PyMC's Ops."""

from dataclasses import dataclass
from typing import Any

from pymc.distributions.censored import CensoredRV
from pymc.distributions.continuous import Normal, TruncatedNormalRV
from pymc.distributions.mixture import MixtureRV
from pymc.distributions.timeseries import RandomWalkRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.tensor import TensorVariable

from pymc_scoreprior.compat.ops import HurdleRV


@dataclass(frozen=True)
class Distribution:
    """A parsed random variable. A plain family, such as a Normal, has no subclass."""

    variable: TensorVariable

    @property
    def op(self) -> Any:
        return self.variable.owner.op

    @property
    def family(self) -> type:
        """The exact type of the Op, which is the ``rv_type`` of a PyMC distribution class."""
        return type(self.op)

    @property
    def parameters(self) -> list[TensorVariable]:
        """The parameters that ``logp`` receives, which may differ from the user's arguments."""
        return list(self.op.dist_params(self.variable.owner))


@dataclass(frozen=True)
class Mixture(Distribution):
    """A finite mixture. The last axis of ``weights`` runs over the components."""

    weights: TensorVariable
    components: tuple[Distribution, ...]

    @property
    def is_stacked(self) -> bool:
        """Whether one variable holds all components, along its last batch axis."""
        return len(self.components) == 1


@dataclass(frozen=True)
class Hurdle(Mixture):
    """A mixture of a point mass at 0 and a second component that has no mass at 0."""


@dataclass(frozen=True)
class Censored(Distribution):
    """The distribution of ``clip(base, lower, upper)``. An absent bound is infinite."""

    base: Distribution
    lower: TensorVariable
    upper: TensorVariable


@dataclass(frozen=True)
class Truncated(Distribution):
    """The distribution of ``base`` given ``lower <= base <= upper``."""

    base: Distribution
    lower: TensorVariable
    upper: TensorVariable


@dataclass(frozen=True)
class RandomWalk(Distribution):
    """A cumulative sum of draws from ``innovation``."""

    innovation: Distribution


def parse_distribution(variable: TensorVariable) -> Distribution:
    """Return the record of a variable made by ``.dist()``, with its parts parsed recursively."""
    op, inputs = variable.owner.op, variable.owner.inputs
    match op:
        case MixtureRV() | HurdleRV():
            _, weights, *components = inputs
            record_type = Hurdle if isinstance(op, HurdleRV) else Mixture
            return record_type(variable, weights, tuple(map(parse_distribution, components)))
        case CensoredRV():
            base, lower, upper = inputs
            return Censored(variable, parse_distribution(base), lower, upper)
        case TruncatedRV():
            *base_inputs, lower, upper = inputs
            base = op.base_rv_op.make_node(*base_inputs).default_output()
            return Truncated(variable, parse_distribution(base), lower, upper)
        case TruncatedNormalRV():
            *_, mu, sigma, lower, upper = inputs
            return Truncated(variable, Distribution(Normal.dist(mu, sigma)), lower, upper)
        case RandomWalkRV():
            return RandomWalk(variable, parse_distribution(inputs[1]))
    return Distribution(variable)
