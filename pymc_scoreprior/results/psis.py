"""Pareto smoothed importance sampling (Vehtari et al., 2024), for many rows at once.

ArviZ's `psislw` gives the same results, but smooths one row at a time.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy

from pymc_scoreprior.contamination.normal_scores import compute_log_mean

MIN_TAIL_LENGTH = 5
# The paper's prior on the shape: it counts as this many draws, and has this mean.
_SHAPE_PRIOR_COUNT, _SHAPE_PRIOR_MEAN = 10, 0.5
# The factors in `_compute_grid_shapes` lie between 1e-4 and 10, so this many cannot underflow.
_FACTOR_COUNT = 32


class SmoothedWeights(NamedTuple):
    log_weights: np.ndarray
    """Normalised along the last axis."""
    pareto_k: np.ndarray
    """The shape of each row's tail. It is 0 for equal weights, and NaN for a tail of ties."""


class _ParetoFit(NamedTuple):
    shape: np.ndarray
    scale: np.ndarray


def compute_row_log_mean(
    log_values: np.ndarray, log_weights: np.ndarray | None = None
) -> np.ndarray:
    """Return the log of each row's weighted mean. By default the weights are equal."""
    if log_weights is not None:
        return compute_log_mean(log_values.T, log_weights.T)
    # As float32, the log of an equal weight would have the same rounding error in every row.
    log_sum = compute_log_mean(log_values.T, np.zeros((), log_values.dtype))
    return log_sum.astype(float) - math.log(log_values.shape[1])


def compute_pareto_k_threshold(draw_count: int) -> float:
    """Return the largest shape at which the paper finds `draw_count` draws reliable."""
    return min(1 - 1 / math.log10(draw_count), 0.7)


def _compute_tail_length(draw_count: int, relative_ess: float) -> int:
    """Return the number of largest weights to smooth, by the paper's rule."""
    if draw_count * relative_ess > 225:
        return int(3 * math.sqrt(draw_count / relative_ess))
    return max(draw_count // 5, MIN_TAIL_LENGTH)


def _compute_grid_shapes(x: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return each row's `mean(log(1 - b * x))` for every `b = 1 / max(x) - offsets`.

    `1 - b * x` is `1 + x` times a bounded factor. Multiplying those factors before taking the
    logarithm is several times as fast as a logarithm of each.
    """
    basis = np.stack([(1 - x / x[:, -1:]) / (1 + x), x / (1 + x)], axis=-1)
    coefficients = np.stack([np.ones_like(offsets), offsets])
    total = np.log1p(x).sum(axis=1, keepdims=True)
    for start in range(0, x.shape[1], _FACTOR_COUNT):
        factors = basis[:, start : start + _FACTOR_COUNT] @ coefficients
        total = total + np.log(factors.prod(axis=1))
    return total / x.shape[1]


def _fit_generalised_pareto(exceedances: np.ndarray, quartile_index: int) -> _ParetoFit:
    """Fit each sorted row by the method of Zhang and Stephens (2009), with their constants.

    It averages `b = -shape / scale` over a grid, weighted by the profile likelihood.
    """
    length = exceedances.shape[1]
    quartile = exceedances[:, quartile_index]
    x = exceedances / quartile[:, None]
    grid_size = 30 + math.isqrt(length)
    offsets = (np.sqrt(grid_size / (np.arange(grid_size) + 0.5)) - 1) / 3
    grid = 1 / x[:, -1:] - offsets
    grid_shapes = _compute_grid_shapes(x, offsets)
    profile = length * (np.log(-grid / grid_shapes) - grid_shapes - 1)
    b = np.vecdot(scipy.special.softmax(profile, axis=1), grid)
    shape = np.log1p(-b[:, None] * x).mean(axis=1)
    prior_weight = _SHAPE_PRIOR_COUNT / (length + _SHAPE_PRIOR_COUNT)
    return _ParetoFit(shape + prior_weight * (_SHAPE_PRIOR_MEAN - shape), -quartile * shape / b)


def _smooth_tails(log_tails: np.ndarray, log_cutoff: np.ndarray) -> SmoothedWeights:
    """Replace each sorted row, whose maximum is 0, by quantiles of its fitted distribution."""
    length = log_tails.shape[1]
    quartile_index = int(length / 4 - 0.5)
    exceedances = -np.exp(log_tails) * np.expm1(log_cutoff - log_tails)
    fit = _fit_generalised_pareto(exceedances, quartile_index)
    # The fit fails where a few draws carry all the weight, and the other exceedances underflow.
    pareto_k = np.where(np.isnan(fit.shape), np.inf, fit.shape)
    pareto_k[log_tails[:, quartile_index] == log_tails[:, 0]] = np.nan

    exponential_quantiles = -np.log1p(-(np.arange(length) + 0.5) / length)
    shape, scale = fit.shape[:, None], fit.scale[:, None]
    quantiles = np.exp(log_cutoff) + scale * np.expm1(shape * exponential_quantiles) / shape
    smoothed = np.minimum(np.log(quantiles), 0)
    return SmoothedWeights(np.where(np.isfinite(pareto_k)[:, None], smoothed, log_tails), pareto_k)


@np.errstate(all="ignore")
def smooth_log_ratios(log_ratios: np.ndarray, relative_ess: float) -> SmoothedWeights:
    """Return smoothed weights from log importance ratios, with the draws on the last of two axes.

    `relative_ess` is the effective sample size divided by the number of draws.
    """
    row_count, draw_count = log_ratios.shape
    log_weights = log_ratios - log_ratios.max(axis=1, keepdims=True)
    is_constant = log_weights.min(axis=1) == 0

    # The first of these columns holds the cutoff, and the others the tail.
    start = draw_count - _compute_tail_length(draw_count, relative_ess) - 1
    rows = np.arange(row_count)[:, None]
    columns = np.argpartition(log_weights, start, axis=1)[:, start:]
    columns = columns[rows, np.argsort(log_weights[rows, columns], axis=1)]
    largest = log_weights[rows, columns].astype(float)
    tails = _smooth_tails(largest[:, 1:], largest[:, :1])
    log_weights[rows, columns[:, 1:]] = tails.log_weights

    log_totals = compute_row_log_mean(log_weights) + math.log(draw_count)
    log_weights -= log_totals.astype(log_weights.dtype)[:, None]
    return SmoothedWeights(log_weights, np.where(is_constant, 0, tails.pareto_k))
