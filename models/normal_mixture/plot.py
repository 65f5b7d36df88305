"""Draw a fitted mixture's density over its data."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from matplotlib.axes import Axes

from ..inputs import validate_probability
from .components import density
from .results import read_fit

_GRID_SIZE, _MAX_DRAW_COUNT, _MAX_BIN_COUNT = 400, 1000, 60
# The margin on each side of the inliers, as a fraction of their range.
_MARGIN = 0.08


def plot_density(
    result: xr.DataTree,
    model: pm.Model,
    *,
    feature: Any = None,
    prob: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Plot the posterior mean density, its band and each component, over a histogram of the data.

    Parameters
    ----------
    result, model
        A result of ``sample``, and its model. The outliers of a robust fit are counted in the
        legend, and are not in the histogram.
    feature
        The column of a multivariate mixture whose marginal density is drawn. The default is the
        first.
    prob
        The probability of the pointwise band.
    ax
        The axes to draw on. The default is those of a new figure.
    """
    validate_probability(prob)
    fit = read_fit(result, model)
    posterior, values = fit.posterior[["weight", "mu", "sigma"]], fit.inliers[:, 0]
    features = list(model.coords.get("feature") or ())
    if feature is not None and feature not in features:
        raise ValueError(f"`feature` must be one of {features} or None, not {feature!r}.")
    if features:
        index = 0 if feature is None else features.index(feature)
        posterior, values = posterior.isel(feature=index, drop=True), fit.inliers[:, index]
        feature = features[index]
    draw_count = posterior.sizes["chain"] * posterior.sizes["draw"]
    posterior = posterior.thin(draw=max(draw_count // _MAX_DRAW_COUNT, 1))

    margin = _MARGIN * np.ptp(values)
    # The quantiles resolve clusters that are narrow beside the distances between them.
    grid = np.union1d(
        np.linspace(values.min() - margin, values.max() + margin, _GRID_SIZE),
        np.quantile(values, np.linspace(0, 1, _GRID_SIZE)),
    )
    parts = [
        density(posterior.isel(component=[index]), grid)
        for index in range(posterior.sizes["component"])
    ]
    total = xr.concat(parts, "component").sum("component")
    lower, upper = total.quantile([(1 - prob) / 2, (1 + prob) / 2], ["chain", "draw"])

    ax = ax or plt.subplots(figsize=(7, 4), layout="constrained")[1]
    outlier_count = fit.is_outlier.sum()
    label = f"inliers ({outlier_count} set aside)" if outlier_count else "data"
    ax.hist(values, _choose_bin_edges(values).tolist(), density=True, color="0.85", label=label)
    ax.fill_between(grid, lower, upper, color="C0", alpha=0.25, lw=0, label=f"{100 * prob:g}% band")
    for index, part in enumerate(parts):
        label = "components" if index == 0 else ""
        ax.plot(grid, part.mean(["chain", "draw"]), "--", color="0.3", linewidth=0.8, label=label)
    ax.plot(grid, total.mean(["chain", "draw"]), color="C0", label="posterior mean")
    ax.set_xlabel("value" if feature is None else str(feature), parse_math=False)
    ax.set_ylabel("density")
    ax.legend(frameon=False, fontsize="small")
    return ax


def _choose_bin_edges(values: np.ndarray) -> np.ndarray:
    """Return edges that give every bin equally many of the possible rounded values."""
    resolution = np.diff(np.sort(pd.unique(values))).min()
    bin_count = min(3 * np.sqrt(len(values)), _MAX_BIN_COUNT)
    width = resolution * np.ceil(np.ptp(values) / bin_count / resolution)
    return np.arange(values.min() - resolution / 2, values.max() + width, width)
