"""The Poisson power sum, from a table that is built once for each ``gamma``."""

from functools import lru_cache, partial

import numpy as np
import pymc as pm
import scipy
from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.expressions import get_constant_value
from pymc_scoreprior.graph.parsing import Distribution, Truncated
from pymc_scoreprior.graph.tensors import as_float64
from pymc_scoreprior.integrals.counts import tables
from pymc_scoreprior.integrals.protocol import Integrand
from pymc_scoreprior.integrals.special_functions import evaluate_stirling_series

# Up to this mean, the terms below twice the mean are added. Above it, the sum is an integral.
_MAX_SUMMED_MEAN = 150


def _sum_terms(mu: np.ndarray, gamma: float, first_count: int) -> np.ndarray:
    k = np.arange(first_count, 2.0 * _MAX_SUMMED_MEAN)
    log_q = k * np.log(mu) - mu - scipy.special.gammaln(k + 1)
    if first_count:
        log_q = scipy.special.log_softmax(log_q, axis=-1)
    return tables.compute_table_value(log_q, gamma)


def _integrate_terms(mu: np.ndarray, gamma: float) -> np.ndarray:
    """Apply the trapezoid rule to Stirling's form of the mass function, from -9 to 12 sd."""
    deviation = np.arange(-9, 12, 0.125) / np.sqrt(mu)
    k = mu * (1 + deviation)
    deviance = mu * ((1 + deviation) * np.log1p(deviation) - deviation)
    log_q = -deviance - np.log(2 * np.pi * k) / 2 - evaluate_stirling_series(k)
    return tables.compute_table_value(log_q, gamma)


@lru_cache(maxsize=64)
def compute_poisson_table(gamma: float, first_count: int = 0) -> np.ndarray:
    """Return the table of ``log(I) / gamma``, for a Poisson truncated below ``first_count``."""
    mu = tables.compute_variance_nodes()
    is_small = mu <= _MAX_SUMMED_MEAN
    values = np.empty_like(mu)
    values[is_small] = _sum_terms(mu[is_small][:, None], gamma, first_count)
    values[~is_small] = _integrate_terms(mu[~is_small][:, None], gamma)
    return tables.fit_table(values)


def is_applicable(dist: Distribution) -> bool:
    """Return whether ``dist`` is a Poisson, or a zero-truncated one as in a hurdle model."""
    if isinstance(dist, Truncated) and dist.base.family is pm.Poisson.rv_type:
        return get_constant_value(dist.lower) == 1 and get_constant_value(dist.upper) == np.inf
    return dist.family is pm.Poisson.rv_type


def look_up_log_sum(integrand: Integrand) -> TensorVariable:
    """Return the log power sum, for any mean."""
    dist, gamma = integrand.dist, integrand.gamma
    is_truncated = isinstance(dist, Truncated)
    (mu,) = (dist.base if is_truncated else dist).parameters
    table = compute_poisson_table(gamma, first_count=int(is_truncated))
    return gamma * tables.look_up_variance(as_float64(mu), partial(tables.evaluate_table, table))
