"""Piecewise polynomials that are fitted with NumPy and evaluated as tensors on any backend."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph.tensors import evaluate_polynomial
from pymc_scoreprior.priors.convex import Array

_DEGREE = 7
# Chebyshev points on [0, 1]. The even ones are interpolated, and the odd ones measure the error.
NODES = (1 - np.cos(np.linspace(0, np.pi, 2 * _DEGREE + 1))) / 2


@dataclass(frozen=True, eq=False)
class PiecewisePolynomial:
    """A continuous function on `[0, inf)`, whose last piece is a straight line.

    Each piece is a polynomial in the distance from its knot, so a function that starts at zero
    keeps its relative accuracy there.
    """

    knots: Array
    widths: Array
    coefficients: Array
    """One row for each power of `(x - knot) / width`, and one column for each piece."""
    errors: Array
    """The interpolation error of each piece but the last, relative to its largest value."""

    def __call__(self, x: Tensor) -> Tensor:
        flat_x = disconnected_grad(x).ravel()
        piece = pt.searchsorted(pt.constant(self.knots[1:]), flat_x, side="right")
        piece = pt.specify_shape(piece.reshape(x.shape, ndim=x.ndim), x.type.shape)
        offset = (x - pt.constant(self.knots)[piece]) / pt.constant(self.widths)[piece]
        return evaluate_polynomial([pt.constant(row)[piece] for row in self.coefficients], offset)


def fit_polynomials(x: Array, y: Array, final_slope: float) -> PiecewisePolynomial:
    """Interpolate an increasing function, and continue it with `final_slope`.

    `x` and `y` have one row for each piece and one column for each of `NODES`.
    """
    widths = x[:, -1] - x[:, 0]
    powers = ((x - x[:, :1]) / widths[:, None])[..., None] ** np.arange(1, _DEGREE + 1)
    increments = (y - y[:, :1])[..., None]
    fitted = np.linalg.solve(powers[:, 2::2], increments[:, 2::2])
    errors = np.abs(powers @ fitted - increments).max(axis=(1, 2)) / y[:, -1]

    final_line = np.zeros(_DEGREE + 1)
    final_line[:2] = y[-1, -1], final_slope
    coefficients = np.vstack([np.column_stack([y[:, 0], fitted[..., 0]]), final_line])
    return PiecewisePolynomial(
        knots=np.append(x[:, 0], x[-1, -1]),
        widths=np.append(widths, 1),
        coefficients=np.ascontiguousarray(coefficients.T),
        errors=errors,
    )
