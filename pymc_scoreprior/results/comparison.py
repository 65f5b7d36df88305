"""``compare``: rank robust and ordinary models by leave-one-out scores."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pymc.model.core import BaseModel

from pymc_scoreprior.likelihood.discovery import Likelihood, select_likelihood
from pymc_scoreprior.results.convergence import check_convergence
from pymc_scoreprior.results.fit import Fit
from pymc_scoreprior.results.loo import compute_loo
from pymc_scoreprior.results.pointwise import find_scored_rows

_log = logging.getLogger("pymc")
# The gamma of the bounded score. It is the largest default of `Holder`, for the same reason: an
# outlier has little effect, and a Normal mean is still estimated with an efficiency of 84%.
_BOUNDED_GAMMA = 0.5


def _validate_same_data(likelihoods: Sequence[Likelihood]) -> None:
    first, *others = [each.get_values()[each.get_observed_mask()].ravel() for each in likelihoods]
    if any(
        x.shape != first.shape or not np.allclose(x, first, 1e-6, 0, equal_nan=True) for x in others
    ):
        raise ValueError(
            "The models have different data. Fit all to the same values, in one order."
        )
    if len({each.data_resolution is None for each in likelihoods}) > 1:
        raise ValueError("Probabilities cannot be compared with densities. Discretise one model.")
    weights = [each.get_case_weights()[each.get_observed_mask().ravel()] for each in likelihoods]
    if not all(np.array_equal(each, weights[0]) for each in weights):
        raise ValueError("The models have different rows or `case_weights`. Give all the same.")


def _find_common_rows(likelihoods: Mapping[str, Likelihood], gamma: float) -> dict[str, np.ndarray]:
    """Return each likelihood's mask of the rows that all can score. Series differ in their lags."""
    masks = {name: each.get_observed_mask().copy() for name, each in likelihoods.items()}
    is_scored = [find_scored_rows(each, gamma)[masks[name]] for name, each in likelihoods.items()]
    for mask in masks.values():
        mask[mask.copy()] = np.all(is_scored, axis=0)
    return masks


def _discounts_rows(fit: Fit, likelihood: Likelihood) -> bool:
    """Return whether the fit is a score's posterior, or a refined fit that found outliers."""
    if fit.get_contamination(likelihood) is None:
        return likelihood.is_robust
    return any(fit.record["likelihoods"][likelihood.name]["outlier_counts"])


def _select_gamma(fits: Mapping[str, Fit], likelihoods: Mapping[str, Likelihood]) -> float:
    """Return 0 unless a fit discounts rows, whose log densities would decide the ranking.

    A default gamma can be lower than `_BOUNDED_GAMMA`, to keep the power integral finite.
    """
    gammas = [
        likelihood.score.gamma if likelihood.has_default_settings else _BOUNDED_GAMMA
        for name, likelihood in likelihoods.items()
        if _discounts_rows(fits[name], likelihood)
    ]
    return min(gammas, default=0)


def _report_convergence(name: str, fit: Fit) -> bool:
    """Return whether the fit has converged, and log a warning if it has not."""
    convergence = check_convergence(fit.tree, [str(rv.name) for rv in fit.model.free_RVs])
    if convergence.problems:
        _log.warning(
            "The fit %r has not converged, so its rank is unreliable: %s.",
            name,
            convergence.describe_problems(),
        )
    return not convergence.problems


def compare(
    fits: Mapping[str, tuple[xr.DataTree, BaseModel]],
    *,
    var_name: str | None = None,
    gamma: float | None = None,
    **kwargs: Any,
) -> pd.DataFrame:
    """Rank robust and ordinary models of the same data by `loo`, in ArviZ's table.

    Parameters
    ----------
    fits
        A dictionary from names to pairs ``(idata, model)``.
    var_name
        The observed variable, if there are several.
    gamma
        As for `loo`. The default is 0, the log score, unless a fit sets rows aside or is a score's
        own posterior. It is then 0.5, or that likelihood's default gamma if this is lower, so that
        the outliers cannot decide the ranking.
    **kwargs
        Passed to ``arviz_stats.compare``.

    Returns
    -------
    pandas.DataFrame
        ArviZ's columns, after a first column ``converged``. A fit that has not converged is also
        reported through PyMC's logger. ``attrs["gamma"]`` is the gamma that was used. If it is
        positive, the table has no ``weight`` and no note on differences under 4, since both are
        defined for log densities only.
    """
    import arviz_stats  # Slow to import.

    if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in fits.values()):
        raise TypeError('Pass each result with its model: `{"name": (idata, model), ...}`.')
    named_fits = {name: Fit(*pair) for name, pair in fits.items()}
    likelihoods = {
        name: select_likelihood(fit.find_likelihoods(ordinary=True), var_name)
        for name, fit in named_fits.items()
    }
    _validate_same_data(list(likelihoods.values()))
    has_converged = {name: _report_convergence(name, fit) for name, fit in named_fits.items()}
    if gamma is None:
        gamma = _select_gamma(named_fits, likelihoods)

    row_masks = _find_common_rows(likelihoods, gamma)
    results = {}
    for name, fit in named_fits.items():
        results[name] = compute_loo(fit, likelihoods[name], gamma, row_masks[name])
        if not np.isfinite(results[name].elpd):
            remedy = "Its power integral diverges: pass a smaller `gamma`."
            if not gamma:
                remedy = f"It gives a row no density: pass `gamma={_BOUNDED_GAMMA}`."
            raise ValueError(f"The score of {name!r} is not finite at gamma {gamma:g}. {remedy}")

    kwargs.setdefault("round_to", "none")  # ArviZ would turn a difference of 7 into 10.
    table = arviz_stats.compare(results, **kwargs)
    if gamma:
        table = table.drop(columns="weight")
        table["diag_diff"] = table["diag_diff"].replace("|elpd_diff| < 4", "")
    table.insert(0, "converged", pd.Series(has_converged))
    table.attrs["gamma"] = gamma
    return table
