"""Read the result of a meta-analysis: its outliers, and predictions at given moderators."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

import pymc_scoreprior as sp

from ..direct_sampling import validate_result
from ..inputs import validate_probability
from .studies import encode_moderators, get_studies


def find_excluded_studies(result: xr.DataTree, model: pm.Model) -> np.ndarray:
    """Return whether a robust fit set each study aside. An ordinary fit keeps them all."""
    effects = validate_result(result, model)
    if not isinstance(model["y"].owner.op, sp.Holder.rv_type):
        return np.zeros(len(effects), bool)
    return sp.outliers(result, model, var_name="y")["p_outlier"].to_numpy() > 0.5


def compute_interval(draws: xr.DataArray, prob: float) -> np.ndarray:
    """Return the lower limit, the median and the upper limit of `draws`, along the first axis."""
    validate_probability(prob)
    return draws.quantile([(1 - prob) / 2, 0.5, (1 + prob) / 2], ["chain", "draw"]).to_numpy()


def predict_effects(
    result: xr.DataTree, model: pm.Model, moderators: Any = None, *, prob: float = 0.95
) -> pd.DataFrame:
    """Return the mean effect and a new study's true effect at each row of ``moderators``.

    Parameters
    ----------
    result, model
        A result of ``sample``, and its model.
    moderators
        A table or a dictionary with the columns that the model was given. The default is one row
        at the mean of the moderators, if there are any.
    prob
        The probability of each central interval.

    Returns
    -------
    DataFrame
        ``effect`` is the posterior median of the mean effect, between ``lower`` and ``upper``. A
        new study's true effect is between ``prediction_lower`` and ``prediction_upper``.
    """
    validate_result(result, model)
    studies, posterior = get_studies(model), result["posterior"].to_dataset()
    shift, index = xr.DataArray([0.0], dims="row"), pd.RangeIndex(1)
    if moderators is not None:
        if not studies.levels:
            raise ValueError("The model has no `moderators`. Leave that argument out.")
        encoded = encode_moderators(moderators, studies.levels)
        centred = xr.DataArray(encoded.to_numpy() - studies.centre, dims=("row", "moderator"))
        shift, index = xr.dot(centred, posterior["beta"], dim="moderator"), encoded.index
    lower, median, upper = compute_interval(posterior["mu"] + shift, prob)
    prediction_lower, _, prediction_upper = compute_interval(posterior["theta_new"] + shift, prob)
    columns = {
        "effect": median,
        "lower": lower,
        "upper": upper,
        "prediction_lower": prediction_lower,
        "prediction_upper": prediction_upper,
    }
    return pd.DataFrame(columns, index)
