"""Plots of the table that `outliers` returns."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import scipy

from pymc_scoreprior.plots.axes import PLAIN_TEXT, add_legend, create_figure, resolve_axes
from pymc_scoreprior.results.elements import format_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

RESIDUAL_FIGURE_SIZE = (9, 3.8)
# More labels than this would overlap.
_MAX_LABEL_COUNT = 12
# The residual axis is linear up to this size, so that a gross outlier does not hide the inliers.
_LINEAR_RESIDUAL_LIMIT = 5


def _validate_table(table: pd.DataFrame, columns: Sequence[str]) -> None:
    if not isinstance(table, pd.DataFrame) or not set(columns) <= set(table.columns):
        raise TypeError(f"`table` must be a result of `outliers`, with the columns {columns}.")


def _set_row_axis(ax: Axes, index: pd.Index) -> np.ndarray:
    """Label the x axis with `index`, and return the coordinate of each row.

    Numbers and dates are their own coordinates. Other labels are spaced evenly.
    """
    ax.set_xlabel(str(index.name or "observation"), **PLAIN_TEXT)
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if isinstance(index, pd.DatetimeIndex):
        ax.tick_params(axis="x", labelrotation=30, labelrotation_mode="xtick")
        return index.tz_localize(None).to_numpy()
    if pd.api.types.is_any_real_numeric_dtype(index):
        ax.locator_params(axis="x", integer=pd.api.types.is_integer_dtype(index))
        return index.to_numpy(float)
    positions = np.arange(len(index))
    ticks = positions[:: len(index) // (_MAX_LABEL_COUNT + 1) + 1]
    labels = format_labels(index[ticks])
    ax.set_xticks(ticks, labels, rotation=45, rotation_mode="xtick", **PLAIN_TEXT)
    return positions


def _draw_rows(ax: Axes, table: pd.DataFrame, x: np.ndarray, y: np.ndarray) -> None:
    """Draw a point for each row, and label the flagged ones if they are few."""
    is_flagged = table["outlier"].to_numpy(bool)
    ax.plot(x[~is_flagged], y[~is_flagged], ".", color="C0", label="not flagged")
    ax.plot(x[is_flagged], y[is_flagged], "x", color="C3", label="flagged")
    add_legend(ax, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    if is_flagged.sum() > _MAX_LABEL_COUNT:
        return
    labels = format_labels(table.index[is_flagged])
    middle = (np.nanmin(y) + np.nanmax(y)) / 2
    style: dict[str, Any] = {"rotation": 90, "ha": "center", "size": "small", **PLAIN_TEXT}
    for label, row_x, row_y in zip(labels, x[is_flagged], y[is_flagged], strict=True):
        # Each label extends towards the middle of the plot.
        offset, alignment = (-6, "top") if row_y > middle else (6, "bottom")
        ax.annotate(
            label, (row_x, row_y), (0, offset), textcoords="offset points", va=alignment, **style
        )


def plot_weights(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot each row's weight against its label, and name up to 12 flagged rows.

    Parameters
    ----------
    table
        The result of `outliers`.
    ax
        The Axes to draw on. The default is a new figure.
    """
    _validate_table(table, ["weight", "outlier"])
    ax = resolve_axes(ax)
    _draw_rows(ax, table, _set_row_axis(ax, table.index), table["weight"].to_numpy())
    ax.set(ylabel="weight", ylim=(-0.05, 1.05))
    return ax


def _draw_quantiles(ax: Axes, residuals: np.ndarray) -> None:
    quantiles = scipy.special.ndtri((np.arange(len(residuals)) + 0.5) / len(residuals))
    ax.plot(quantiles, np.sort(residuals), ".", color="C0")
    ax.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    ax.set(xlabel="standard Normal quantile", ylabel="residual")
    ax.set_title("Without the flagged values", size="medium")


def _set_symlog_axis(ax: Axes, largest: float) -> None:
    """Make the y axis logarithmic beyond the inliers, with at most four decades marked."""
    from matplotlib.ticker import FixedLocator  # Slow to import.

    decade_count = int(np.ceil(np.log10(largest)))
    sizes = np.r_[3, 10.0 ** np.arange(decade_count, 0, -(1 + decade_count // 4))]
    ax.set_yscale("symlog", linthresh=_LINEAR_RESIDUAL_LIMIT, linscale=max(decade_count / 3, 1))
    ax.yaxis.set_major_locator(FixedLocator(sorted([*-sizes, 0, *sizes])))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.minorticks_off()


def _draw_residuals(ax: Axes, table: pd.DataFrame) -> None:
    residuals = table["residual"].to_numpy(float)
    # A value outside the support has an infinite residual, which is drawn beyond all others.
    limit = 2 * abs(residuals[np.isfinite(residuals)]).max(initial=_LINEAR_RESIDUAL_LIMIT)
    residuals = np.clip(residuals, -limit, limit)
    expected = table["expected"]
    if pd.api.types.is_numeric_dtype(expected) and expected.nunique() > 1:
        x = expected.to_numpy()
        ax.set_xlabel("expected value")
    else:
        x = _set_row_axis(ax, table.index)
    if (abs(residuals) > 2 * _LINEAR_RESIDUAL_LIMIT).any():
        _set_symlog_axis(ax, np.nanmax(abs(residuals)))
    _draw_rows(ax, table, x, residuals)
    ax.axhspan(-3, 3, color="grey", alpha=0.12, linewidth=0)
    ax.axhline(0, color="grey", linewidth=0.8)
    ax.set_ylabel("residual (shaded: -3 to 3)")


def plot_residuals(table: pd.DataFrame, *, figure: Figure | None = None) -> np.ndarray:
    """Plot a Normal QQ plot of the unflagged rows, and all residuals against expected values.

    If the family fits, the first follows the diagonal and the second shows no pattern. The first
    uses ``randomised_residual``, which is Normal for counts too. Where the expected values are all
    equal or are vectors, the second plot is against the rows' labels.

    Parameters
    ----------
    table
        The result of `outliers`.
    figure
        The empty figure to draw on. The default is a new one.

    Returns
    -------
    numpy.ndarray
        The Axes of the two plots.
    """
    _validate_table(table, ["residual", "randomised_residual", "expected", "outlier"])
    figure = figure or create_figure(RESIDUAL_FIGURE_SIZE)
    axes = np.asarray(figure.subplots(1, 2, width_ratios=[2, 3]))
    unflagged = table["randomised_residual"][~table["outlier"]]
    _draw_quantiles(axes[0], unflagged.dropna().to_numpy())
    _draw_residuals(axes[1], table)
    return axes
