"""Power sums of mixed, censored and inflated counts, whose mass functions are piecewise smooth."""

from dataclasses import dataclass, replace

import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph import log_space
from pymc_scoreprior.graph.axes import (
    append_axis,
    concatenate_last_axis,
    find_sorted_successors,
    merge_last_axes,
)
from pymc_scoreprior.graph.distributions import is_discrete
from pymc_scoreprior.graph.parsing import Censored, Distribution, Hurdle, Mixture, Truncated
from pymc_scoreprior.graph.rebuilding import LogDensity
from pymc_scoreprior.graph.tensors import as_float64
from pymc_scoreprior.integrals.counts import summation
from pymc_scoreprior.integrals.counts.families import UNBOUNDED, describe_count
from pymc_scoreprior.integrals.errors import check_accuracy
from pymc_scoreprior.integrals.protocol import Integrand


@dataclass(frozen=True)
class _PiecewisePmf:
    """A normalised mass function on all integers. Each tensor lists values along its last axis."""

    log_pmf: LogDensity
    breakpoints: Tensor  # unsorted; the mass lies between them, and is smooth from one to the next
    support_ends: Tensor  # one for each component
    is_summable: Tensor  # one for each component

    def build_rule(self) -> summation.SummationRule:
        """Return a rule that sums each range between two breakpoints separately."""
        first = self.breakpoints[..., None]
        last = find_sorted_successors(self.breakpoints)[..., None] - 1
        ends = self.support_ends[..., None, :]
        nearest_end = pt.switch(ends >= last, ends, UNBOUNDED).min(axis=-1, keepdims=True)
        rule = summation.build_summation_rule(first, last, nearest_end)
        return summation.SummationRule(*map(merge_last_axes, rule))

    def check_accuracy(self, log_sum: Tensor, dist: Distribution) -> Tensor:
        is_accurate = self.is_summable.all(axis=-1)
        return check_accuracy(log_sum, is_accurate, dist, reason=summation.COUNTS_TOO_LARGE)


def _describe_mixture(dist: Mixture, gamma: float) -> _PiecewisePmf:
    parts = [_describe_piecewise(component, gamma) for component in dist.components]
    log_pmfs = [part.log_pmf for part in parts]
    combine = merge_last_axes if dist.is_stacked else concatenate_last_axis
    return _PiecewisePmf(
        lambda k: log_space.build_mixture_logp(dist.weights, log_pmfs, k, node_ndim=1),
        combine(*(part.breakpoints for part in parts)),
        combine(*(part.support_ends for part in parts)),
        combine(*(part.is_summable for part in parts)),
    )


def _describe_piecewise(dist: Distribution, gamma: float) -> _PiecewisePmf:
    if isinstance(dist, Mixture):
        return _describe_mixture(dist, gamma)
    pmf = describe_count(dist)
    window = pmf.find_window(gamma)
    log_total: Tensor | float = 0
    if isinstance(dist, Truncated):
        rule = pmf.build_rule(window)
        log_total = log_space.sum_log_terms(pmf.log_pmf(rule.nodes), -1, rule.weights)[..., None]

    def build_log_pmf(k: Tensor) -> Tensor:
        clipped = disconnected_grad(pt.clip(k, pmf.lower, pmf.upper))
        return pt.switch(pt.eq(k, clipped), pmf.log_pmf(clipped) - log_total, log_space.LOG_ZERO)

    interior = [] if pmf.centre is None else [window.centre]
    breakpoints = concatenate_last_axis(window.first, *interior, window.last + 1)
    return _PiecewisePmf(build_log_pmf, breakpoints, pmf.support_end, pmf.is_summable(window))


def is_count_mixture(dist: Distribution) -> bool:
    return isinstance(dist, Mixture) and is_discrete(dist.variable)


def sum_mixture(integrand: Integrand[Mixture]) -> Tensor:
    """Return the log power sum. Its cost grows with the square of the number of components."""
    pmf = _describe_mixture(integrand.dist, integrand.gamma)
    rule = pmf.build_rule()
    log_sum = summation.build_log_power_sum(pmf.log_pmf(rule.nodes), rule.weights, integrand.gamma)
    return pmf.check_accuracy(log_sum, integrand.dist)


def is_censored_count(dist: Distribution) -> bool:
    return isinstance(dist, Censored) and is_discrete(dist.variable)


def sum_censored(integrand: Integrand[Censored]) -> Tensor:
    """Return the log power sum, in which all mass at or beyond a bound forms one term."""
    dist = integrand.dist
    pmf = _describe_piecewise(dist.base, integrand.gamma)
    lower, upper = pt.floor(append_axis(dist.lower)), pt.ceil(append_axis(dist.upper))
    extent = pmf.breakpoints.min(-1, keepdims=True), pmf.breakpoints.max(-1, keepdims=True)
    bounds = pt.clip(lower + 1, *extent), pt.clip(upper, *extent)
    rule = replace(pmf, breakpoints=concatenate_last_axis(pmf.breakpoints, *bounds)).build_rule()
    log_q = pmf.log_pmf(rule.nodes)

    # Equal bounds leave one value, which takes all the mass.
    is_below = (rule.nodes <= lower) | (lower >= upper)
    is_above = (rule.nodes >= upper) & ~is_below
    mass = rule.weights * pt.exp(log_q)
    tails = [pt.sum(mass * side, axis=-1, keepdims=True) for side in (is_below, is_above)]
    log_tails = map(log_space.build_log_weight, tails)
    log_between = pt.switch(is_below | is_above, log_space.LOG_ZERO, log_q)
    log_sum = summation.build_log_power_sum(
        concatenate_last_axis(log_between, *log_tails),
        concatenate_last_axis(rule.weights, pt.ones(2)),
        integrand.gamma,
    )
    return pmf.check_accuracy(log_sum, dist)


def is_inflated(dist: Distribution) -> bool:
    """Return whether ``dist`` mixes a point mass with one other count distribution."""
    match dist:
        case Mixture(components=(atom, _)):
            return atom.family is pm.DiracDelta.rv_type and is_discrete(dist.variable)
    return False


def add_point_mass(integrand: Integrand[Mixture], log_base_sum: Tensor) -> Tensor:
    """Return the log power sum of an inflated count, which differs from its base's in one term."""
    dist, power = integrand.dist, 1 + integrand.gamma
    atom, base = dist.components
    weights = as_float64(dist.weights)
    atom_weight, base_weight = weights[..., 0], weights[..., 1]
    if isinstance(dist, Hurdle):
        correction = atom_weight**power
    else:
        log_q = _describe_piecewise(base, integrand.gamma).log_pmf(append_axis(*atom.parameters))
        base_mass = base_weight * pt.exp(log_q[..., 0])
        correction = (atom_weight + base_mass) ** power - base_mass**power
    return pt.log(correction + base_weight**power * pt.exp(log_base_sum))
