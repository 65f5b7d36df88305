"""Compute everything that the HTML report shows."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from pymc_scoreprior.likelihood.discovery import get_user_name
from pymc_scoreprior.report.ordinary import sample_ordinary_model
from pymc_scoreprior.results.convergence import Convergence, check_convergence
from pymc_scoreprior.results.elements import SAMPLE_DIMS, select_variables
from pymc_scoreprior.results.estimates import compute_estimates
from pymc_scoreprior.results.fit import Fit
from pymc_scoreprior.results.outliers import outliers
from pymc_scoreprior.results.prior_sensitivity import compute_prior_sensitivity

# A larger variable is shown only if `var_names` names it.
_MAX_DEFAULT_SIZE = 30


@dataclass(frozen=True)
class OrdinaryComparison:
    """The robust fit beside the ordinary one."""

    estimates: pd.DataFrame
    """The result of `compute_estimates`, with the fits "robust" and "ordinary"."""
    convergence: Convergence
    """That of the ordinary fit."""


@dataclass(frozen=True)
class Content:
    """The results that the page shows."""

    is_robust: bool
    convergence: Convergence
    estimates: pd.DataFrame
    """The columns of `compute_estimates`, indexed by parameter."""
    omitted_names: list[str]
    """The variables of the posterior that `estimates` leaves out."""
    method_notes: list[str]
    prior_notes: list[str]
    sensitivity: pd.DataFrame
    """The result of `compute_prior_sensitivity`."""
    row_tables: dict[str, pd.DataFrame]
    """The result of `outliers` for each likelihood."""
    group_tables: dict[str, pd.DataFrame]
    """The result of `outliers` for each group effect."""
    has_impossible_rows: bool
    """Whether any row is outside the support, so that the ordinary posterior does not exist."""
    comparison: OrdinaryComparison | None


def _select_parameters(fit: Fit, selection: dict[str, Any]) -> xr.Dataset:
    """Return the draws that `var_names`, `filter_vars` and `coords` select, as ArviZ reads them."""
    import arviz_base  # Slow to import.

    var_names = selection.get("var_names")
    extracted = arviz_base.extract(
        fit.tree,
        var_names=var_names,
        filter_vars=selection.get("filter_vars"),
        combined=False,
        keep_dataset=True,
    )
    posterior = cast(xr.Dataset, extracted).sel(selection.get("coords") or {})
    if var_names is not None:
        return posterior
    # Where PyMC imputes missing values, the posterior holds the data under their own name.
    data_names = [get_user_name(fit.model, str(rv.name)) for rv in fit.model.observed_RVs]
    posterior = posterior.drop_vars(data_names, errors="ignore")
    return posterior[select_variables(posterior, None, SAMPLE_DIMS, _MAX_DEFAULT_SIZE)]


def _compare_with_ordinary(
    fit: Fit, parameters: xr.Dataset, ordinary: xr.DataTree
) -> OrdinaryComparison:
    names = [str(name) for name in parameters if name in ordinary["posterior"]]
    fits = {"robust": xr.DataTree.from_dict({"posterior": parameters}), "ordinary": ordinary}
    estimates = compute_estimates(fits, names)
    # `coords` can select fewer elements than the ordinary fit has.
    is_shared = estimates.index.get_level_values("parameter").duplicated(keep=False)
    free_names = [str(rv.name) for rv in fit.model.free_RVs if rv.name in ordinary["posterior"]]
    return OrdinaryComparison(
        estimates[is_shared], check_convergence(ordinary, free_names or names)
    )


def collect_content(
    fit: Fit,
    *,
    selection: dict[str, Any],
    convergence: Convergence,
    method_notes: list[str],
    prior_notes: list[str],
    ordinary: xr.DataTree | None,
    random_seed: int,
) -> Content:
    """Return the content of the report. The ordinary model is sampled if it is needed."""
    if ordinary is not None and not isinstance(ordinary, xr.DataTree):
        raise TypeError("`ordinary` must be the `DataTree` of an ordinary fit, without its model.")

    def find_outliers(name: str) -> pd.DataFrame:
        return outliers(fit.tree, fit.model, var_name=name, random_seed=random_seed)

    likelihoods = fit.find_likelihoods() or fit.find_likelihoods(ordinary=True)
    row_tables = {
        get_user_name(fit.model, each.name): find_outliers(each.name) for each in likelihoods
    }
    group_tables = {name: find_outliers(name) for name in fit.group_names}
    is_robust = any(each.is_robust for each in likelihoods)
    has_flags = any(table["outlier"].any() for table in (row_tables | group_tables).values())
    has_impossible_rows = any(np.isinf(table["residual"]).any() for table in row_tables.values())

    parameters = _select_parameters(fit, selection)
    names = [str(name) for name in parameters]
    estimates = compute_estimates({"fit": xr.DataTree.from_dict({"posterior": parameters})}, names)
    if ordinary is None and is_robust and has_flags and not has_impossible_rows:
        ordinary = sample_ordinary_model(fit, random_seed)
    return Content(
        is_robust=is_robust,
        convergence=convergence,
        estimates=estimates.droplevel("fit"),
        omitted_names=[str(name) for name in fit.posterior if name not in names],
        method_notes=method_notes,
        prior_notes=prior_notes,
        sensitivity=compute_prior_sensitivity(fit.tree, fit.model, random_seed=random_seed),
        row_tables=row_tables,
        group_tables=group_tables,
        has_impossible_rows=has_impossible_rows,
        comparison=None if ordinary is None else _compare_with_ordinary(fit, parameters, ordinary),
    )
