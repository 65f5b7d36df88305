"""A density for outliers that depends on the data's median and spread alone."""

import numpy as np
from pymc.distributions.censored import CensoredRV
from pytensor.graph.traversal import explicit_graph_inputs

from pymc_scoreprior.graph.distributions import is_atom, is_discrete
from pymc_scoreprior.graph.tensors import INTERPRET
from pymc_scoreprior.likelihood.discovery import Likelihood

# The scale of the vague density, in median absolute deviations of the data.
_SCALE_MULTIPLE = 10.0


def compute_lomax_logp(x: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    """Return the log density of `SymmetricLomax(scale=scale)`."""
    return -np.log(2 * scale) - 2 * np.log1p(abs(x) / scale)


def standardise_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's deviations from its median, and the median of those that are not 0."""
    finite_rows = np.where(np.isfinite(rows), rows, np.nan)
    centre = np.nanmedian(finite_rows, axis=0)
    spreads = [
        np.median(column[column > 0]) if (column > 0).any() else 1.0
        for column in abs(finite_rows - centre).T
    ]
    return np.nan_to_num(rows - centre), np.array(spreads)


def get_rows(likelihood: Likelihood) -> np.ndarray:
    """Return the data as a matrix with one observation in each row."""
    return likelihood.get_values().reshape(likelihood.get_observed_mask().size, -1)


def find_censored_rows(likelihood: Likelihood) -> np.ndarray:
    """Return whether each row is at a fixed limit of a `Censored` distribution."""
    dist = likelihood.dist
    if isinstance(dist.owner.op, CensoredRV):
        is_censored = is_atom(dist, likelihood.data)
        if not list(explicit_graph_inputs([is_censored])):
            return is_censored.eval(mode=INTERPRET).ravel()
    return np.zeros(likelihood.get_observed_mask().size, bool)


def compute_vague_logp(likelihood: Likelihood) -> np.ndarray:
    """Return the vague log density of each row. Binary data have probability 0.5.

    A censored row has the probability of a tail, spread over the same width as in its likelihood.
    """
    rows = get_rows(likelihood)
    if is_discrete(likelihood.dist) and np.isin(rows[~np.isnan(rows)], (0, 1)).all():
        return np.full(len(rows), np.log(0.5))
    deviations, spreads = standardise_rows(rows)
    scales = _SCALE_MULTIPLE * spreads
    logp = compute_lomax_logp(deviations, scales).sum(axis=1, where=~np.isnan(rows))
    if (is_censored := find_censored_rows(likelihood)).any():
        log_tail = np.log(0.5) - np.log1p(abs(deviations[is_censored, 0]) / scales[0])
        resolution = likelihood.data_resolution
        log_width = 0 if resolution is None else resolution.log_shorth_length.eval(mode=INTERPRET)
        logp[is_censored] = log_tail - log_width
    return np.maximum(logp, np.log(np.finfo(float).tiny))
