"""Transforms that give a sampler light tails in place of the symmetric Lomax's heavy ones.

Both are centred on the variable's `mu` and measured in its `scale`, so a change of unit does not
change what the sampler sees.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any, ClassVar, Self

import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.priors import maths


@dataclass(frozen=True)
class TransformParameters:
    """The parameters of a variable that a transform depends on. Only a Lomax has `alpha`."""

    mu: Any
    scale: Any
    alpha: Any = None


@dataclass(frozen=True)
class StandardisingTransform(Transform):
    """A transform of the real line that depends on the parameters of its variable.

    PyMC passes a transform the inputs of a node but not its Op. So the distribution calls `bind`
    with the function that finds the parameters among those inputs.
    """

    parameter_reader: Callable[..., TransformParameters] | None = field(
        default=None, kw_only=True, repr=False, compare=False
    )

    ndim_supp = 0

    def bind(self, parameter_reader: Callable[..., TransformParameters]) -> Self:
        """Return a copy that reads its parameters with `parameter_reader(*inputs)`."""
        return replace(self, parameter_reader=parameter_reader)

    def read_parameters(self, *inputs: Any) -> TransformParameters:
        """Return the parameters among the `inputs` of the variable's node."""
        if self.parameter_reader is None:
            raise TypeError(
                f"{self} reads mu, scale and alpha, so it needs a SymmetricLomax. Pass it to "
                "`SymmetricLomax` as `default_transform`."
            )
        return self.parameter_reader(*inputs)


@dataclass(frozen=True)
class SinhTransform(StandardisingTransform):
    """``x = mu + scale * width * sinh(z / width)``, the default for ``SymmetricLomax``.

    Parameters
    ----------
    width : float, default 2
        The map is linear within about ``width`` scales of ``mu``, and logarithmic beyond. A smaller
        value explores the prior's tails faster. A larger one bends the likelihood less, and gives
        fewer divergences where the data hold the variable to a few scales.
    """

    width: float = 2.0

    name = "sinh"
    tensor_math: ClassVar[ModuleType] = pt

    def __post_init__(self) -> None:
        if not 0 < self.width < math.inf:
            raise ValueError(f"width must be positive and finite, got {self.width}")

    def forward(self, value: Any, *inputs: Any) -> Any:
        parameters = self.read_parameters(*inputs)
        standardised = (value - parameters.mu) / (parameters.scale * self.width)
        return self.tensor_math.arcsinh(standardised) * self.width

    def backward(self, value: Any, *inputs: Any) -> Any:
        parameters = self.read_parameters(*inputs)
        standardised = self.tensor_math.sinh(value / self.width)
        return standardised * (parameters.scale * self.width) + parameters.mu

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        angle = value / self.width
        log_cosh = self.tensor_math.softplus(2 * angle) - angle - maths.LOG_2
        return log_cosh + self.tensor_math.log(abs(self.read_parameters(*inputs).scale))


@dataclass(frozen=True)
class LogisticTransform(StandardisingTransform):
    """``z = logit(cdf(x))``, under which a ``SymmetricLomax`` prior is exactly standard logistic.

    With the default parameters, ``z = sign(x) * log1p(2 * abs(x))``. It is the fastest choice
    where the prior dominates, and diverges more often than ``SinhTransform`` elsewhere.

    Examples
    --------
    >>> with pm.Model():
    ...     beta = SymmetricLomax("beta", default_transform=LogisticTransform())
    """

    name = "logistic"

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        parameters = self.read_parameters(*inputs)
        offset = value - parameters.mu
        sign = maths.compute_sign(offset)
        hazard = maths.compute_hazard(sign * offset, parameters.scale, parameters.alpha)
        return sign * (hazard + pt.log1p(-pt.expm1(-hazard)))

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        parameters = self.read_parameters(*inputs)
        sign = maths.compute_sign(value)
        laplace = sign * _compute_logistic_hazard(sign * value)
        return maths.transform_laplace(laplace, parameters.mu, parameters.scale, parameters.alpha)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        parameters = self.read_parameters(*inputs)
        # The kink of abs at zero cancels the one in the density.
        distance = pt.abs(value)
        log_hazard_slope = -pt.softplus(-distance)
        log_growth = _compute_logistic_hazard(distance) / parameters.alpha
        return pt.log(pt.abs(parameters.scale / parameters.alpha)) + log_growth + log_hazard_slope


def _compute_logistic_hazard(distance: Tensor) -> Tensor:
    """Return `-log P(abs(z) > distance)` for a standard logistic `z`."""
    return distance + pt.log1p(pt.expm1(-distance) / 2)
