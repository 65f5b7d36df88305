"""The Lomax priors for ``pymc.dims``, which broadcasts by the names of dimensions.

The package does not import this module, because importing ``pymc.dims`` registers rewrites.
"""

from functools import partial
from types import ModuleType
from typing import Any, ClassVar

import pytensor.xtensor as ptx
from pymc.dims.distributions.core import DimDistribution, PositiveDimDistribution
from pymc.dims.distributions.transforms import DimTransform
from pymc.util import UNSET
from pytensor import config
from pytensor.xtensor.random import as_xrv
from pytensor.xtensor.type import XTensorConstant
from pytensor.xtensor.type import XTensorVariable as XTensor

from pymc_scoreprior.compat.random_variables import convert_to_xtensor
from pymc_scoreprior.priors import distributions
from pymc_scoreprior.priors.transforms import SinhTransform, TransformParameters

__all__ = ["Lomax", "SymmetricLomax"]

_TRANSFORM_ARGUMENTS = ("transform", "default_transform")


class _DimSinhTransform(SinhTransform, DimTransform):
    """`SinhTransform` for variables with named dimensions."""

    tensor_math: ClassVar[ModuleType] = ptx.math


class Lomax(PositiveDimDistribution):
    """`pymc_scoreprior.Lomax`, with parameters that carry their dimensions."""

    @classmethod
    def dist(cls, scale: Any = 1.0, alpha: Any = 1.0, **kwargs: Any) -> XTensor:
        return super().dist([_as_float(scale), _as_float(alpha)], **kwargs)

    @classmethod
    def xrv_op(cls, *params: XTensor, **kwargs: Any) -> Any:
        return as_xrv(distributions.Lomax.dist().owner.op)(*params, **kwargs)


class SymmetricLomax(DimDistribution):
    """`pymc_scoreprior.SymmetricLomax`, with parameters that carry their dimensions.

    The sinh transform uses ``mu`` and ``scale`` if they are constants, and otherwise 0 and 1.
    """

    def __new__(  # type: ignore[misc]  # A PyMC distribution class returns a variable.
        cls, name: str, mu: Any = 0.0, scale: Any = 1.0, alpha: Any = 1.0, **kwargs: Any
    ) -> XTensor:
        # A user's `transform` has to act on the variable itself.
        has_transform = any(kwargs.get(key, UNSET) is not UNSET for key in _TRANSFORM_ARGUMENTS)
        if kwargs.get("observed") is None and not has_transform:
            # `pymc.dims` passes a transform no parameters, so it can use only constant ones.
            parameters = TransformParameters(_get_constant(mu, 0), _get_constant(scale, 1))
            reader = partial(_get_parameters, parameters)
            kwargs["default_transform"] = _DimSinhTransform().bind(reader)
        return super().__new__(cls, name, mu, scale, alpha, **kwargs)

    @classmethod
    def dist(cls, mu: Any = 0.0, scale: Any = 1.0, alpha: Any = 1.0, **kwargs: Any) -> XTensor:
        return super().dist([_as_float(mu), _as_float(scale), _as_float(alpha)], **kwargs)

    @classmethod
    def xrv_op(cls, *params: XTensor, **kwargs: Any) -> Any:
        return as_xrv(distributions.SymmetricLomax.dist().owner.op)(*params, **kwargs)


def _as_float(value: Any) -> XTensor:
    return convert_to_xtensor(value).astype(config.floatX)


def _get_constant(value: Any, default: float) -> XTensor:
    """Return `value` if it is a constant, and otherwise `default`."""
    is_constant = isinstance(convert_to_xtensor(value), XTensorConstant)
    return _as_float(value if is_constant else default)


def _get_parameters(parameters: TransformParameters, *inputs: Any) -> TransformParameters:
    return parameters
