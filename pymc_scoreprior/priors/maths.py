"""The Lomax distribution and its symmetric form, as functions of tensors.

Every function uses the cumulative hazard `alpha * log1p(x / scale)`, which is standard exponential
under the Lomax distribution. No probability is subtracted from one, so both tails keep their
relative accuracy while `x / scale` is a normal floating-point number. Parameters are not checked.
"""

import math
from collections.abc import Callable
from functools import partial

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

type HazardFunction = Callable[[Tensor], Tensor]

LOG_2 = math.log(2)


def compute_hazard(distance: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
    """Return the cumulative hazard `-log P(x > distance)`, for a non-negative `distance`."""
    # An infinite bound of a truncation must not put NaN in the gradient of the parameters.
    is_infinite = pt.isinf(distance)
    finite_distance = pt.switch(is_infinite, 0, distance)
    return pt.switch(is_infinite, math.inf, alpha * pt.log1p(finite_distance / scale))


def invert_hazard(hazard: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
    """Return the distance at which the cumulative hazard equals `hazard`."""
    return scale * pt.expm1(hazard / alpha)


def compute_sign(x: Tensor) -> Tensor:
    """Return -1 where `x` is negative, and 1 elsewhere.

    Unlike `abs(x)`, `compute_sign(x) * x` has slope 1 at zero, so a smooth function that is
    written in two halves keeps its gradient where they meet.
    """
    return pt.switch(x < 0, -1, 1).astype(x.dtype)


def lomax_logp(x: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
    is_outside = x < 0
    decay = (alpha + 1) * pt.log1p(pt.switch(is_outside, 0, x) / scale)
    return pt.switch(is_outside, -math.inf, pt.log(alpha) - pt.log(scale) - decay)


def lomax_logcdf(x: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
    is_outside = x <= 0
    hazard = compute_hazard(pt.switch(is_outside, 1, x), scale, alpha)
    return pt.switch(is_outside, -math.inf, pt.log1mexp(-hazard))


def lomax_logccdf(x: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
    return -compute_hazard(pt.switch(x < 0, 0, x), scale, alpha)


def lomax_icdf(p: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
    return invert_hazard(-pt.log1p(-p), scale, alpha)


def lomax_truncated_icdf(
    p: Tensor, lower: Tensor, upper: Tensor, scale: Tensor, alpha: Tensor
) -> Tensor:
    log_start, log_end = lomax_logccdf(lower, scale, alpha), lomax_logccdf(upper, scale, alpha)
    return invert_hazard(-interpolate_in_logs(p, log_start, log_end), scale, alpha)


def symmetric_logp(x: Tensor, mu: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
    return pt.log(alpha) - pt.log(scale) - LOG_2 - (alpha + 1) * pt.log1p(pt.abs(x - mu) / scale)


def symmetric_logcdf(x: Tensor, mu: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
    return mirrored_logcdf(x - mu, partial(compute_hazard, scale=scale, alpha=alpha))


def symmetric_logccdf(x: Tensor, mu: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
    return symmetric_logcdf(-x, -mu, scale, alpha)


def symmetric_icdf(p: Tensor, mu: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
    return transform_laplace(laplace_icdf(p), mu, scale, alpha)


def symmetric_truncated_icdf(
    p: Tensor, lower: Tensor, upper: Tensor, mu: Tensor, scale: Tensor, alpha: Tensor
) -> Tensor:
    hazard_function = partial(compute_hazard, scale=scale, alpha=alpha)
    laplace = compute_truncated_laplace(p, lower - mu, upper - mu, hazard_function)
    return transform_laplace(laplace, mu, scale, alpha)


def transform_laplace(laplace: Tensor, mu: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
    """Return the symmetric Lomax value with the same CDF as the standard Laplace value."""
    sign = compute_sign(laplace)
    return mu + sign * invert_hazard(sign * laplace, scale, alpha)


def laplace_icdf(p: Tensor) -> Tensor:
    return pt.switch(p < 0.5, pt.log(2 * p), -pt.log1p(1 - 2 * p))


def mirrored_logcdf(x: Tensor, hazard_function: HazardFunction) -> Tensor:
    """Return the log CDF of a distribution that is symmetric about zero.

    `hazard_function` is the cumulative hazard of its absolute value.
    """
    log_tail = -LOG_2 - hazard_function(compute_sign(x) * x)
    return pt.switch(x < 0, log_tail, pt.log1mexp(log_tail))


def compute_truncated_laplace(
    p: Tensor, lower: Tensor, upper: Tensor, hazard_function: HazardFunction
) -> Tensor:
    """Return the standard Laplace value that corresponds to a truncated quantile.

    The quantile is that at `p` of `mirrored_logcdf`'s distribution between `lower` and `upper`.
    """
    logcdf = partial(mirrored_logcdf, hazard_function=hazard_function)
    log_below = interpolate_in_logs(1 - p, logcdf(upper), logcdf(lower))
    log_above = interpolate_in_logs(p, logcdf(-lower), logcdf(-upper))
    return pt.switch(log_below < log_above, log_below + LOG_2, -log_above - LOG_2)


def interpolate_in_logs(p: Tensor, log_start: Tensor, log_end: Tensor) -> Tensor:
    """Return `log((1 - p) exp(log_start) + p exp(log_end))`, for `log_end <= log_start`."""
    return log_start + pt.log1p(p * pt.expm1(log_end - log_start))
