"""Read a mixture's result together with its model."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

import pymc_scoreprior as sp

from ..direct_sampling import validate_result
from ..inputs import read_row_labels
from .components import Mixtures, read_rows


class MixtureFit(NamedTuple):
    posterior: xr.Dataset
    rows: np.ndarray
    is_outlier: np.ndarray

    @property
    def inliers(self) -> np.ndarray:
        return self.rows[~self.is_outlier]


def read_fit(result: xr.DataTree, model: pm.Model) -> MixtureFit:
    """Return the draws, the data with one row for each observation, and the rows set aside."""
    observed = validate_result(result, model)
    rows = observed.reshape(len(observed), -1)
    is_outlier = np.zeros(len(rows), bool)
    if "contamination" in result.children and "mode" not in result["sample_stats"]:
        log_contamination = result["contamination"]["y"].to_numpy()[0]
        if np.isinf(log_contamination).all():
            return MixtureFit(result["posterior"].to_dataset(), rows, log_contamination > 0)
    if isinstance(model["y"].owner.op, sp.Holder.rv_type):
        is_outlier = sp.outliers(result, model, var_name="y")["p_outlier"].to_numpy() > 0.5
    return MixtureFit(result["posterior"].to_dataset(), rows, is_outlier)


def compute_membership(result: xr.DataTree, model: pm.Model, values: Any = None) -> pd.DataFrame:
    """Return each row's posterior probability of belonging to each component.

    Parameters
    ----------
    result, model
        A result of ``sample``, and its model.
    values
        New rows to classify. The default is the data that were fitted.

    Returns
    -------
    DataFrame
        One column for each component, and rows that sum to 1. An outlier of a robust fit belongs
        to no component, so its row is 0 throughout.
    """
    fit = read_fit(result, model)
    if values is None:
        rows, index = fit.rows, pd.Index(model.coords["observation"], name="observation")
    else:
        rows = read_rows(values, "values", fit.posterior)
        index = read_row_labels({"values": values})
    mixtures = Mixtures.from_posterior(fit.posterior)
    total = sum(chunk.sum(axis=0) for chunk in mixtures.iterate_memberships(rows))
    membership = np.transpose(total) / len(mixtures.weight)
    if values is None:
        membership[fit.is_outlier] = 0
    return pd.DataFrame(membership, index).rename_axis(columns="component")
