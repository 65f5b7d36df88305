"""The Binomial power sum, from tables that are built once for each ``gamma``.

It depends on ``p`` through the variance alone. Up to 64 trials, each ``n`` has its own table.
For more, it is the Poisson sum at the same variance, plus a short series in ``1 / n``.
"""

from functools import lru_cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import scipy
from pymc.pytensorf import constant_fold
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.expressions import build_complementary_pair
from pymc_scoreprior.graph.parsing import Distribution
from pymc_scoreprior.graph.tensors import as_float64, evaluate_polynomial
from pymc_scoreprior.integrals.counts import tables
from pymc_scoreprior.integrals.counts.poisson_table import compute_poisson_table
from pymc_scoreprior.integrals.protocol import Integrand

_MAX_SMALL_N = 64
# A table for a small `n` runs over `p q / (1 - 3 p q)`, which is the variance stretched near
# `p = 1/2`, where a high power has high curvature. Its last piece ends there, at 1.
_STRETCH = 3.0
_SMALL_N_PIECE_COUNT = round(-tables.MIN_LOG_VARIANCE / tables.PIECE_WIDTH)
_ALMOST_ONE = np.float64(1 - 1e-12)  # keeps `p = 1/2` inside the last piece
# The series is exact at these multiples of the smallest `n` that a piece serves.
_MULTIPLES = np.array([1.0, 4 / 3, 4.0])


def _solve_probability(product: np.ndarray) -> np.ndarray:
    """Return the smaller root of ``p (1 - p) = product``."""
    return 2 * product / (1 + np.sqrt(np.maximum(1 - 4 * product, 0)))


@lru_cache(maxsize=16)
def _compute_leading_tables(gamma: float) -> np.ndarray:
    """Return the tables for each small ``n`` from 0, and then Poisson's, side by side."""
    stretched = tables.compute_variance_nodes()[:, :_SMALL_N_PIECE_COUNT, None]
    p = _solve_probability(stretched / (1 + _STRETCH * stretched))
    values = []
    for n in range(_MAX_SMALL_N + 1):
        k = np.arange(n + 1)
        log_q = np.log(scipy.special.binom(n, k)) + k * np.log(p) + (n - k) * np.log1p(-p)
        values.append(tables.compute_table_value(log_q, gamma))
    return np.hstack([tables.fit_table(np.hstack(values)), compute_poisson_table(gamma)])


@lru_cache(maxsize=16)
def _compute_series_tables(gamma: float) -> list[np.ndarray]:
    """Return the tables of the coefficients of ``1 / n``, ``1 / n**2`` and so on."""
    variance = tables.compute_variance_nodes()[..., None]
    min_n = np.maximum(4 * variance[-1], _MAX_SMALL_N)
    trial_counts = np.ceil(_MULTIPLES[:, None, None] * min_n)
    # Terms at most half a standard deviation apart give the mean to rounding error.
    step = np.maximum(np.floor(np.sqrt(variance / (1 + gamma)) / 2), 1)
    radius = np.ceil(40 * np.sqrt(1 + gamma))
    differences = []
    for n in trial_counts:
        p = _solve_probability(variance / n)
        k = np.maximum(np.floor(n * p) - radius * step, 0) + step * np.arange(2 * radius + 1)
        log_q = np.log(np.maximum(scipy.stats.binom.pmf(k, n, p), 1e-300))
        log_q = np.where(k == 0, n * np.log1p(-p), log_q)
        table = tables.fit_table(tables.compute_table_value(log_q, gamma))
        differences.append(table - compute_poisson_table(gamma))
    powers = np.arange(1, len(_MULTIPLES) + 1)
    basis = (min_n / trial_counts).transpose(1, 0, 2) ** powers
    series = np.linalg.solve(basis, np.transpose(differences, (2, 0, 1)))
    series *= (min_n**powers)[..., None]
    return list(np.ascontiguousarray(series.transpose(1, 2, 0)))


def is_applicable(dist: Distribution) -> bool:
    return dist.family is pm.Binomial.rv_type


def look_up_log_sum(integrand: Integrand) -> TensorVariable:
    """Return the log power sum. The number of trials may differ between elements."""
    (n, p), gamma = integrand.dist.parameters, integrand.gamma
    p, q = build_complementary_pair(p)
    is_small = n <= _MAX_SMALL_N
    offset = pt.clip(n, 0, _MAX_SMALL_N + 1).astype("int64") * _SMALL_N_PIECE_COUNT
    (folded_n,) = constant_fold([n], raise_not_constant=False)
    needs_series = isinstance(folded_n, Variable) or np.any(folded_n > _MAX_SMALL_N)
    series_tables = _compute_series_tables(gamma) if needs_series else []

    def evaluate_tables(location: tables.Location) -> TensorVariable:
        leading = tables.take_coefficients(_compute_leading_tables(gamma), offset + location.piece)
        series = [tables.take_coefficients(table, location.piece) for table in series_tables]
        inverse_n = ~is_small / pt.maximum(as_float64(n), _MAX_SMALL_N)
        coefficients = [
            evaluate_polynomial(terms, inverse_n) for terms in zip(leading, *series, strict=True)
        ]
        return evaluate_polynomial(coefficients, location.position)

    variance = p * q * pt.switch(is_small, _ALMOST_ONE, n) / (1 - is_small * _STRETCH * p * q)
    return gamma * tables.look_up_variance(variance, evaluate_tables)
