"""Draws from the prior and the prior predictive distribution, prepared for plotting."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import xarray as xr

from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.results.fit import Fit

_PRIOR_DRAW_COUNT = 4000
# A count that does not fit into an int64 is stored as one of that type's limits.
_INTEGER_LIMIT = 2.0**63


@dataclass(frozen=True)
class PriorPredictive:
    """The prior predictive draws of one observed variable."""

    name: str
    observed: np.ndarray
    """The finite observed values, flattened."""
    data_sets: np.ndarray
    """One flattened data set in each row, for the draws in which no value overflowed."""
    overflow_count: int
    """The number of the other draws."""


def draw_prior(fit: Fit, var_name: str) -> xr.Dataset:
    """Return draws of the free variable `var_name` from its prior."""
    names = [rv.name for rv in fit.model.free_RVs]
    if var_name not in names:
        raise ValueError(f"`var_name` must be one of {names}.")
    result = pm.sample_prior_predictive(
        _PRIOR_DRAW_COUNT,
        model=fit.model,
        var_names=[var_name],
        random_seed=0,
        compile_kwargs={"mode": INTERPRET_WITH_REWRITES},
    )
    return result["prior"].to_dataset()


def read_prior_predictive(idata: xr.DataTree, var_name: str | None) -> PriorPredictive:
    """Return the draws of `var_name`, or of the only observed variable, and count overflows."""
    if not isinstance(idata, xr.DataTree) or "prior_predictive" not in idata.children:
        raise TypeError(
            "`idata` has no group `prior_predictive`. Pass the result of "
            "`pm.sample_prior_predictive` for a model with an observed variable."
        )
    names = [str(name) for name in idata["prior_predictive"].data_vars]
    matches = [name for name in names if var_name in (None, name, name.removesuffix("_observed"))]
    if len(matches) != 1:
        raise ValueError(f"Pass one of {names} as `var_name`.")
    (name,) = matches
    draws = idata["prior_predictive"][name].transpose("chain", "draw", ...).values
    data_sets = draws.reshape(draws.shape[0] * draws.shape[1], -1).astype(float)
    has_overflow = (~np.isfinite(data_sets) | (abs(data_sets) == _INTEGER_LIMIT)).any(axis=1)
    observed = idata["observed_data"].to_dataset()[name].values.astype(float)
    return PriorPredictive(
        name, observed[np.isfinite(observed)], data_sets[~has_overflow], int(has_overflow.sum())
    )
