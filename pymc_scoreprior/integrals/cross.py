"""Integrals of one distribution against another, from which divergences are computed.

Both must be univariate and continuous, univariate and discrete, or multivariate Normal.
Results broadcast against the two batch shapes.
"""

from functools import reduce
from typing import Literal, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph.axes import as_first_axis
from pymc_scoreprior.graph.distributions import get_family_name, is_discrete, validate_distribution
from pymc_scoreprior.graph.log_space import LOG_ZERO, apply_where, is_log_zero
from pymc_scoreprior.graph.parsing import Distribution, Mixture, parse_distribution
from pymc_scoreprior.graph.rebuilding import rebuild_logp
from pymc_scoreprior.graph.tensors import as_float64
from pymc_scoreprior.integrals.closed_forms.multivariate import build_half_log_det
from pymc_scoreprior.integrals.errors import TOLERANCE, check_accuracy
from pymc_scoreprior.integrals.quadrature.densities import describe_density
from pymc_scoreprior.integrals.quadrature.grid import Grid, has_converged
from pymc_scoreprior.integrals.special_functions import LOG_2PI

_MAX_TERM_COUNT = 2**22
# A count's range ends at twice the last of these offsets whose mass per log distance is relevant.
_OFFSETS, _MIN_LOG_MASS = np.r_[-(2 ** np.arange(24)), 0, 2 ** np.arange(24)], -35
# The mass of `p` that may lie where `q` has none, since either logp may have underflowed there.
_MAX_UNMATCHED_MASS = 1e-12


class _PairOnGrid(NamedTuple):
    grid: Grid
    log_p: Tensor
    log_q: Tensor


class _PairOnIntegers(NamedTuple):
    log_p: Tensor  # normalised over the integers of the first axis
    log_q: Tensor
    is_accurate: Tensor  # whether these integers hold all the mass of `p`


def _classify_pair(p: Tensor, q: Tensor) -> Literal["normal", "discrete", "continuous"]:
    validate_distribution(p)
    validate_distribution(q)
    if type(p.owner.op) is type(q.owner.op) is pm.MvNormal.rv_type:
        return "normal"
    if p.owner.op.ndim_supp == q.owner.op.ndim_supp == 0 and is_discrete(p) == is_discrete(q):
        return "discrete" if is_discrete(p) else "continuous"
    raise NotImplementedError(
        f"No divergence between {get_family_name(p)} and {get_family_name(q)}: both must be "
        "univariate and continuous, both univariate and discrete, or both MvNormal."
    )


def _build_squared_distance(offset: Tensor, cov: Tensor) -> Tensor:
    return (offset * pt.linalg.solve(cov, offset, assume_a="pos", b_ndim=1)).sum(axis=-1)


def _evaluate_on_grid(p: Distribution, q: Distribution) -> _PairOnGrid:
    ndim = max(p.variable.ndim, q.variable.ndim)
    density_p = describe_density(p).pad_batch(ndim)
    density_q = describe_density(q, min_log_ratio=-np.inf).pad_batch(ndim)
    grid = Grid(density_p, density_q)
    return _PairOnGrid(grid, density_p.logp(grid.x), density_q.logp(grid.x))


def _find_count_range(dist: Distribution) -> tuple[Tensor, Tensor]:
    """Return the first and last integer with mass, for a count that need not be smooth."""
    ndim = dist.variable.ndim
    if isinstance(dist, Mixture):
        firsts, lasts = zip(*map(_find_count_range, dist.components), strict=True)
        if dist.is_stacked:
            return firsts[0].min(axis=-1), lasts[0].max(axis=-1)
        return reduce(pt.minimum, firsts), reduce(pt.maximum, lasts)
    if dist.family is pm.Categorical.rv_type:
        zero = pt.zeros((1,) * ndim, dtype="int64")
        return zero, zero + dist.parameters[0].shape[-1] - 1
    centre = disconnected_grad(support_point(dist.variable)).astype("int64")
    offsets = as_first_axis(_OFFSETS, ndim)
    log_q = disconnected_grad(rebuild_logp(dist)(centre + offsets))
    extent = pt.switch(log_q + pt.log1p(as_float64(abs(offsets))) > _MIN_LOG_MASS, 2 * offsets, 0)
    return centre + extent.min(axis=0) - 1, centre + extent.max(axis=0) + 1


def _build_masked_log_pmf(dist: Distribution, k: Tensor) -> Tensor:
    logp = rebuild_logp(dist)
    log_q = disconnected_grad(logp(k))
    is_possible = log_q > -np.inf
    is_mode = log_q >= pt.switch(is_possible, log_q, LOG_ZERO).max(axis=0)
    return apply_where(is_possible, logp, k, pt.switch(is_mode, k, k[0]).max(axis=0))


def _evaluate_on_integers(p: Distribution, q: Distribution) -> _PairOnIntegers:
    first, last = _find_count_range(p)
    term_count = pt.minimum((last - first).max() + 1, _MAX_TERM_COUNT)
    k = first + as_first_axis(pt.arange(term_count), max(p.variable.ndim, q.variable.ndim))
    log_p = _build_masked_log_pmf(p, k)
    log_mass = pt.logsumexp(log_p, axis=0)
    is_accurate = pt.abs(log_mass) < TOLERANCE
    return _PairOnIntegers(log_p - log_mass, _build_masked_log_pmf(q, k), is_accurate)


def build_log_cross_integral(p: Tensor, q: Tensor, gamma: float) -> Tensor:
    """Return the log of the integral or sum of ``p * q**gamma``, for ``gamma > 0``.

    A sum has one term for each integer in the range of ``p``, and fails its check beyond 2**22.
    """
    kind, pair = _classify_pair(p, q), (parse_distribution(p), parse_distribution(q))
    if kind == "normal":
        (mean_p, cov_p), (mean_q, cov_q) = (map(as_float64, dist.parameters) for dist in pair)
        cov, log_det = cov_q + gamma * cov_p, 2 * build_half_log_det(cov_q)
        deviance = (
            mean_p.shape[-1] * LOG_2PI + log_det + _build_squared_distance(mean_p - mean_q, cov)
        )
        return (log_det - 2 * build_half_log_det(cov) - gamma * deviance) / 2
    if kind == "discrete":
        log_p, log_q, is_accurate = _evaluate_on_integers(*pair)
        result = pt.logsumexp(log_p + gamma * log_q, axis=0)
    else:
        grid, log_p, log_q = _evaluate_on_grid(*pair)
        log_product = pt.switch(is_log_zero(log_q), LOG_ZERO, log_p + gamma * log_q)
        mass_p, mass_q, integral = (
            grid.integrate_power(grid.extrapolate_to_edges(x)) for x in (log_p, log_q, log_product)
        )
        result = integral.log_value - mass_p.log_value
        is_accurate = integral.is_accurate & (pt.abs(mass_p.log_value) < TOLERANCE)
        is_accurate &= pt.abs(mass_q.log_value) < TOLERANCE
    return check_accuracy(pt.switch(is_log_zero(result), -np.inf, result), is_accurate, *pair)


def build_cross_entropy(p: Tensor, q: Tensor) -> Tensor:
    """Return minus the integral or sum of ``p * log(q)``.

    It is ``inf`` where ``p`` has mass outside the support of ``q``, or too heavy a tail.
    """
    kind, pair = _classify_pair(p, q), (parse_distribution(p), parse_distribution(q))
    if kind == "normal":
        (mean_p, cov_p), (mean_q, cov_q) = (map(as_float64, dist.parameters) for dist in pair)
        ratio = pt.linalg.solve(cov_q, cov_p, assume_a="pos", b_ndim=2)
        distance = pt.trace(ratio, axis1=-2, axis2=-1) + _build_squared_distance(
            mean_p - mean_q, cov_q
        )
        return (mean_p.shape[-1] * LOG_2PI + 2 * build_half_log_det(cov_q) + distance) / 2
    if kind == "discrete":
        log_p, log_q, is_accurate = _evaluate_on_integers(*pair)
        mass, is_outside = pt.exp(log_p), pt.eq(log_q, LOG_ZERO)
        result = -(mass * pt.switch(is_outside, 0, log_q)).sum(axis=0)
        is_infinite = (mass * is_outside).sum(axis=0) > _MAX_UNMATCHED_MASS
    else:
        grid, log_p, log_q = _evaluate_on_grid(*pair)
        mass, log_factor = grid.build_terms(grid.extrapolate_to_edges(log_p).log)
        total, log_q = mass.sum(axis=(0, 1)), grid.extrapolate_to_edges(log_q).log
        is_outside = log_q < LOG_ZERO / 2
        terms = -mass * pt.switch(is_outside, 0, log_q) / total
        result, magnitude = terms.sum(axis=(0, 1)), 1 + pt.abs(terms).sum(axis=(0, 1))
        far_terms = pt.abs(terms) * (grid.is_far_tail | is_log_zero(log_q))
        is_infinite = (mass * is_outside).sum(axis=(0, 1)) > _MAX_UNMATCHED_MASS * total
        is_infinite |= far_terms.sum(axis=(0, 1)) > TOLERANCE * magnitude
        is_accurate = pt.abs(pt.log(total) + log_factor) < TOLERANCE
        is_accurate &= has_converged(terms, magnitude) | is_infinite
    return check_accuracy(pt.switch(is_infinite, np.inf, result), is_accurate, *pair)
