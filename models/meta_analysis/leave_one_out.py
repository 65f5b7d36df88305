"""The exact posterior without each study, and how well it predicts that study."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import scipy
import xarray as xr

from ..inputs import validate_probability
from .exact import ConjugateModel, Grid, compute_quantiles, is_within_grid, read_conjugate_model
from .results import find_excluded_studies
from .studies import Studies, compute_typical_variance, get_studies

# Box and Tiao's (1968) outlier model: one value in 20 has 5 times the standard deviation.
_OUTLIER_PRIOR_PROBABILITY, _OUTLIER_SD_RATIO = 0.05, 5.0
# Above this leverage, removing a study from a fit loses precision, so the rest are refitted.
_MAX_LEVERAGE = 1 - 1e-6


class Deletion(NamedTuple):
    """At each node of a grid, the fit without one study and its prediction of that study."""

    tau2: np.ndarray
    logp: np.ndarray
    coefficients: np.ndarray
    mu_sd: np.ndarray
    residual: np.ndarray
    residual_sd: np.ndarray


def compute_leave_one_out(
    result: xr.DataTree, model: pm.Model, *, prob: float = 0.95
) -> pd.DataFrame:
    """Return the posterior without each study, and that study's residual and outlier probability.

    Parameters
    ----------
    result, model
        A result of ``sample``, and its model. The studies that a robust fit set aside are left out
        of every row. The priors on ``mu`` and ``beta`` must be flat or Normal.
    prob
        The probability of the central interval of ``mu``.

    Returns
    -------
    DataFrame
        One row for each study, computed by quadrature from all the others. ``mu``, ``tau`` and
        ``i2`` are medians, and each ``beta[...]`` is a mean. ``residual`` is the study's predictive
        CDF as a standard Normal score, and ``probability`` its two-sided tail. ``p_outlier`` is the
        probability that the study is one of 5% with five times the predictive standard deviation.
        A row is NaN if the other studies do not identify the coefficients.
    """
    validate_probability(prob)
    is_included = ~find_excluded_studies(result, model)
    studies = get_studies(model)
    conjugate = read_conjugate_model(model, studies)
    if conjugate is None:
        raise ValueError(
            "`compute_leave_one_out` needs `pm.Flat` or `pm.Normal` as `mean_prior` and "
            "`slope_prior`, and no other free variable than `tau` or `tau2`. With other priors, "
            "use `sp.outliers`, or refit without a study."
        )
    grid, design = conjugate.build_grid(is_included), studies.design
    rows: list[dict[str, float]] = []
    for index in range(len(is_included)):
        is_other = is_included & (np.arange(len(is_included)) != index)
        if is_included[index]:
            deletion = _remove_study(studies, grid, index) or _refit(conjugate, is_other, index)
        else:
            deletion = _predict_study(studies, grid, index)
        if deletion is None:
            rows.append({})
            continue
        variance = compute_typical_variance(design[is_other], studies.standard_errors[is_other])
        rows.append(_summarise(deletion, variance, studies, prob))
    return pd.DataFrame(rows, pd.Index(studies.labels, name="school"))


def _predict_study(studies: Studies, grid: Grid, index: int) -> Deletion:
    """Return the prediction of the study at `index` from a `grid` that was fitted without it."""
    mean, covariance, _ = grid.conditionals
    x = studies.design[index]
    variance = grid.tau2 + studies.standard_errors[index] ** 2 + covariance @ x @ x
    residual = studies.effects[index] - mean @ x
    return Deletion(grid.tau2, grid.logp, mean, covariance[:, 0, 0] ** 0.5, residual, variance**0.5)


def _remove_study(studies: Studies, grid: Grid, index: int) -> Deletion | None:
    """Remove the study at `index` from `grid`, unless that changes the fit too much for it."""
    mean, covariance, _ = grid.conditionals
    x = studies.design[index]
    variance = grid.tau2 + studies.standard_errors[index] ** 2
    gain = covariance @ x
    leverage = gain @ x / variance
    if leverage.max() > _MAX_LEVERAGE:
        return None
    residual = (studies.effects[index] - mean @ x) / (1 - leverage)
    residual_sd = np.sqrt(variance / (1 - leverage))
    logp = grid.logp + np.log(residual_sd) + (residual / residual_sd) ** 2 / 2
    if not is_within_grid(logp):
        return None
    coefficients = mean - gain * (residual / variance)[:, None]
    mu_variance = covariance[:, 0, 0] + gain[:, 0] ** 2 / (variance * (1 - leverage))
    return Deletion(grid.tau2, logp, coefficients, mu_variance**0.5, residual, residual_sd)


def _refit(conjugate: ConjugateModel, is_other: np.ndarray, index: int) -> Deletion | None:
    """Fit the other studies, unless they leave a coefficient with a flat prior unidentified."""
    design = conjugate.studies.design[:, conjugate.prior_precision == 0]
    normalised = (design / abs(design).max(axis=0))[is_other]
    if not is_other.any() or np.linalg.matrix_rank(normalised, rtol=1e-7) < design.shape[1]:
        return None
    return _predict_study(conjugate.studies, conjugate.build_grid(is_other), index)


def _summarise(
    deletion: Deletion, typical_variance: float, studies: Studies, prob: float
) -> dict[str, float]:
    log_weights = scipy.special.log_softmax(deletion.logp)
    weights = np.exp(log_weights)
    mu, mu_lower, mu_upper = (
        _solve_quantile(weights, deletion.coefficients[:, 0], deletion.mu_sd, level)
        for level in (0.5, (1 - prob) / 2, (1 + prob) / 2)
    )
    tau2 = float(compute_quantiles(deletion.tau2, deletion.logp, np.array(0.5)))
    names = [f"beta[{name}]" for name in studies.moderators]
    slopes = dict(zip(names, weights @ deletion.coefficients[:, 1:], strict=True))

    z = deletion.residual / deletion.residual_sd
    log_below, log_above = (
        np.logaddexp.reduce(log_weights + scipy.special.log_ndtr(sign * z)) for sign in (1, -1)
    )
    log_tail = min(log_below, log_above)
    inlier_logp, outlier_logp = (
        np.logaddexp.reduce(
            log_weights - np.log(ratio * deletion.residual_sd) - (z / ratio) ** 2 / 2
        )
        for ratio in (1, _OUTLIER_SD_RATIO)
    )
    log_odds = scipy.special.logit(_OUTLIER_PRIOR_PROBABILITY) + outlier_logp - inlier_logp
    return {
        "mu": mu,
        "mu_lower": mu_lower,
        "mu_upper": mu_upper,
        **slopes,
        "tau": tau2**0.5,
        "i2": tau2 / (tau2 + typical_variance),
        "residual": np.sign(log_above - log_below) * scipy.special.ndtri_exp(log_tail),
        "probability": 2 * np.exp(log_tail),
        "p_outlier": scipy.special.expit(log_odds),
    }


def _solve_quantile(weights: np.ndarray, mean: np.ndarray, sd: np.ndarray, level: float) -> float:
    """Return a quantile of a mixture of Normals. It lies among those of its components."""
    quantiles = mean + sd * scipy.special.ndtri(level)
    return scipy.optimize.brentq(
        lambda x: weights @ scipy.special.ndtr((x - mean) / sd) - level,
        quantiles.min() - sd.min(),
        quantiles.max() + sd.min(),
        xtol=1e-9 * sd.min(),
        maxiter=1000,
    )
