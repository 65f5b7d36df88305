"""The count families whose mass function is smooth, and their power sum by a fixed-size rule."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph.axes import append_axis
from pymc_scoreprior.graph.distributions import is_discrete
from pymc_scoreprior.graph.expressions import build_complementary_pair
from pymc_scoreprior.graph.parsing import Distribution, Truncated
from pymc_scoreprior.graph.rebuilding import LogDensity
from pymc_scoreprior.integrals.counts import log_pmf, summation
from pymc_scoreprior.integrals.errors import check_accuracy, create_unsupported_error
from pymc_scoreprior.integrals.protocol import Integrand

UNBOUNDED = np.float64(1e200)


@dataclass(frozen=True)
class SmoothPmf:
    """A mass function that is smooth from ``lower`` to ``upper``. Tensors end in a node axis."""

    log_pmf: LogDensity  # not normalised after truncation
    centre: Tensor | None  # near the maximum of `k q(k)`; None if `q` is constant
    lower: Tensor = field(default_factory=lambda: append_axis(0))
    support_end: Tensor = field(default_factory=lambda: append_axis(UNBOUNDED))
    truncation: Tensor | None = None  # the upper end after truncation

    @property
    def upper(self) -> Tensor:
        return self.support_end if self.truncation is None else self.truncation

    def find_window(self, gamma: float) -> summation.Window:
        if self.centre is None:
            return summation.Window(self.lower, self.lower, self.upper)
        centre = pt.clip(pt.floor(self.centre), self.lower, self.upper)
        bounds = summation.Window(self.lower, centre, self.upper)
        return summation.find_window(self.log_pmf, bounds, self.support_end, gamma)

    def is_summable(self, window: summation.Window) -> Tensor:
        typical_count = self.upper if self.centre is None else self.centre
        return summation.is_summable(pt.maximum(pt.abs(self.lower), typical_count), window)

    def build_rule(self, window: summation.Window) -> summation.SummationRule:
        first, centre, last = window
        return summation.build_summation_rule(first, last, self.support_end, centre)


def _describe_poisson(mu: Tensor) -> SmoothPmf:
    mu = append_axis(mu)
    return SmoothPmf(lambda k: log_pmf.build_poisson(k, mu), mu)


def _describe_binomial(trial_count: Tensor | float, p: Tensor) -> SmoothPmf:
    n = append_axis(trial_count)
    p, q = map(append_axis, build_complementary_pair(p))
    return SmoothPmf(lambda k: log_pmf.build_binomial(k, n, p, q), n * p, support_end=n)


def describe_negative_binomial(alpha: Tensor, p: Tensor) -> SmoothPmf:
    alpha, p, q = map(append_axis, (alpha, *build_complementary_pair(p)))
    return SmoothPmf(lambda k: log_pmf.build_negative_binomial(k, alpha, p, q), (alpha + 1) * q / p)


def _describe_beta_binomial(*parameters: Tensor) -> SmoothPmf:
    n, alpha, beta = map(append_axis, parameters)
    centre = n * (alpha + 1) / (alpha + beta + 2)
    return SmoothPmf(
        lambda k: log_pmf.build_beta_binomial(k, n, alpha, beta), centre, support_end=n
    )


def _describe_hypergeometric(*parameters: Tensor) -> SmoothPmf:
    good, bad, n = map(append_axis, parameters)
    lower, centre, upper = pt.maximum(n - bad, 0), n * good / (good + bad), pt.minimum(n, good)
    return SmoothPmf(lambda k: log_pmf.build_hypergeometric(k, good, bad, n), centre, lower, upper)


def _describe_geometric(p: Tensor) -> SmoothPmf:
    p, q = map(append_axis, build_complementary_pair(p))
    return SmoothPmf(lambda k: log_pmf.build_geometric(k, p, q), 1 / p, lower=append_axis(1))


def _describe_discrete_weibull(*parameters: Tensor) -> SmoothPmf:
    q, beta = map(append_axis, parameters)
    centre = pt.exp(-pt.log(-pt.log(q)) / beta)
    return SmoothPmf(lambda k: log_pmf.build_discrete_weibull(k, q, beta), centre)


def _describe_uniform(*bounds: Tensor) -> SmoothPmf:
    lower, upper = map(append_axis, bounds)
    return SmoothPmf(lambda k: pt.zeros_like(k) - pt.log1p(upper - lower), None, lower, upper)


_FAMILIES: dict[type | None, Callable[..., SmoothPmf]] = {
    pm.Bernoulli.rv_type: partial(_describe_binomial, 1),
    pm.BetaBinomial.rv_type: _describe_beta_binomial,
    pm.Binomial.rv_type: _describe_binomial,
    pm.DiracDelta.rv_type: lambda value: _describe_uniform(value, value),
    pm.DiscreteUniform.rv_type: _describe_uniform,
    pm.DiscreteWeibull.rv_type: _describe_discrete_weibull,
    pm.Geometric.rv_type: _describe_geometric,
    pm.HyperGeometric.rv_type: _describe_hypergeometric,
    pm.NegativeBinomial.rv_type: describe_negative_binomial,
    pm.Poisson.rv_type: _describe_poisson,
}


def describe_count(dist: Distribution) -> SmoothPmf:
    """Return the mass function of one family, which may be truncated."""
    if isinstance(dist, Truncated):
        base = describe_count(dist.base)
        lower = pt.maximum(base.lower, pt.ceil(append_axis(dist.lower)))
        upper = pt.minimum(base.upper, pt.floor(append_axis(dist.upper)))
        return replace(base, lower=lower, truncation=upper)
    if dist.family not in _FAMILIES:
        reason = "its mass function cannot be summed inside another distribution"
        raise create_unsupported_error(dist, reason)
    return _FAMILIES[dist.family](*dist.parameters)


def is_smooth_count(dist: Distribution) -> bool:
    return is_discrete(dist.variable) and (dist.family in _FAMILIES or isinstance(dist, Truncated))


def sum_smooth_count(integrand: Integrand) -> Tensor:
    """Return the log power sum of one family, which may be truncated."""
    pmf = describe_count(integrand.dist)
    window = pmf.find_window(integrand.gamma)
    rule = pmf.build_rule(window)
    log_sum = summation.build_log_power_sum(pmf.log_pmf(rule.nodes), rule.weights, integrand.gamma)
    is_accurate = pmf.is_summable(window)[..., 0]
    return check_accuracy(log_sum, is_accurate, integrand.dist, reason=summation.COUNTS_TOO_LARGE)
