"""The local scoring rule of a convex function."""

from typing import cast

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorLike
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph.tensors import as_float
from pymc_scoreprior.priors.convex import (
    Convex,
    apply_convex,
    differentiate_elementwise,
    validate_log_weight,
)


def validate_continuous_univariate(dist: Tensor) -> None:
    op = getattr(getattr(dist, "owner", None), "op", None)
    if getattr(op, "ndim_supp", None) != 0 or not dist.dtype.startswith("float"):
        raise TypeError(
            "A local score needs a continuous univariate distribution, such as `pm.Normal.dist()`."
        )


def local_score(dist: Tensor, x: TensorLike, convex: Convex, log_weight: float = 0.0) -> Tensor:
    r"""Return the score of the density ``q`` of ``dist`` at each ``x``. Lower is better.

    .. math::

        S = \frac{d}{dx} \alpha'(v) - \alpha(v) + v \alpha'(v) - w \log q, \quad v = q'/q

    This is equation (1.5) of Walker and Villa, plus the log score. ``v**2`` gives their
    Hyvärinen score, :math:`2 v' + v^2`, and ``v**2 / 2`` gives half of it.

    Parameters
    ----------
    dist : TensorVariable
        A continuous univariate distribution, made by ``.dist()``.
    x : tensor_like of float
        Points inside the support, at which the density is smooth.
    convex : callable
        :math:`\alpha`, applied to each element of a tensor. Its convexity is not checked here.
    log_weight : float, default 0
        :math:`w \ge 0`.

    Examples
    --------
    >>> float(local_score(pm.Normal.dist(), 2.0, lambda v: v**2).eval())
    2.0
    """
    validate_log_weight(log_weight)
    validate_continuous_univariate(dist)
    # With one x for each density, the gradient of a sum is the derivative of each term.
    points = as_float(x)
    points = points + pt.zeros_like(pm.logp(dist, points), dtype=points.dtype)
    logp = cast(Tensor, pm.logp(dist, points))
    v = differentiate_elementwise(logp, points)
    alpha = apply_convex(convex, v)
    score = differentiate_elementwise(alpha.derivative, points) - alpha.value + v * alpha.derivative
    return score - log_weight * logp if log_weight else score
