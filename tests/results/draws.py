"""Results with exact, independent draws, which need no sampler and no compilation."""

import json

import numpy as np
import xarray as xr
from arviz_base import from_dict
from scipy import special


def draw_from_grid(logp, draw_count, **grids):
    """Return two chains of the points of `grids`, drawn in proportion to `exp(logp)`."""
    probability = special.softmax(logp).ravel()
    indices = np.random.default_rng(0).choice(logp.size, (2, draw_count // 2), p=probability)
    return from_dict({"posterior": {name: grid.ravel()[indices] for name, grid in grids.items()}})


def mark_as_refined(idata, log_contamination, *, modes=None, learning_rate=1.0, name="y"):
    """Add what `sample` stores for a refined fit. `log_contamination` has a row for each mode."""
    log_contamination = np.atleast_2d(log_contamination)
    labels = np.zeros(1, int) if modes is None else modes.ravel()
    entry = {
        "method": "refined",
        "score": "GammaScore",
        "gamma": 0.5,
        "kappa": 1.0,
        "weight": learning_rate,
        "calibrated": False,
        "candidate": "score",
        "converged": True,
        "family_fits": True,
        "outlier_counts": (log_contamination == np.inf).sum(axis=1).tolist(),
    }
    fractions = (np.bincount(labels) / len(labels)).tolist()
    record = {"version": 2, "likelihoods": {name: entry}, "modes": fractions}
    idata["posterior"].attrs["scoreprior"] = json.dumps(record)
    idata["contamination"] = xr.Dataset({name: (("mode", f"{name}_row"), log_contamination)})
    if modes is not None:
        idata["sample_stats"] = from_dict({"sample_stats": {"mode": modes}})["sample_stats"]
    return idata


def draw_normal_mean(y, draw_count, learning_rate=1.0):
    """Return draws of the mean of Normal data with sd 1, under a flat prior."""
    noise = np.random.default_rng(0).normal(size=(2, draw_count // 2))
    return np.mean(y) + noise / np.sqrt(learning_rate * len(y))
