"""Special functions, arranged so that large terms never cancel.

They use only Ops that every backend has: under JAX, PyTensor's Bessel functions need
TensorFlow Probability.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.tensors import evaluate_polynomial

LOG_2 = np.log(2.0)
LOG_2PI = np.log(2 * np.pi)

# Above these arguments, each asymptotic series is accurate to rounding error.
STIRLING_FROM, _MILLS_FROM = 12.0, 20.0
_STIRLING_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)
_MILLS_SERIES = (1, -1, 3, -15, 105, -945, 10395, -135135, 2027025)
# The Bessel integrands are cut where they have fallen by exp(-_BESSEL_DEPTH).
_BESSEL_DEPTH = 50.0


def evaluate_stirling_series(x: Any) -> Any:
    """Return the asymptotic series of `build_stirling_error`, for an array or tensor above 12."""
    inverse = 1 / x
    return inverse * evaluate_polynomial(_STIRLING_SERIES, inverse**2)


def build_stirling_error(x: TensorVariable) -> TensorVariable:
    """Return ``gammaln(x) - (x - 1/2) log(x) + x - log(2 pi) / 2``."""
    is_large = x > STIRLING_FROM
    series = evaluate_stirling_series(pt.switch(is_large, x, STIRLING_FROM))
    return pt.switch(is_large, series, pt.gammaln(x) - (x - 0.5) * pt.log(x) + x - LOG_2PI / 2)


def build_log_rising_ratio(x: TensorVariable, step: TensorVariable | float) -> TensorVariable:
    """Return ``log(Gamma(x + step) / (Gamma(x) x**step))``, which tends to 0 as `x` grows."""
    leading_term = (x + step - 0.5) * pt.log1p(step / x) - step
    return leading_term + build_stirling_error(x + step) - build_stirling_error(x)


def build_log_gamma_power(
    gamma: float, shape: TensorVariable, shift: TensorVariable | float
) -> TensorVariable:
    """Return ``log(Gamma(s) / (Gamma(shape)**p p**s))``: ``p = 1 + gamma, s = p shape + shift``."""
    scaled = (1 + gamma) * shape
    return (
        (shift + gamma / 2) * pt.log(shape)
        + ((scaled + shift - 0.5) * pt.log1p(shift / scaled) - shift)
        + (build_stirling_error(scaled + shift) - (1 + gamma) * build_stirling_error(shape))
        - (gamma * LOG_2PI + np.log1p(gamma)) / 2
    )


def mask_divergent_shape(
    gamma: float, shape: TensorVariable
) -> tuple[TensorVariable, TensorVariable]:
    """Return where ``x**(shape - 1)`` has a finite power integral at 0, and a safe shape.

    The safe shape is 1 where the integral diverges, which keeps NaN out of the gradient.
    """
    # The margin covers rounding: an accepted shape must not give gammaln an argument of 0.
    is_finite = shape > gamma / (1 + gamma) * (1 + 8 * np.finfo(shape.dtype).eps)
    return is_finite, pt.switch(is_finite, shape, 1)


def _build_log_scaled_tail(x: TensorVariable) -> TensorVariable:
    """Return ``log P(Z > x) + max(x, 0)**2 / 2`` for a standard Normal Z."""
    # `erfcx` gives the value, but its gradient has a relative error of about `1e-16 * x**2`.
    is_far = x > _MILLS_FROM
    far, near = pt.switch(is_far, x, _MILLS_FROM), pt.switch(is_far, 0, x)
    series = pt.log(evaluate_polynomial(_MILLS_SERIES, 1 / far**2) / far) - LOG_2PI / 2
    direct = pt.log(pt.erfc(near * np.sqrt(0.5)) / 2) + pt.maximum(near, 0) ** 2 / 2
    return pt.switch(is_far, series, direct)


def build_log_scaled_normal_mass(lower: TensorVariable, upper: TensorVariable) -> TensorVariable:
    """Return ``log P(lower < Z < upper) + d**2 / 2``, with `d` the interval's distance from 0."""
    is_right = lower + upper > 0
    near, far = pt.switch(is_right, lower, -upper), pt.switch(is_right, upper, -lower)
    distance, near_tail = pt.maximum(near, 0), _build_log_scaled_tail(near)
    log_ratio = _build_log_scaled_tail(far) - near_tail - (far - distance) * (far + distance) / 2
    return near_tail + pt.log1mexp(pt.maximum(log_ratio, -200))


def _build_midpoints(end: TensorVariable, count: int) -> tuple[TensorVariable, TensorVariable]:
    """Return nodes on ``(0, end)``, along a new last axis, and their spacing."""
    step = disconnected_grad(end) / count
    return step[..., None] * (np.arange(count) + 0.5), step


def build_log_bessel_i0e(x: TensorVariable) -> TensorVariable:
    """Return ``log(I_0(x)) - x``. The midpoint rule is exact to rounding on its integral."""
    end = 2 * pt.arcsin(pt.sqrt(_BESSEL_DEPTH / pt.maximum(2 * x, _BESSEL_DEPTH)))
    t, step = _build_midpoints(end, 32)
    return pt.log(pt.exp(-2 * x[..., None] * pt.sin(t / 2) ** 2).sum(-1) * step / np.pi)


def build_log_bessel_ke(order: float, x: TensorVariable) -> TensorVariable:
    """Return ``log(K_order(x)) + x``. The midpoint rule is exact to rounding for ``x > 1e-7``."""
    t, step = _build_midpoints(2 * pt.arcsinh(pt.sqrt((_BESSEL_DEPTH + 3 * order) / (2 * x))), 80)
    terms = pt.exp(-2 * x[..., None] * pt.sinh(t / 2) ** 2) * pt.cosh(order * t)
    return pt.log(terms.sum(-1) * step)
