"""The ordinary log density of each row, which needs no power integral."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_scoreprior.likelihood.pseudo_likelihood import build_log_densities
from pymc_scoreprior.likelihood.resolution import DataResolution


def find_observed_rows(dist: TensorVariable, values: np.ndarray) -> np.ndarray:
    """Return whether each observation of `dist` has any value that is not missing."""
    event_axes = tuple(range(-dist.owner.op.ndim_supp, 0))
    return np.asarray(~np.isnan(values).all(axis=event_axes))


def find_partial_rows(dist: TensorVariable, values: np.ndarray) -> np.ndarray:
    """Return whether each observation of `dist` has both missing and observed values."""
    event_axes = tuple(range(-dist.owner.op.ndim_supp, 0))
    return find_observed_rows(dist, values) & np.isnan(values).any(axis=event_axes)


def _build_marginal_logp(
    dist: TensorVariable, data: TensorVariable, rows: np.ndarray, is_observed: np.ndarray
) -> TensorVariable:
    """Return the MvNormal log density of the observed elements of each of `rows`.

    Each missing element becomes an independent standard Normal at 0, whose density is removed.
    """
    mean, covariance = dist.owner.op.dist_params(dist.owner)
    mean, covariance = pt.atleast_2d(mean), pt.atleast_3d(covariance)
    if not mean.type.broadcastable[0]:
        mean = mean[rows]
    if not covariance.type.broadcastable[0]:
        covariance = covariance[rows]
    is_observed_pair = is_observed[:, :, None] & is_observed[:, None, :]
    marginal_covariance = pt.switch(is_observed_pair, covariance, np.eye(is_observed.shape[1]))
    values = data[..., rows, :]
    residuals = pt.switch(is_observed & ~pt.isnan(values), values, mean) - mean
    logp = pm.logp(pm.MvNormal.dist(0, cov=marginal_covariance), residuals)
    return logp + (~is_observed).sum(axis=1) * np.log(2 * np.pi) / 2


def build_row_logp(
    dist: TensorVariable,
    data: TensorVariable,
    data_resolution: DataResolution | None,
    values: np.ndarray,
) -> TensorVariable:
    """Return the log density of each row of `data`, whose missing elements are those of `values`.

    A missing or impossible row has `-inf`, and a partly missing row its marginal density.
    """
    log_q, _ = build_log_densities(dist, data, 0, data_resolution)
    rows = np.flatnonzero(find_partial_rows(dist, values))
    if not rows.size:
        return log_q
    marginal_logp = _build_marginal_logp(dist, data, rows, ~np.isnan(values[rows]))
    return log_q[..., rows].set(marginal_logp)


def mask_rows(dist: TensorVariable, data: TensorVariable, is_used: Any) -> TensorVariable:
    """Return `data` with NaN in each row that is false in the vector `is_used`.

    Multiplying such a row's log density by 0 is not enough, as its gradient can be infinite.
    """
    event_ndim = dist.owner.op.ndim_supp
    mask = pt.reshape(is_used, tuple(data.shape)[: data.ndim - event_ndim])
    return pt.switch(pt.shape_padright(mask, event_ndim), data, np.nan)
