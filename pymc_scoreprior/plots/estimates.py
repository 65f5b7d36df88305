"""The plot of robust estimates beside ordinary ones."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymc_scoreprior.plots.axes import PLAIN_TEXT, create_figure, validate_element_count
from pymc_scoreprior.results.estimates import compute_estimates

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_COLUMN_COUNT = 3


def draw_estimates(estimates: pd.DataFrame, figure: Figure) -> np.ndarray:
    """Draw a panel on `figure` for each parameter of a table from `compute_estimates`."""
    parameters, fit_names = estimates.index.unique("parameter"), estimates.index.unique("fit")
    column_count = min(len(parameters), _MAX_COLUMN_COUNT)
    grid = figure.add_gridspec(math.ceil(len(parameters) / column_count), column_count)
    axes = []
    for index, parameter in enumerate(parameters):
        ax = figure.add_subplot(grid[index])
        for fit_name, row in estimates.xs(parameter).iterrows():
            position = fit_names.get_loc(fit_name)
            ax.hlines(position, row["lower"], row["upper"], color=f"C{position}", linewidth=2)
            ax.plot(row["median"], position, "o", color=f"C{position}")
        ax.set_title(parameter, size="medium", **PLAIN_TEXT)
        ax.set_yticks(range(len(fit_names)), fit_names.astype(str), **PLAIN_TEXT)
        ax.set_ylim(len(fit_names) - 0.4, -0.6)
        ax.tick_params(left=False, labelleft=index % column_count == 0)
        ax.locator_params(axis="x", nbins=5)
        axes.append(ax)
    figure.supxlabel("median and 95% interval", size="medium")
    return np.array(axes)


def compute_figure_size(estimates: pd.DataFrame) -> tuple[float, float]:
    """Return the width and the height in inches that `draw_estimates` needs."""
    row_count = math.ceil(len(estimates.index.unique("parameter")) / _MAX_COLUMN_COUNT)
    panel_height = 0.7 + 0.3 * len(estimates.index.unique("fit"))
    return 9, 0.4 + row_count * panel_height


def plot_estimates(
    fits: Mapping[str, Any],
    var_names: str | Sequence[str] | None = None,
    *,
    figure: Figure | None = None,
) -> np.ndarray:
    """Plot each parameter's median and 95% interval under several fits, in a panel of its own.

    Parameters
    ----------
    fits
        A dictionary from names to results, such as ``{"robust": idata, "ordinary": other}``. The
        pairs ``(idata, model)`` that `compare` takes are accepted too.
    var_names
        The variables to show. The default is those that all fits have, with at most 12 elements.
    figure
        The empty figure to draw on. The default is a new one.

    Returns
    -------
    numpy.ndarray
        The Axes of each parameter.
    """
    estimates = compute_estimates(fits, var_names)
    validate_element_count(estimates.index.unique("parameter"))
    return draw_estimates(estimates, figure or create_figure(compute_figure_size(estimates)))
