"""The forest plot of a meta-analysis."""

from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import scipy
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from .results import compute_interval, find_excluded_studies
from .studies import get_studies

# With more studies than this, they are sorted by effect and drawn without labels.
_MAX_LABELLED_COUNT = 80
# In inches.
_ROW_HEIGHT, _UNLABELLED_HEIGHT, _FRAME_HEIGHT, _WIDTH = 0.26, 6.0, 1.6, 8.5
_MAX_LABEL_LENGTH = 40


def plot_forest(
    result: xr.DataTree,
    model: pm.Model,
    *,
    prob: float = 0.95,
    exponentiate: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Plot each study's estimate and its ``theta``, the pooled diamond and the prediction interval.

    Parameters
    ----------
    result, model
        A result of ``sample``, and its model. The studies that a robust fit set aside are red.
        More than 80 studies are sorted by their effects, and have no labels.
    prob
        The probability of each central interval.
    exponentiate
        Show log ratios as ratios, on a logarithmic axis.
    ax
        The axes to draw on. The default is those of a new figure whose height suits the studies.
    """
    is_excluded = find_excluded_studies(result, model)
    studies, posterior = get_studies(model), result["posterior"].to_dataset()
    transform: Callable[[Any], np.ndarray] = np.exp if exponentiate else np.asarray
    theta, pooled, prediction = (
        transform(compute_interval(posterior[name], prob)) for name in ("theta", "mu", "theta_new")
    )
    half_width = scipy.special.ndtri((1 + prob) / 2) * studies.standard_errors
    observed = transform(studies.effects + np.outer([-1, 0, 1], half_width))

    count = len(studies.effects)
    is_labelled = count <= _MAX_LABELLED_COUNT
    positions = np.arange(count) if is_labelled else studies.effects.argsort().argsort()
    # The height of a summary row, in studies.
    unit = 1.0 if is_labelled else count * _ROW_HEIGHT / _UNLABELLED_HEIGHT
    pooled_position, prediction_position = count + unit * np.array([0.5, 1.5])
    if ax is None:
        height = _FRAME_HEIGHT + _ROW_HEIGHT * count / unit
        ax = plt.subplots(figsize=(_WIDTH, height), layout="constrained")[1]

    ax.axvline(float(transform(0.0)), color="0.7", linewidth=0.8, zorder=0)
    line_width = 1.2 / max(unit, 1) ** 0.5
    for is_shown, colour, label in [
        (~is_excluded, "0.15", "study estimate"),
        (is_excluded, "C3", "set aside as an outlier"),
    ]:
        if is_shown.any():
            rows, limits = positions[is_shown] - 0.14, observed[:, is_shown]
            _draw_intervals(ax, rows, limits, line_width, color=colour, marker="s", label=label)
    _draw_intervals(
        ax, positions + 0.2, theta, line_width, color="C0", marker="o", label="shrunken effect"
    )
    diamond_heights = pooled_position + unit * np.array([0, -0.35, 0, 0.35])
    ax.fill(pooled[[0, 1, 2, 1]], diamond_heights, color="0.15")
    ax.hlines(prediction_position, prediction[0], prediction[2], color="C1", linewidth=4)

    pooled_label = "Pooled, at mean moderators" if studies.levels else "Pooled"
    ticks, labels = [pooled_position, prediction_position], [pooled_label, "New study"]
    estimates = [pooled, prediction]
    if is_labelled:
        ticks = [*positions, *ticks]
        labels = [*map(_shorten_label, studies.labels), *labels]
        estimates = [*observed.T, *estimates]
    ax.set_yticks(ticks, labels, parse_math=False)
    ax.set_ylim(prediction_position + 0.8 * unit, -0.8 * unit)
    # The width of the pooled interval gets two significant digits.
    decimals = max(1 - int(np.floor(np.log10(pooled[2] - pooled[0]))), 0)
    texts = [
        f"{middle:.{decimals}f} [{lower:.{decimals}f}, {upper:.{decimals}f}]"
        for lower, middle, upper in estimates
    ]
    right_axis = ax.secondary_yaxis("right")
    right_axis.set_yticks(ticks, texts, fontsize="small")
    for axes in (ax, right_axis):
        axes.tick_params(axis="y", length=0)
    ax.set_xlabel(f"{'ratio' if exponentiate else 'effect'}, with {100 * prob:g}% intervals")
    if exponentiate:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        ax.xaxis.set_minor_formatter(NullFormatter())
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize="small")
    return ax


def _draw_intervals(
    ax: Axes, rows: np.ndarray, limits: np.ndarray, line_width: float, **style: Any
) -> None:
    lower, middle, upper = limits
    ax.hlines(rows, lower, upper, color=style["color"], linewidth=line_width, alpha=0.7)
    ax.plot(middle, rows, linestyle="", markersize=1 + 2.5 * line_width, **style)


def _shorten_label(label: Any) -> str:
    text = " ".join(str(label).split())
    return text if len(text) <= _MAX_LABEL_LENGTH else text[: _MAX_LABEL_LENGTH - 1] + "…"
