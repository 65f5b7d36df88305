"""``select_gamma``: choose gamma from the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import scipy
import xarray as xr
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import LogTransform
from pymc.model.core import BaseModel

from pymc_scoreprior.estimation.estimate import Estimate, build_estimate
from pymc_scoreprior.estimation.estimator import Estimator, NoOptimumError, Optimum
from pymc_scoreprior.graph.distributions import has_atoms
from pymc_scoreprior.likelihood.discovery import Likelihood, find_likelihoods, select_likelihood
from pymc_scoreprior.likelihood.labels import build_dataset
from pymc_scoreprior.likelihood.penalties import PENALTY_SETTINGS
from pymc_scoreprior.scores.holder_scores import BregmanHolderScore, DensityPowerScore

_DEFAULT_GAMMAS = (0.0, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0)
_HYVARINEN, _SQUARED_ERROR = "Hyvärinen score", "mean squared error"
# The search, and the pilot estimate of the mean squared error, use the gamma nearest to this.
_PILOT_GAMMA = 0.5
# The number of the pilot's local maxima that start the fit at each gamma.
_START_COUNT = 3
# A finite-difference step changes the median observation's log density by this much.
_LOG_DENSITY_CHANGE = 0.05
_MAX_STEP_ITERATIONS = 50


@dataclass(frozen=True)
class GammaPath:
    """The result of `select_gamma`. Values are NaN where the score has no usable optimum.

    Attributes
    ----------
    gamma : float
        The selected value.
    criterion : pandas.Series
        The criterion at each gamma that is eligible. Lower is better, and its name says which
        criterion it is.
    params, se : xarray.Dataset
        The estimates and their standard errors, along a dimension ``gamma``.
    """

    gamma: float
    criterion: pd.Series
    params: xr.Dataset
    se: xr.Dataset


def _replace_gamma(likelihood: Likelihood, gamma: float) -> Likelihood:
    """Return `likelihood` with the same kind of score at another `gamma`."""
    score = likelihood.score
    if not isinstance(score, BregmanHolderScore):
        raise ValueError("Your own `phi` holds for one gamma only. Use one of the named scores.")
    if isinstance(score, DensityPowerScore):
        return replace(likelihood, score=DensityPowerScore(gamma))
    return replace(likelihood, score=BregmanHolderScore(gamma, score.kappa))


def _get_support(likelihood: Likelihood) -> Literal["real", "positive"] | None:
    """Return the support of a density on which the Hyvärinen score is proper, or else `None`."""
    dist = likelihood.dist
    if likelihood.data_resolution is None or (dist.owner.op.ndim_supp == 0 and has_atoms(dist)):
        return None
    transform = _default_transform(dist.owner.op, dist)
    if isinstance(transform, LogTransform):
        return "positive"
    return "real" if transform is None else None


def _find_step(log_density: Callable[[float], np.ndarray], initial_step: float) -> float:
    """Return a finite-difference step on the scale of the fitted density.

    ``log_density(shift)`` gives ``log q`` at the shifted observations. In a regression, the spread
    of the data can exceed the scale of the density by any factor.
    """
    step, log_q = initial_step, log_density(0)
    for _ in range(_MAX_STEP_ITERATIONS):
        changes = np.maximum(abs(log_density(step) - log_q), abs(log_density(-step) - log_q))
        ratio = _LOG_DENSITY_CHANGE / np.median(changes[np.isfinite(log_q)])
        if abs(ratio - 1) < 0.01:
            break
        # The change is between linear and quadratic in the step.
        step *= np.sqrt(np.clip(ratio, 1e-4, 1e4))
    return step


def _compute_hyvarinen_score(
    estimator: Estimator, optimum: Optimum, likelihood: Likelihood
) -> float:
    """Return the mean of `2 L'' + L'**2`, with the objective `L` differentiated in each row."""
    observed, is_positive = likelihood.get_values(), _get_support(likelihood) == "positive"
    data = pt.tensor(shape=observed.shape)
    pseudo = likelihood.build_pseudo_likelihood(data)
    outputs = [pseudo.log_q, pt.grad(pseudo.unpenalised_logp, pseudo.log_q)]
    evaluate = estimator.compile_function(outputs, data)
    log_q, robustness_weights = evaluate(optimum.x, observed)

    # Positive data use the weighted form, which differentiates in log(y).
    values = np.log(observed) if is_positive else observed
    column_count = observed.shape[-1] if likelihood.dist.owner.op.ndim_supp else 1
    finite_rows = values.reshape(-1, column_count)[np.isfinite(log_q).ravel()]
    spreads = scipy.stats.iqr(finite_rows, axis=0)
    spreads = np.where(spreads > 0, spreads, finite_rows.std(axis=0))

    def compute_log_density(axis: np.ndarray, shift: float) -> np.ndarray:
        shifted = values + shift * axis
        shifted_log_q, _ = evaluate(optimum.x, np.exp(shifted) if is_positive else shifted)
        return shifted_log_q

    total = 0.0
    for spread, axis in zip(spreads, np.eye(column_count), strict=True):
        step = _find_step(partial(compute_log_density, axis), _LOG_DENSITY_CHANGE * spread)
        ahead, behind = compute_log_density(axis, step), compute_log_density(axis, -step)
        slope = (ahead - behind) / (2 * step)
        curvature = (ahead - 2 * log_q + behind) / step**2 + likelihood.score.gamma * slope**2
        if is_positive:
            curvature += slope
        scores = 2 * robustness_weights * curvature + (robustness_weights * slope) ** 2
        # Columns may have different units, so each is measured in its own spread.
        total += spread**2 * scores[robustness_weights != 0].sum()
    return total / likelihood.get_observed_mask().sum()


def _compute_squared_error(fit: Estimate, pilot: Estimate, model: BaseModel) -> float:
    """Return the squared distance to `pilot` plus the variance, in the pilot's standard errors."""
    total = 0.0
    for name in (rv.name for rv in model.free_RVs if rv.name in fit.params):
        squared_error = (fit.params[name] - pilot.params[name]) ** 2 + fit.se[name] ** 2
        total += np.nansum(squared_error / pilot.se[name] ** 2)
    return total


def _stack_arrays(
    model: BaseModel, arrays: dict[float, dict[str, np.ndarray]], gammas: list[float]
) -> xr.Dataset:
    """Return `arrays` along a dimension `gamma`, with NaN at the other `gammas`."""
    names = next(iter(arrays.values()))
    stacked = {name: [each[name] for each in arrays.values()] for name in names}
    return build_dataset(model, stacked, "gamma", list(arrays)).reindex(gamma=gammas)


@np.errstate(all="ignore")
def select_gamma(
    model: BaseModel | None = None,
    *,
    gammas: Sequence[float] = _DEFAULT_GAMMAS,
    var_name: str | None = None,
    random_seed: Any = 0,
) -> GammaPath:
    """Choose gamma from the data, and return the path of the estimates over gamma.

    A density on the real line or the half line is judged by the Hyvärinen score (Sugasawa and
    Yonekura, 2021), and any other likelihood by estimated mean squared error (Warwick and Jones,
    2005). Neither depends on the unit.

    Both would reward a close fit to half of the data. So at each gamma the local optimum is the
    one that `Holder` prefers, which need not be that of `estimate`. A gamma is not eligible if its
    fit explains less than 70% of the data and less than the fit at 0.5.

    Parameters
    ----------
    model
        A model that `estimate` accepts. It is left as it is.
    gammas
        The values to try.
    var_name
        The likelihood whose gamma varies, if there are several.
    random_seed
        The seed of the search for optima.
    """
    model = pm.modelcontext(model)
    likelihoods = [each.substitute_value_vars(model) for each in find_likelihoods(model)]
    selected = select_likelihood(likelihoods, var_name)
    variants = {float(gamma): _replace_gamma(selected, gamma) for gamma in sorted(gammas)}
    if len(variants) < 2:
        raise ValueError("Pass at least two different `gammas`.")
    pilot_gamma = min(variants, key=lambda gamma: abs(gamma - _PILOT_GAMMA))

    def build_estimator(gamma: float) -> Estimator:
        current = [variants[gamma] if each is selected else each for each in likelihoods]
        return Estimator(model, current, will_search=gamma == pilot_gamma)

    pilot_estimator = build_estimator(pilot_gamma)
    starts = pilot_estimator.find_starts(random_seed)[:_START_COUNT]
    pilot_optimum = pilot_estimator.select_optimum(starts, penalised=True)
    pilot = build_estimate(pilot_estimator, pilot_optimum)
    min_inlier_fraction = min(
        pilot_estimator.compute_inlier_fraction(pilot_optimum), PENALTY_SETTINGS.onset_fraction
    )

    name = _HYVARINEN if _get_support(selected) else _SQUARED_ERROR
    criterion = pd.Series(np.nan, pd.Index(list(variants), name="gamma"), name=name)
    params, se = {}, {}
    for gamma, variant in variants.items():
        estimator, optimum, fit = pilot_estimator, pilot_optimum, pilot
        if gamma != pilot_gamma:
            estimator = build_estimator(gamma)
            try:
                optimum = estimator.select_optimum(starts, penalised=True)
            except NoOptimumError:
                continue
            fit = build_estimate(estimator, optimum)
        params[gamma], se[gamma] = fit.params, fit.se
        if estimator.compute_inlier_fraction(optimum) < min_inlier_fraction:
            continue
        if name == _HYVARINEN:
            criterion[gamma] = _compute_hyvarinen_score(estimator, optimum, variant)
        else:
            criterion[gamma] = _compute_squared_error(fit, pilot, model)
    return GammaPath(
        gamma=float(criterion.idxmin()),
        criterion=criterion,
        params=_stack_arrays(model, params, list(variants)),
        se=_stack_arrays(model, se, list(variants)),
    )
