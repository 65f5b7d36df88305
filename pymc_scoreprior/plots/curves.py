"""Plots of the results of `select_gamma` and `influence`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from pymc_scoreprior.estimation.gamma_selection import GammaPath
from pymc_scoreprior.plots.axes import add_legend, resolve_axes, validate_element_count
from pymc_scoreprior.results.elements import split_elements

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _split_curves(
    data: xr.Dataset, var_names: str | Sequence[str] | None, dim: str
) -> dict[str, np.ndarray]:
    curves = split_elements(data, var_names, [dim])
    validate_element_count(curves)
    return curves


def plot_gamma_path(
    path: GammaPath, var_names: str | Sequence[str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot the estimates of `select_gamma` over gamma, with two standard errors either side.

    Parameters
    ----------
    path
        The result of `select_gamma`.
    var_names
        The variables to show. The default is those with at most 12 elements.
    ax
        The Axes to draw on. The default is a new figure.
    """
    estimates = _split_curves(path.params, var_names, "gamma")
    errors = _split_curves(path.se, var_names, "gamma")
    gamma = path.params["gamma"].values
    ax = resolve_axes(ax)
    for label, estimate in estimates.items():
        (line,) = ax.plot(gamma, estimate, "o-", label=label)
        margin = 2 * errors[label]
        ax.fill_between(
            gamma, estimate - margin, estimate + margin, color=line.get_color(), alpha=0.2
        )
    ax.axvline(path.gamma, color="grey", linestyle="--", label=f"chosen: {path.gamma:g}")
    ax.set(xlabel="gamma", ylabel="estimate")
    add_legend(ax)
    return ax


def plot_influence(
    result: xr.Dataset, var_names: str | Sequence[str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot the influence of a new observation on each parameter, against its value.

    Parameters
    ----------
    result
        The result of `influence`.
    var_names
        The variables to show. The default is those with at most 12 elements.
    ax
        The Axes to draw on. The default is a new figure.
    """
    curves = _split_curves(result, var_names, "value")
    ax = resolve_axes(ax)
    ax.axhline(0, color="grey", linewidth=0.8)
    for label, curve in curves.items():
        ax.plot(result["value"].values, curve, label=label)
    ax.set(xlabel="value of a new observation", ylabel="influence")
    add_legend(ax)
    return ax
