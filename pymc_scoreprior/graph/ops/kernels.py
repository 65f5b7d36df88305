"""The numba functions of the `KernelOp` classes, written so that their loops vectorise."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from pymc_scoreprior.graph.ops.base import KernelOp

# PyTensor caches compiled code under this key. Increment it with any change to this file.
_CACHE_VERSION = 3
# Adding this rounds to an integer and leaves it in the low bits, as a biased exponent.
_ROUNDING_OFFSET = 1.5 * 2**52 + 1023
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# On half of log(2) either side of zero, this Taylor polynomial is within 3e-16 of exp.
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
# Anything below exp(-170) is lost in a sum that holds a 1, and its fourth power would be
# subnormal, which is slow.
_MIN_EXPONENT = -170.0
# A block of this many columns stays in the first-level cache.
_BLOCK_SIZE = 512
_MAX_FLOAT = np.finfo(float).max

# One signature serves every caller, so each loop is compiled once and then read from disk.
_INPUT, _OUTPUT = numba.types.Array(numba.float64, 1, "C", readonly=True), numba.float64[::1]
_SCALAR = numba.float64


@numba.njit((_INPUT,), cache=True, fastmath=False)
def _find_maximum(x: np.ndarray) -> float:
    """Return ``max(x)``. The bits are compared as ordered integers, whose maximum vectorises."""
    magnitude_mask = np.int64(2**63 - 1)
    maximum = ~magnitude_mask
    for i in range(len(x)):
        bits: Any = np.float64(x[i]).view(np.int64)
        maximum = max(maximum, bits ^ ((bits >> 63) & magnitude_mask))
    return np.int64(maximum ^ ((maximum >> 63) & magnitude_mask)).view(np.float64)


@numba.njit((_OUTPUT, _SCALAR), cache=True, fastmath={"contract"})
def _exponentiate_shifted(x: np.ndarray, shift: float) -> None:
    """Overwrite ``x`` with ``exp(x - shift)``. The C library's ``exp`` would not vectorise."""
    for i in range(len(x)):
        shifted = x[i] - shift
        rounded = shifted * (1 / math.log(2)) + _ROUNDING_OFFSET
        power = rounded - _ROUNDING_OFFSET
        remainder = shifted - power * _LOG2_HIGH - power * _LOG2_LOW
        value = 0.0
        for coefficient in _EXP_SERIES:
            value = value * remainder + coefficient
        scale: Any = np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
        x[i] = 0.0 if shifted < _MIN_EXPONENT else value * scale


@numba.njit((_INPUT, _INPUT, _INPUT), cache=True, fastmath={"contract", "reassoc"})
def _sum_powers(terms: np.ndarray, tie_counts: np.ndarray, weights: np.ndarray) -> tuple:
    """Return the four sums of `PowerSums`. A single tie count and weight apply to all terms."""
    total = squares = fourths = weighted = 0.0
    if len(tie_counts) == 1:
        for i in range(len(terms)):
            square = terms[i] * terms[i]
            total += terms[i]
            squares += square
            fourths += square * square
        return total, squares, tie_counts[0] * fourths, weights[0] * total
    for i in range(len(terms)):
        square = terms[i] * terms[i]
        total += terms[i]
        squares += square
        fourths += tie_counts[i] * square * square
        weighted += weights[i] * terms[i]
    return total, squares, fourths, weighted


@numba.njit((_OUTPUT, _INPUT, _INPUT, *[_SCALAR] * 4), cache=True, fastmath={"contract"})
def _differentiate_sums(
    terms: np.ndarray,
    tie_counts: np.ndarray,
    weights: np.ndarray,
    total: float,
    squares: float,
    fourths: float,
    weighted: float,
) -> None:
    """Overwrite ``terms`` with the gradient, given the cotangent of each of the four sums."""
    # Without an active penalty the last two are zero, so two arrays need not be read.
    if len(tie_counts) == 1 or (fourths == 0 and weighted == 0):
        linear, quartic = total + weighted * weights[0], 4 * fourths * tie_counts[0]
        for i in range(len(terms)):
            terms[i] *= linear + terms[i] * (2 * squares + quartic * terms[i] * terms[i])
        return
    for i in range(len(terms)):
        higher = 2 * squares + 4 * fourths * tie_counts[i] * terms[i] * terms[i]
        terms[i] *= total + weighted * weights[i] + terms[i] * higher


@numba.njit(cache=True, error_model="numpy")  # Compiled on first use, which only mixtures make.
def _normalise_columns(x: np.ndarray, log_total: np.ndarray) -> None:
    """Overwrite ``x`` with its softmax over rows, and ``log_total`` with its logsumexp."""
    scratch = np.empty(_BLOCK_SIZE)
    for start in range(0, len(log_total), _BLOCK_SIZE):
        shift = log_total[start : start + _BLOCK_SIZE]
        total = scratch[: len(shift)]
        shift[:], total[:] = -_MAX_FLOAT, 0
        for k in range(len(x)):
            row = x[k][start : start + _BLOCK_SIZE]
            for i in range(len(shift)):
                shift[i] = row[i] if row[i] > shift[i] else shift[i]
        for k in range(len(x)):
            row = x[k][start : start + _BLOCK_SIZE]
            for i in range(len(shift)):
                row[i] -= shift[i]
            _exponentiate_shifted(row, 0.0)
            for i in range(len(shift)):
                total[i] += row[i]
        for i in range(len(shift)):
            shift[i] += np.log(total[i])
            total[i] = 1 / total[i] if total[i] else 0.0
        for k in range(len(x)):
            row = x[k][start : start + _BLOCK_SIZE]
            for i in range(len(shift)):
                row[i] *= total[i]


# The functions below overwrite their first argument, which is contiguous.


def compute_power_sums(x: np.ndarray, tie_counts: np.ndarray, weights: np.ndarray) -> tuple:
    if len(tie_counts) != len(weights) or len(tie_counts) not in (1, len(x)):
        raise ValueError("The distribution and the data differ in shape.")
    shift = _find_maximum(x)
    _exponentiate_shifted(x, shift if shift > -np.inf else 0.0)
    tie_counts, weights = np.ascontiguousarray(tie_counts), np.ascontiguousarray(weights)
    total, squares, fourths, weighted = _sum_powers(x, tie_counts, weights)
    return (
        x,
        np.array(shift),
        np.array(total),
        np.array(squares),
        np.array(fourths),
        np.array(weighted),
    )


def compute_power_sums_gradient(
    terms: Any, tie_counts: Any, weights: Any, total: Any, squares: Any, fourths: Any, weighted: Any
) -> np.ndarray:
    tie_counts, weights = np.ascontiguousarray(tie_counts), np.ascontiguousarray(weights)
    _differentiate_sums(
        terms, tie_counts, weights, total.item(), squares.item(), fourths.item(), weighted.item()
    )
    return terms


def compute_softmax(x: np.ndarray) -> tuple:
    log_total = np.empty(x.shape[1])
    _normalise_columns(x, log_total)
    return x, log_total


@register_funcify_default_op_cache_key(KernelOp)
def _funcify_kernel_op(op: KernelOp, **kwargs: Any) -> tuple[Callable, int]:
    kernel, inplace = numba_njit(op.kernel), op.inplace

    def run_kernel(x: np.ndarray, *rest: np.ndarray) -> Any:
        return kernel(np.ascontiguousarray(x) if inplace else x.copy(), *rest)

    return numba_njit(run_kernel), _CACHE_VERSION
