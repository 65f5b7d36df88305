"""Medians and intervals of the same parameters under several fits."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_scoreprior.results.elements import SAMPLE_DIMS, select_variables, split_elements

QUANTILES = {"lower": 0.025, "median": 0.5, "upper": 0.975}


def _get_posterior(fit: Any) -> xr.Dataset:
    idata = fit[0] if isinstance(fit, tuple) else fit
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
        raise TypeError("Each fit must be a result of `sample`, or a pair `(idata, model)`.")
    return idata["posterior"].to_dataset()


def compute_estimates(
    fits: Mapping[str, Any], var_names: str | Sequence[str] | None = None
) -> pd.DataFrame:
    """Return the median and the central 95% interval, indexed by `parameter` and `fit`.

    `fits` maps names to results or to pairs `(idata, model)`. By default the parameters are the
    small variables that all the fits have.
    """
    if not isinstance(fits, Mapping) or not fits:
        raise TypeError('`fits` must be a dictionary such as `{"robust": idata, "ordinary": ...}`.')
    posteriors = {name: _get_posterior(fit) for name, fit in fits.items()}
    first = next(iter(posteriors.values()))
    common = [name for name in first if all(name in each for each in posteriors.values())]
    if not common:
        raise ValueError(f"The fits {list(fits)} have no variable in common.")
    names = select_variables(first[common], var_names, SAMPLE_DIMS)

    rows = {}
    for fit_name, posterior in posteriors.items():
        # The same order of dimensions gives an element the same label in every fit.
        aligned = xr.Dataset(
            {
                name: posterior[name].transpose(*first[name].dims, ..., missing_dims="ignore")
                for name in names
            }
        )
        for label, draws in split_elements(aligned, names, SAMPLE_DIMS).items():
            rows[label, fit_name] = np.quantile(draws.astype(float), list(QUANTILES.values()))
    index = pd.MultiIndex.from_tuples(rows, names=["parameter", "fit"])
    return pd.DataFrame(list(rows.values()), index, list(QUANTILES))
