"""Plots of priors whose tails are too heavy for a linear axis."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from pymc.model.core import BaseModel

from pymc_scoreprior.plots.axes import PLAIN_TEXT, add_legend, resolve_axes, validate_element_count
from pymc_scoreprior.results.elements import SAMPLE_DIMS, split_elements
from pymc_scoreprior.results.fit import Fit
from pymc_scoreprior.results.prior_draws import PriorPredictive, draw_prior, read_prior_predictive

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BIN_COUNT = 40
_HISTOGRAM_QUANTILES = (0.002, 0.998)
# The axis of a prior predictive plot covers the data and this range of the simulated values.
_AXIS_QUANTILES = (0.025, 0.975)
_MAX_DATA_SET_COUNT = 40
_CDF_LEVELS = np.linspace(0, 1, 501)


def _draw_log_histogram(ax: Axes, draws: np.ndarray, **style: str) -> None:
    log_sizes = np.log10(abs(draws[np.isfinite(draws) & (draws != 0)]))
    limits = tuple(np.quantile(log_sizes, _HISTOGRAM_QUANTILES))
    counts, edges = np.histogram(log_sizes, _BIN_COUNT, limits)
    ax.stairs(counts / counts.max(), 10**edges, **style)  # type: ignore[arg-type]


def plot_prior_posterior(
    idata: xr.DataTree, var_name: str, model: BaseModel | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot histograms of a free variable under its prior and its posterior, on a log axis.

    A signed variable is shown by its absolute value.

    Parameters
    ----------
    idata, model
        A result of `sample` or `pm.sample`, and the model that it came from.
    var_name
        A free variable with at most 12 elements.
    ax
        The Axes to draw on. The default is a new figure.
    """
    fit = Fit(idata, model)
    prior = split_elements(draw_prior(fit, var_name), var_name, SAMPLE_DIMS)
    posterior = split_elements(fit.posterior, var_name, SAMPLE_DIMS)
    validate_element_count(posterior)
    ax = resolve_axes(ax)
    for index, (label, prior_draws) in enumerate(zip(posterior, prior.values(), strict=True)):
        color = f"C{index}"
        _draw_log_histogram(ax, prior_draws, color=color, linestyle=":", label=f"{label}, prior")
        _draw_log_histogram(ax, posterior[label], color=color, label=f"{label}, posterior")
    is_signed = any((draws < 0).any() for draws in prior.values())
    ax.set_xlabel(f"|{var_name}|" if is_signed else var_name, **PLAIN_TEXT)
    ax.set(xscale="log", ylabel="density, scaled to its peak")
    add_legend(ax)
    return ax


def _set_value_axis(ax: Axes, predictive: PriorPredictive) -> None:
    """Make the x axis linear up to the data's typical size, and logarithmic beyond it."""
    covered = predictive.observed
    if predictive.data_sets.size:
        covered = np.r_[covered, np.quantile(predictive.data_sets, _AXIS_QUANTILES)]
    sizes = abs(predictive.observed[predictive.observed != 0])
    threshold = 10 ** np.floor(np.log10(np.median(sizes))) if sizes.size else 1.0
    ax.set_xscale("symlog", linthresh=threshold)
    margin = threshold / 10
    ax.set_xlim(min(2 * covered.min(), 0) - margin, max(2 * covered.max(), 0) + margin)
    ax.locator_params(axis="x", numticks=9)
    ax.set_xlabel(predictive.name, **PLAIN_TEXT)


def _draw_cdf(ax: Axes, values: np.ndarray, **style: object) -> None:
    quantiles = np.quantile(values, _CDF_LEVELS, method="inverted_cdf")
    ax.step(quantiles, _CDF_LEVELS, where="post", **style)  # type: ignore[arg-type]


def plot_prior_predictive(
    idata: xr.DataTree, var_name: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot the empirical CDF of the data among those of data sets simulated from the prior.

    The axis is logarithmic away from zero, and covers the data and the central 95% of the
    simulated values. Draws with a value that overflowed are left out, and the title counts them.

    Parameters
    ----------
    idata
        The result of `pm.sample_prior_predictive`.
    var_name
        The observed variable, if there are several.
    ax
        The Axes to draw on. The default is a new figure.
    """
    predictive = read_prior_predictive(idata, var_name)
    ax = resolve_axes(ax)
    _set_value_axis(ax, predictive)
    for index, data_set in enumerate(predictive.data_sets[:_MAX_DATA_SET_COUNT]):
        label = None if index else "one simulated data set"
        _draw_cdf(ax, data_set, color="C0", alpha=0.3, linewidth=0.7, label=label)
    if predictive.data_sets.size:
        _draw_cdf(ax, predictive.data_sets, color="C0", linewidth=2, label="all simulated values")
    _draw_cdf(ax, predictive.observed, color="black", linewidth=2, label="observed")
    ax.set(ylabel="cumulative probability", ylim=(-0.02, 1.02))
    if predictive.overflow_count:
        draw_count = predictive.overflow_count + len(predictive.data_sets)
        ax.set_title(
            f"{predictive.overflow_count} of {draw_count} draws overflowed and are left out.\n"
            "Use a prior with lighter tails on the log scale.",
            color="C3",
            size="medium",
        )
    add_legend(ax, loc="lower right", fontsize="small")
    return ax
