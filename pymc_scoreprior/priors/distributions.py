"""The Lomax priors as PyMC distributions."""

from typing import Any

import pytensor.tensor as pt
from pymc.distributions.continuous import PositiveContinuous
from pymc.distributions.dist_math import check_icdf_parameters, check_icdf_value, check_parameters
from pymc.distributions.distribution import Continuous
from pymc.distributions.transforms import _default_transform
from pytensor.tensor import TensorLike
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph.tensors import as_float
from pymc_scoreprior.priors import maths
from pymc_scoreprior.priors.chaining import resolve_default_transform
from pymc_scoreprior.priors.random_variable import PriorRV
from pymc_scoreprior.priors.transforms import (
    LogisticTransform,
    SinhTransform,
    StandardisingTransform,
    TransformParameters,
)

_CONSTRAINTS = "scale > 0, alpha > 0"


class LomaxRV(PriorRV):
    name = "lomax"
    extended_signature = "[rng],[size],(),()->[rng],()"
    _print_name = ("Lomax", "\\operatorname{Lomax}")
    parameter_names = ("scale", "alpha")

    truncated_icdf = staticmethod(maths.lomax_truncated_icdf)

    @classmethod
    def rv_op(cls, *parameters: TensorLike, size: Any = None, rng: Any = None) -> Tensor:
        return cls.build_variable(
            maths.invert_hazard, parameters, is_symmetric=False, size=size, rng=rng
        )


class Lomax(PositiveContinuous):
    r"""A proper objective prior for a positive parameter.

    .. math::

        f(x) = \frac{\alpha}{s} \left(1 + \frac{x}{s}\right)^{-(\alpha + 1)}, \quad x \ge 0

    The defaults give :math:`1 / (1 + x)^2`, under which ``x`` and ``1 / x`` have the same
    distribution and ``log(x)`` is standard logistic. The mean is infinite for ``alpha <= 1``,
    so chains start at the median.

    Parameters
    ----------
    scale : tensor_like of float, default 1
        :math:`s > 0`, in the unit of the variable. It is the median when ``alpha`` is 1.
    alpha : tensor_like of float, default 1
        The tail index, :math:`\alpha > 0`. Moments of order below ``alpha`` exist.

    Examples
    --------
    >>> with pm.Model():
    ...     sigma = Lomax("sigma", scale=10)
    """

    rv_type = LomaxRV
    rv_op = LomaxRV.rv_op

    @classmethod
    def dist(cls, scale: TensorLike = 1.0, alpha: TensorLike = 1.0, **kwargs: Any) -> Tensor:
        return super().dist([as_float(scale), as_float(alpha)], **kwargs)

    @staticmethod
    def support_point(rv: Tensor, size: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
        return pt.full(size, maths.lomax_icdf(as_float(0.5), scale, alpha))

    @staticmethod
    def logp(value: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
        return _check_parameters(maths.lomax_logp(value, scale, alpha), scale, alpha)

    @staticmethod
    def logcdf(value: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
        return _check_parameters(maths.lomax_logcdf(value, scale, alpha), scale, alpha)

    @staticmethod
    def logccdf(value: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
        return _check_parameters(maths.lomax_logccdf(value, scale, alpha), scale, alpha)

    @staticmethod
    def icdf(value: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
        return _check_quantile(maths.lomax_icdf(value, scale, alpha), value, scale, alpha)


class SymmetricLomaxRV(PriorRV):
    name = "symmetric_lomax"
    extended_signature = "[rng],[size],(),(),()->[rng],()"
    _print_name = ("SymmetricLomax", "\\operatorname{SymmetricLomax}")
    parameter_names = ("mu", "scale", "alpha")

    truncated_icdf = staticmethod(maths.symmetric_truncated_icdf)

    @classmethod
    def rv_op(cls, *parameters: TensorLike, size: Any = None, rng: Any = None) -> Tensor:
        return cls.build_variable(
            maths.transform_laplace, parameters, is_symmetric=True, size=size, rng=rng
        )


class SymmetricLomax(Continuous):
    r"""A proper objective prior for a real parameter: a Lomax distance either side of ``mu``.

    .. math::

        f(x) = \frac{\alpha}{2 s} \left(1 + \frac{|x - \mu|}{s}\right)^{-(\alpha + 1)}

    Samplers see it through ``SinhTransform``, which depends on the parameters. A ``transform``
    such as ``ordered`` constrains the variable itself, and replaces the default where the two
    cannot be combined.

    Parameters
    ----------
    mu : tensor_like of float, default 0
        The median and mode.
    scale : tensor_like of float, default 1
        :math:`s > 0`. When ``alpha`` is 1, half of the mass lies within ``scale`` of ``mu``.
    alpha : tensor_like of float, default 1
        The tail index, :math:`\alpha > 0`. Moments of order below ``alpha`` exist.

    Examples
    --------
    >>> with pm.Model():
    ...     beta = SymmetricLomax("beta", shape=3)
    """

    rv_type = SymmetricLomaxRV
    rv_op = SymmetricLomaxRV.rv_op

    def __new__(  # type: ignore[misc]  # A PyMC distribution class returns a variable.
        cls,
        name: str,
        mu: TensorLike = 0.0,
        scale: TensorLike = 1.0,
        alpha: TensorLike = 1.0,
        **kwargs: Any,
    ) -> Tensor:
        uses_alpha = isinstance(kwargs.get("default_transform"), LogisticTransform)
        parameters = [mu, scale, alpha] if uses_alpha else [mu, scale]
        kwargs = resolve_default_transform(kwargs, parameters)
        for key in ("default_transform", "transform"):
            if isinstance(kwargs.get(key), StandardisingTransform):
                kwargs[key] = kwargs[key].bind(_read_parameters)
        return super().__new__(cls, name, mu, scale, alpha, **kwargs)

    @classmethod
    def dist(
        cls, mu: TensorLike = 0.0, scale: TensorLike = 1.0, alpha: TensorLike = 1.0, **kwargs: Any
    ) -> Tensor:
        return super().dist([as_float(mu), as_float(scale), as_float(alpha)], **kwargs)

    @staticmethod
    def support_point(rv: Tensor, size: Tensor, mu: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
        return pt.full(size, mu)

    @staticmethod
    def logp(value: Tensor, mu: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
        return _check_parameters(maths.symmetric_logp(value, mu, scale, alpha), scale, alpha)

    @staticmethod
    def logcdf(value: Tensor, mu: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
        return _check_parameters(maths.symmetric_logcdf(value, mu, scale, alpha), scale, alpha)

    @staticmethod
    def logccdf(value: Tensor, mu: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
        return _check_parameters(maths.symmetric_logccdf(value, mu, scale, alpha), scale, alpha)

    @staticmethod
    def icdf(value: Tensor, mu: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
        return _check_quantile(maths.symmetric_icdf(value, mu, scale, alpha), value, scale, alpha)


def _check_parameters(result: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
    return check_parameters(result, scale > 0, alpha > 0, msg=_CONSTRAINTS)


def _check_quantile(result: Tensor, p: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
    return check_icdf_parameters(
        check_icdf_value(result, p), scale > 0, alpha > 0, msg=_CONSTRAINTS
    )


def _read_parameters(rng: Any, size: Any, mu: Any, scale: Any, alpha: Any) -> TransformParameters:
    return TransformParameters(mu, scale, alpha)


@_default_transform.register(SymmetricLomaxRV)
def _get_default_transform(op: SymmetricLomaxRV, rv: Tensor) -> SinhTransform:
    return SinhTransform().bind(_read_parameters)
