"""The NegativeBinomial power sums of many means that share one ``alpha``.

A table over ``alpha`` and the variance is built once for each ``gamma``. An evaluation reduces it
to a table over the variance alone, and reads that for each mean. Both axes are logarithms passed
through ``arcsinh``, so the pieces widen towards the limits, where little changes.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.expressions import build_complementary_pair
from pymc_scoreprior.graph.parsing import Distribution
from pymc_scoreprior.graph.tensors import as_float64
from pymc_scoreprior.integrals.counts import tables
from pymc_scoreprior.integrals.counts.families import describe_negative_binomial
from pymc_scoreprior.integrals.counts.summation import COUNTS_TOO_LARGE, MAX_SUMMED_COUNT
from pymc_scoreprior.integrals.errors import check_accuracy
from pymc_scoreprior.integrals.protocol import Integrand

_DEGREE = 10


@dataclass(frozen=True)
class _Axis:
    """Pieces from ``lower`` to ``upper``, of equal width in ``arcsinh(x / scale)``."""

    lower: float
    upper: float
    scale: float
    piece_count: int

    def compute_nodes(self) -> np.ndarray:
        start, stop = np.arcsinh([self.lower / self.scale, self.upper / self.scale])
        fractions = tables.compute_nodes(_DEGREE, self.piece_count) / self.piece_count
        return self.scale * np.sinh(start + (stop - start) * fractions)

    def locate_piece(self, x: TensorVariable) -> tables.Location:
        start, stop = np.arcsinh([self.lower / self.scale, self.upper / self.scale])
        offset = pt.arcsinh(pt.minimum(x, self.upper) / self.scale) - start
        return tables.locate_piece(offset * (self.piece_count / (stop - start)), self.piece_count)


def _create_alpha_axis(gamma: float) -> _Axis:
    """Return the axis of ``log(1 + 1/alpha)``, from the Poisson limit to log sums under 1e-12."""
    # A higher power has higher curvature, and needs more pieces.
    return _Axis(1e-10, 32.0, 1.0, int(10 + 28 * max(gamma, 0.5)))


def _create_variance_axis(gamma: float) -> _Axis:
    """Return the axis of ``log((1 + 1/alpha) variance)``, up to the largest summable counts."""
    return _Axis(tables.MIN_LOG_VARIANCE, 57.0, 3.0, int(10 * (1 + max(gamma, 0.5))))


@lru_cache(maxsize=16)
def _compute_table(gamma: float) -> np.ndarray:
    """Return coefficients, indexed by power and piece for ``alpha``, then for the variance."""
    alpha, odds = pt.dscalar(), pt.dvector()
    one = pt.ones_like(odds)
    pmf = describe_negative_binomial(alpha, one / (odds + one))
    rule = pmf.build_rule(pmf.find_window(gamma))
    outputs = [pmf.log_pmf(rule.nodes), rule.weights]
    compute_terms = pytensor.function([alpha, odds], outputs, mode=Mode("py", "merge"))
    alphas = 1 / np.expm1(_create_alpha_axis(gamma).compute_nodes())
    variances = np.exp(_create_variance_axis(gamma).compute_nodes())

    def fit_variance_table(alpha: float) -> np.ndarray:
        product = variances.ravel() / (1 + alpha)  # odds * (1 + odds)
        with np.errstate(all="ignore"):
            log_q, weights = compute_terms(alpha, 2 * product / (1 + np.sqrt(1 + 4 * product)))
        values = tables.compute_table_value(log_q, gamma, weights).reshape(variances.shape)
        # These factors, which the look-up removes, keep the values away from 0 at both limits.
        return tables.fit_table(values * (1 + 1 / variances) * (1 + 1 / alpha))

    values = np.array([fit_variance_table(alpha) for alpha in alphas.ravel()])
    table = tables.fit_table(values.reshape(_DEGREE + 1, -1))
    return table.reshape(*alphas.shape, *variances.shape)


def is_applicable(dist: Distribution) -> bool:
    """Return whether ``dist`` is a NegativeBinomial with many means and one ``alpha``."""
    if dist.family is not pm.NegativeBinomial.rv_type:
        return False
    alpha, p = dist.parameters
    return all(alpha.broadcastable) and not all(p.broadcastable)


def look_up_log_sum(integrand: Integrand) -> TensorVariable:
    """Return the log power sum for each mean."""
    (alpha, p), gamma = integrand.dist.parameters, integrand.gamma
    alpha = as_float64(alpha).squeeze()
    p, q = build_complementary_pair(p)
    location = _create_alpha_axis(gamma).locate_piece(pt.log1p(1 / alpha))
    table = tables.evaluate_table(_compute_table(gamma), location) * (gamma * alpha / (1 + alpha))

    centre = (1 + alpha) * q / p
    variance = centre / p
    location = _create_variance_axis(gamma).locate_piece(tables.build_clipped_log(variance))
    value = tables.evaluate_table((table[power] for power in range(_DEGREE + 1)), location)
    log_sum = value * variance / (1 + variance)
    is_accurate = centre <= MAX_SUMMED_COUNT
    return check_accuracy(log_sum, is_accurate, integrand.dist, reason=COUNTS_TOO_LARGE)
