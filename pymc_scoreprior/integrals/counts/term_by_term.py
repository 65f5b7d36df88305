"""The power sum of a count of which only the ``logp`` is known, such as a ``CustomDist``.

Its mass function need not be smooth, so every term near its mode is added. A missing mass ``m``
would add at most ``m**(1 + gamma)``, so finding the whole mass is a sufficient check.
"""

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph.axes import as_first_axis, take_at_argmax
from pymc_scoreprior.graph.log_space import LOG_NEGLIGIBLE, LOG_ZERO, apply_where
from pymc_scoreprior.graph.rebuilding import rebuild_logp
from pymc_scoreprior.integrals.counts.summation import build_log_power_sum
from pymc_scoreprior.integrals.custom import validate_custom_logp
from pymc_scoreprior.integrals.errors import check_accuracy
from pymc_scoreprior.integrals.protocol import Integrand

_TERM_COUNT = 1024
_MAX_MISSING_MASS = 1e-9
# The mode is searched on a geometric grid up to 1e6, and then between two of its points.
_POSITIVE_GRID = np.unique(np.floor(2 ** np.arange(-1, 20, 0.125)))
_COARSE_GRID = np.union1d(-_POSITIVE_GRID, _POSITIVE_GRID)
_FINE_FACTORS = 1 + np.linspace(-0.1, 0.1, 65)


def sum_window(integrand: Integrand) -> Tensor:
    """Return the log power sum over consecutive integers that must hold all the mass."""
    dist = integrand.dist
    ndim, logp = dist.variable.ndim, rebuild_logp(dist)
    validate_custom_logp(dist, logp)

    def build_log_pmf(k: Tensor) -> Tensor:
        return logp(k.astype(dist.variable.dtype))

    def probe_log_pmf(k: Tensor) -> Tensor:
        log_q = disconnected_grad(build_log_pmf(k))
        return pt.switch(pt.abs(log_q) < -LOG_ZERO, log_q, LOG_ZERO)

    coarse = as_first_axis(_COARSE_GRID, ndim)
    coarse_log_q = probe_log_pmf(coarse)
    fine = pt.round(take_at_argmax(coarse, coarse_log_q, 0) * as_first_axis(_FINE_FACTORS, ndim))
    mode = disconnected_grad(take_at_argmax(fine, probe_log_pmf(fine), 0))
    has_negatives = ((coarse < 0) & (coarse_log_q > LOG_ZERO)).any(axis=0)
    first = pt.switch(has_negatives | (mode > _TERM_COUNT // 2), mode - _TERM_COUNT // 2, 0)

    k = first + as_first_axis(np.arange(_TERM_COUNT), ndim)
    log_q = apply_where(probe_log_pmf(k) > LOG_NEGLIGIBLE, build_log_pmf, k, mode)
    is_accurate = pt.abs(pt.exp(log_q).sum(axis=0) - 1) < _MAX_MISSING_MASS
    log_sum = build_log_power_sum(pt.moveaxis(log_q, 0, -1), 1, integrand.gamma)
    reason = f"its mass is not normalised, or not within {_TERM_COUNT} consecutive integers"
    return check_accuracy(log_sum, is_accurate, dist, reason=reason)
