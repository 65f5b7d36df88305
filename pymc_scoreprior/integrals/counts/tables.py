"""Piecewise polynomials, and tables of a count's power sum against the log of its variance.

A table has one column for each piece and one row for each power, lowest first. A polynomial takes
the position within its piece, from 0 to 1. It interpolates at Chebyshev points that include both
ends, so the pieces join.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from numpy.polynomial import chebyshev, polynomial
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph.expressions import get_scalar_op
from pymc_scoreprior.graph.log_space import apply_where
from pymc_scoreprior.graph.ops.pointwise import apply_pointwise
from pymc_scoreprior.graph.tensors import as_float64, evaluate_polynomial

# Variances from 1e-21 to 5e8. Outside this range, the limiting forms are accurate.
MIN_LOG_VARIANCE, _MAX_LOG_VARIANCE = -48.0, 20.0
_MIN_VARIANCE = np.exp(MIN_LOG_VARIANCE)
PIECE_WIDTH, _DEGREE = 0.125, 5
_PIECE_COUNT = round((_MAX_LOG_VARIANCE - MIN_LOG_VARIANCE) / PIECE_WIDTH)


class Location(NamedTuple):
    """The index of a piece, and the position within it."""

    piece: Tensor
    position: Tensor


def compute_nodes(degree: int, piece_count: int) -> np.ndarray:
    """Return the interpolation points from 0 to ``piece_count``, with one column for each piece."""
    return (chebyshev.chebpts2(degree + 1)[:, None] + 1) / 2 + np.arange(piece_count)


def compute_variance_nodes() -> np.ndarray:
    """Return the variances at which a table for `look_up_variance` needs values."""
    return np.exp(MIN_LOG_VARIANCE + PIECE_WIDTH * compute_nodes(_DEGREE, _PIECE_COUNT))


def fit_table(values: np.ndarray) -> np.ndarray:
    """Return the table that interpolates ``values``, which are given at `compute_nodes`."""
    degree = len(values) - 1
    return polynomial.polyfit(compute_nodes(degree, 1).ravel(), values, degree)


def locate_piece(coordinate: Tensor, piece_count: int) -> Location:
    """Return the location of a ``coordinate`` from 0 to ``piece_count``."""
    piece = pt.clip(coordinate.astype("int64"), 0, piece_count - 1)
    return Location(piece, coordinate - piece)


def take_coefficients(table: Iterable[Any], piece: Tensor) -> list[Tensor]:
    """Return the coefficients of ``piece``. Indexing row by row lets the loops fuse."""
    return [pt.as_tensor(row)[piece] for row in table]


def evaluate_table(table: Iterable[Any], location: Location) -> Tensor:
    return evaluate_polynomial(take_coefficients(table, location.piece), location.position)


def compute_table_value(log_q: np.ndarray, gamma: float, weights: Any = 1.0) -> np.ndarray:
    """Return ``log(E[q**gamma]) / gamma`` along the last axis.

    Unlike `build_log_power_sum`, it keeps its relative accuracy as the variance goes to 0.
    """
    shift = log_q.max(axis=-1, keepdims=True)
    mass = weights * np.exp(log_q - shift)
    mass /= mass.sum(axis=-1, keepdims=True)
    excess = np.sum(mass * np.expm1(gamma * (log_q - shift)), axis=-1)
    log_mean = np.log(np.sum(mass * np.exp(gamma * (log_q - shift)), axis=-1))
    return shift[..., 0] + np.log1p(excess, out=log_mean, where=excess > -0.5) / gamma


def build_clipped_log(variance: Tensor) -> Tensor:
    """Return ``log(variance)``, or `MIN_LOG_VARIANCE` if that is larger."""
    if isinstance(get_scalar_op(variance), ps.Exp):  # A log link already has the logarithm.
        log_variance = as_float64(variance.owner.inputs[0])
        return pt.switch(log_variance < MIN_LOG_VARIANCE, MIN_LOG_VARIANCE, log_variance)
    return apply_where(
        ~(variance < _MIN_VARIANCE), pt.log, variance, _MIN_VARIANCE, MIN_LOG_VARIANCE
    )


def look_up_variance(variance: Tensor, evaluate: Callable[[Location], Tensor]) -> Tensor:
    """Return ``log(I) / gamma`` at ``variance``, where ``evaluate`` reads it from a table.

    Below the table it is proportional to the variance. Above, it follows the Normal limit,
    ``-log(variance) / 2``.
    """

    def evaluate_log_variance(log_variance: Tensor) -> Tensor:
        coordinate = (log_variance - MIN_LOG_VARIANCE) / PIECE_WIDTH
        is_inside = coordinate < _PIECE_COUNT
        location = locate_piece(pt.switch(is_inside, coordinate, _PIECE_COUNT), _PIECE_COUNT)
        excess = pt.switch(is_inside, 0, coordinate - _PIECE_COUNT)
        return evaluate(location) - excess * (PIECE_WIDTH / 2)

    factor = pt.switch(variance < _MIN_VARIANCE, variance, _MIN_VARIANCE) / _MIN_VARIANCE
    return apply_pointwise(evaluate_log_variance, build_clipped_log(variance)) * factor
