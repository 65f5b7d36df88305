"""A robust line for each group on its own, from which `varying_slopes` starts."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from .scales import estimate_spread

# The fit of a group's line compares all pairs of at most this many of its rows.
_MAX_FITTED_ROW_COUNT = 100


class GroupEstimates(NamedTuple):
    """One coefficient's estimate in each group, from that group alone."""

    values: np.ndarray
    typical_standard_error: float

    @property
    def spread(self) -> float:
        return float(estimate_spread(self.values)) if np.ptp(self.values) > 0 else 0.0


class GroupLines(NamedTuple):
    levels: GroupEstimates
    slopes: GroupEstimates
    sigma: float


def fit_group_lines(x: np.ndarray, y: np.ndarray, group_indices: np.ndarray) -> GroupLines:
    """Fit each group's line by repeated medians (Siegel, 1982), which resist outliers."""
    groups = pd.DataFrame({"x": x, "y": y}).groupby(group_indices)
    slopes = np.array(
        [_fit_slope(rows["x"].to_numpy(), rows["y"].to_numpy()) for _, rows in groups]
    )
    slopes[np.isnan(slopes)] = 0.0 if np.isnan(slopes).all() else np.nanmedian(slopes)
    levels = pd.Series(y - slopes[group_indices] * x).groupby(group_indices).median().to_numpy()
    residuals = y - levels[group_indices] - slopes[group_indices] * x

    # A line passes through about two of its rows, whose residuals say nothing about sigma.
    fitted_count = 2 * len(levels)
    informative = np.sort(abs(residuals))[fitted_count:]
    sigma = np.median(informative) / scipy.special.ndtri(0.75) if informative.size else 0.0
    sigma = float(sigma or y.std() or 1.0)
    size, x_variance = np.median(groups.size()), np.median(groups["x"].var(ddof=0)) or x.var()
    slope_error = sigma / np.sqrt(size * x_variance)
    level_error = np.hypot(sigma / np.sqrt(size), slope_error * np.median(abs(groups["x"].mean())))
    return GroupLines(
        GroupEstimates(levels, level_error), GroupEstimates(slopes, slope_error), sigma
    )


def _fit_slope(x: np.ndarray, y: np.ndarray) -> float:
    """Return the repeated median slope, or NaN if `x` is constant."""
    ranks = np.linspace(0, len(x) - 1, min(len(x), _MAX_FITTED_ROW_COUNT)).astype(int)
    rows = x.argsort()[ranks]
    return scipy.stats.siegelslopes(y[rows], x[rows]).slope if np.ptp(x) > 0 else np.nan
