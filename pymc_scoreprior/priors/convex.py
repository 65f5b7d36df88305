"""Evaluate and validate the convex function `alpha` of a local score.

A decreasing density has `v = q'/q = -s` with slope `s > 0`. The solver needs only the conjugate
`g(s) = v alpha'(v) - alpha(v)`, which increases with `s` exactly where `alpha` is convex.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph.tensors import INTERPRET

type Array = NDArray[np.float64]
type Convex = Callable[[Tensor], Tensor]

_SLOPE_GRID = np.logspace(-30, 30, 1201)
# PyTensor's derivative of a quotient squares the denominator, which must not overflow.
_MAX_MAGNITUDE = 1e140
# Below this slope, rounding can hide the growth of `g`, so validation starts no lower.
_MIN_VALIDATED_SLOPE = 1e-3
# The relative rounding errors that are allowed for in `alpha'` and in `g`.
_DERIVATIVE_TOLERANCE, _CONJUGATE_TOLERANCE = 1e-9, 1e-13
# At zero, `alpha'` must be linear to this relative error over slopes of about 1e-6.
_LINEARITY_TOLERANCE = 1e-2


@dataclass(frozen=True)
class ConvexValues[T: (Array, Tensor)]:
    """`alpha(v)` and `alpha'(v)`."""

    value: T
    derivative: T


def differentiate_elementwise(y: Tensor, x: Tensor) -> Tensor:
    """Return `dy/dx`, where each element of `y` depends on the same element of `x` only."""
    return cast(Tensor, pt.grad(y.sum(), x, disconnected_inputs="ignore"))


def apply_convex(convex: Convex, v: Tensor) -> ConvexValues[Tensor]:
    """Return `convex` and its derivative at each element of `v`."""
    advice = "Write it with arithmetic and `pytensor.tensor`, as in `lambda v: v**2`."
    if not callable(convex):
        raise TypeError(f"`convex` must be a function, not {convex!r}. {advice}")
    try:
        value = pt.as_tensor_variable(convex(v))
    except (TypeError, NotImplementedError) as error:
        raise TypeError(f"`convex` does not accept a tensor. {advice}") from error
    if value.ndim != v.ndim:
        raise TypeError(f"`convex` must give one value for each element. {advice}")
    return ConvexValues(value, differentiate_elementwise(value, v))


def validate_log_weight(log_weight: float) -> None:
    if not 0 <= log_weight < math.inf:
        raise ValueError(
            f"`log_weight` must be finite and not negative for the score to be proper, "
            f"but is {log_weight}."
        )


class Conjugate:
    """`g(s)` and its inverse, on the interval around `slope` where `g` is finite and increasing.

    `initial_value` is `g(slope)`, and `minimum` and `maximum` are the ends of its range.
    """

    def __init__(self, convex: Convex, slope: float) -> None:
        v = pt.dvector("v")
        alpha = apply_convex(convex, v)
        self._function = pytensor.function([v], [alpha.value, alpha.derivative], mode=INTERPRET)
        if slope and not _SLOPE_GRID[1] < slope < _SLOPE_GRID[-2]:
            raise ValueError(f"A slope of {slope} is too extreme. Set the unit with `scale`.")
        validated_slope = max(slope, _MIN_VALIDATED_SLOPE)
        finite_slopes = self._find_finite_slopes(validated_slope)
        self._validate_convexity(finite_slopes, validated_slope)
        self._slopes = self._find_increasing_slopes(finite_slopes, validated_slope)
        self._values = np.maximum.accumulate(self(self._slopes))
        self.minimum, self.maximum = self._values[0], self._values[-1]
        if slope:
            self.initial_value = self(np.array([slope]))[0]
        else:
            self._validate_curvature_at_zero()
            self.initial_value = self.minimum = -self._evaluate_convex(np.zeros(1)).value[0]

    def __call__(self, slopes: Array) -> Array:
        alpha = self._evaluate_convex(slopes)
        return -slopes * alpha.derivative - alpha.value

    def find_slopes(self, values: Array) -> Array:
        """Return the slopes at which `g` equals `values`."""
        from scipy.optimize.elementwise import find_root  # Slow to import.

        values = np.clip(values, self._values[0], self._values[-1])
        right = np.searchsorted(self._values, values).clip(1, self._values.size - 1)
        bracket = self._slopes[right - 1], self._slopes[right]
        return find_root(lambda s, target: self(s) - target, bracket, args=(values,)).x

    def _evaluate_convex(self, slopes: Array) -> ConvexValues[Array]:
        with np.errstate(all="ignore"):
            value, derivative = self._function(-slopes.ravel())
        return ConvexValues(value.reshape(slopes.shape), derivative.reshape(slopes.shape))

    def _find_finite_slopes(self, slope: float) -> Array:
        """Return the part of the grid around `slope` where `alpha` and `alpha'` are finite."""
        alpha = self._evaluate_convex(_SLOPE_GRID)
        is_finite = np.maximum(abs(alpha.value), abs(alpha.derivative)) < _MAX_MAGNITUDE
        index = _find_interval(_SLOPE_GRID, slope)
        if not is_finite[index : index + 2].all():
            raise ValueError(
                f"`convex` or its derivative is not finite near v = {-slope:.3g}. A decreasing "
                "density has negative v = q'/q: write `abs(v)` under a root or a logarithm."
            )
        start = index + 1 - _count_leading_true(is_finite[index::-1])
        stop = index + _count_leading_true(is_finite[index:])
        return _SLOPE_GRID[start:stop]

    def _validate_convexity(self, slopes: Array, slope: float) -> None:
        derivative = self._evaluate_convex(slopes).derivative
        rounding_error = _DERIVATIVE_TOLERANCE * abs(derivative[1:]) + 1 / _MAX_MAGNITUDE
        concave_indices = np.flatnonzero(np.diff(derivative) > rounding_error)
        if concave_indices.size:
            nearest = concave_indices[abs(concave_indices - _find_interval(slopes, slope)).argmin()]
            raise ValueError(
                f"`convex` is not convex near v = {-slopes[nearest]:.3g}, so its score is not "
                "proper. Choose a function with a positive second derivative for v < 0, such as "
                "`v**2`."
            )

    def _find_increasing_slopes(self, slopes: Array, slope: float) -> Array:
        """Return `slopes` as far above `slope` as `g` increases by more than its rounding error."""
        alpha, index = self._evaluate_convex(slopes), _find_interval(slopes, slope)
        rounding_error = _CONJUGATE_TOLERANCE * (abs(slopes * alpha.derivative) + abs(alpha.value))
        is_increasing = np.diff(self(slopes)) > rounding_error[1:]
        increasing_count = _count_leading_true(is_increasing[index:])
        if not increasing_count:
            raise ValueError(
                f"`convex` is not strictly convex near v = {-slope:.3g}, so its score does not "
                "determine a density. Add curvature, such as a multiple of `v**2`."
            )
        return slopes[: index + increasing_count + 1]

    def _validate_curvature_at_zero(self) -> None:
        derivative = self._evaluate_convex(np.array([1e-6, 2e-6, 4e-6])).derivative
        first_change, second_change = np.diff(derivative)
        if not abs(second_change - 2 * first_change) < _LINEARITY_TOLERANCE * abs(first_change):
            raise ValueError(
                "`slope=0` needs a function whose second derivative at zero is positive and "
                "finite, such as `v**2`. Use a positive `slope`."
            )


def _find_interval(grid: Array, value: float) -> int:
    """Return the index of the last point of `grid` that does not exceed `value`."""
    return int(np.searchsorted(grid, value, side="right")) - 1


def _count_leading_true(flags: NDArray[np.bool_]) -> int:
    return int(np.logical_and.accumulate(flags).sum())
