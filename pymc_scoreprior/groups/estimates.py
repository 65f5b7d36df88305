"""Estimate each group's effect from its own rows, as if the effects had no common prior.

Given the other variables, the groups are independent. So one gradient of the whole model gives the
slope of every group's likelihood, and one more for each element of a group gives its curvature.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_scoreprior.estimation.compilation import compile_flat_function
from pymc_scoreprior.estimation.objective import Objective, Target, build_pointwise_logp
from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.groups.grouping import Grouping
from pymc_scoreprior.likelihood.model_graph import AUXILIARY_SUFFIX, rebind_to_model

_DRAW_COUNT = 20
# The finite difference, in prior standard deviations.
_STEP = 1e-3
# A direction without information gets this fraction of the median precision.
_MIN_RELATIVE_PRECISION = 1e-6
# The fractions of a Newton step at which the slope of the likelihood is evaluated.
_STEP_FRACTIONS = 2.0 ** np.arange(-12, 1)


class GroupEstimates(NamedTuple):
    """The first axis of each array is the group, and the others are the elements of its effect."""

    residual: np.ndarray
    """The estimated effect, less `location`."""
    location: np.ndarray
    """The posterior mean of the effect's prior mean."""
    covariance: np.ndarray
    """The covariance of `residual`, including the uncertainty of the other variables."""
    precision: np.ndarray
    """The trace of the precision given the other variables."""

    def replace_groups(self, is_replaced: np.ndarray, other: GroupEstimates) -> GroupEstimates:
        pairs = zip(self, other, strict=True)
        return GroupEstimates(*(np.where(is_replaced, new.T, old.T).T for old, new in pairs))


class _Site(NamedTuple):
    """A Normal approximation of each group's likelihood, at one draw."""

    residual: np.ndarray
    location: np.ndarray
    precision: np.ndarray


def _build_prior_sd(rv: TensorVariable) -> TensorVariable:
    spread = rv.owner.op.dist_params(rv.owner)[1]
    is_covariance = isinstance(rv.owner.op, pm.MvNormal)
    return pt.sqrt(pt.diagonal(spread, axis1=-2, axis2=-1)) if is_covariance else spread


def _make_positive_definite(matrices: np.ndarray) -> np.ndarray:
    eigenvalues, eigenvectors = np.linalg.eigh(matrices + matrices.mT)
    eigenvalues = abs(eigenvalues) / 2
    typical = np.median(eigenvalues[eigenvalues > 0]) if eigenvalues.any() else 1.0
    eigenvalues = np.maximum(eigenvalues, _MIN_RELATIVE_PRECISION * typical)
    return (eigenvectors * eigenvalues[:, None]) @ eigenvectors.mT


def _integrate_ascent(compute_slopes: Callable, initial_slopes: np.ndarray) -> np.ndarray:
    """Return each group's highest gain in log-likelihood along its Newton step."""
    gains, previous_fraction, previous = np.zeros(len(initial_slopes)), 0.0, initial_slopes
    for fraction in _STEP_FRACTIONS:
        is_rising = previous > 0
        slopes = compute_slopes(np.where(is_rising, fraction, 0))
        if slopes is None:
            break
        rising_fraction = np.where(slopes < 0, previous / (previous - slopes), 1)
        mean_slopes = (previous + np.maximum(slopes, 0)) / 2
        gains += np.where(is_rising, mean_slopes * rising_fraction, 0) * (
            fraction - previous_fraction
        )
        previous_fraction, previous = fraction, np.where(is_rising, slopes, 0)
    return gains


class GroupEstimator:
    """Computes the `GroupEstimates` of one effect, in the user's model or a reparametrised copy."""

    def __init__(self, objective: Objective, grouping: Grouping) -> None:
        model, effect, self.grouping = objective.model, grouping.effect, grouping
        rv = model.named_vars.get(effect.name + AUXILIARY_SUFFIX, model[effect.name])
        value, location = rebind_to_model([effect.build_value(), effect.location], model)
        outputs: Any = model.replace_rvs_by_values([value, location, _build_prior_sd(rv)])
        outputs.append(pt.grad(build_pointwise_logp(model, rv).sum(), model.rvs_to_values[rv]))
        start = objective.unravel(objective.start)
        self._function = compile_flat_function(model, start, outputs, mode=INTERPRET_WITH_REWRITES)
        indices = np.flatnonzero(objective.get_mask(rv))
        self._indices = grouping.flatten(indices.reshape(grouping.shape))

    def _evaluate(self, x: np.ndarray) -> list[np.ndarray]:
        return [self.grouping.flatten(output) for output in self._function(x)]

    def _compute_site(self, target: Target, x: np.ndarray) -> _Site:
        """Return the site at the draw `x`. Displacements are in prior standard deviations."""
        value, location, prior_sd, prior_gradient = self._evaluate(x)

        def displace(displacement: np.ndarray) -> np.ndarray:
            moved = x.copy()
            moved[self._indices] += prior_sd * displacement
            return moved

        total_gradient = target(x)[1][self._indices]
        columns = []
        for step in _STEP * np.eye(value.shape[1]):
            moved_value, _, _, moved_prior_gradient = self._evaluate(displace(step))
            total_change = target(displace(step))[1][self._indices] - total_gradient
            prior_change = moved_prior_gradient - prior_gradient
            columns.append([moved_value - value, prior_sd * total_change, prior_sd * prior_change])
        jacobian, total_hessian, prior_hessian = np.stack(columns, axis=-1) / _STEP
        precision = _make_positive_definite(prior_hessian - total_hessian)
        gradient = prior_sd * (total_gradient - prior_gradient)
        newton_step = np.matvec(np.linalg.inv(precision), gradient)

        def compute_slopes(fractions: np.ndarray) -> np.ndarray | None:
            displacement = fractions[:, None] * newton_step
            logp, moved_gradient = target(displace(displacement))
            likelihood_gradient = prior_sd * (moved_gradient[self._indices] - prior_gradient)
            likelihood_gradient -= np.matvec(prior_hessian, displacement)
            return np.vecdot(likelihood_gradient, newton_step) if logp > -np.inf else None

        # A rare event has a steep slope and little curvature, but gains far less than that implies.
        initial_slopes = np.vecdot(gradient, newton_step)
        gains = _integrate_ascent(compute_slopes, initial_slopes)
        ratios = np.where(gains > 0, np.maximum(initial_slopes / (2 * gains), 1), 1)
        estimate = value + np.matvec(jacobian, newton_step) / ratios[:, None]
        inverse = np.linalg.inv(jacobian)
        precision = inverse.mT @ precision @ inverse * ratios[:, None, None]
        return _Site(estimate - location, location, precision)

    @np.errstate(all="ignore")
    def estimate(self, target: Target, draws: np.ndarray) -> GroupEstimates:
        """Return the estimates from posterior `draws` of `target`."""
        thinned = draws[:: max(len(draws) // _DRAW_COUNT, 1)]
        sites = [self._compute_site(target, x) for x in thinned]
        residuals, locations, precisions = map(np.array, zip(*sites, strict=True))
        within = np.linalg.inv(precisions.mean(axis=0))
        residual = np.matvec(within, np.matvec(precisions, residuals).mean(axis=0))

        # A shift of all groups, with the mean of the population, says nothing about any one.
        deviations = residuals - residual
        deviations -= np.median(deviations, axis=1, keepdims=True)
        traces = np.linalg.trace(precisions)
        weights = traces / traces.sum(axis=0)
        between = np.einsum("sg,sgi,sgj->gij", weights, deviations, deviations)
        return GroupEstimates(
            residual, locations.mean(axis=0), within + between, traces.mean(axis=0)
        )
