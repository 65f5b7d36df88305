"""The study's figures, drawn without pyplot so that they need no display."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import norm

from case_studies.eight_schools.tables import Fit
from models.eight_schools import SCHOOLS

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00")


def plot_variance(fits: Sequence[Fit]) -> Figure:
    """Plot draws of the variance under each prior, on a log axis, beneath the exact density."""
    figure = Figure(figsize=(7, 1 + 1.3 * len(fits)), layout="constrained")
    figure.subplots(len(fits), sharex=True, sharey=True)
    axes = figure.axes
    edges = np.linspace(-5, 4, 73)
    bins = np.power(10, edges).tolist()
    for ax, fit, colour in zip(axes, fits, COLOURS, strict=False):
        draws = fit.posterior["tau2"].to_numpy().ravel()
        weights = np.full(draws.size, 1 / (draws.size * (edges[1] - edges[0])))
        ax.hist(draws, bins, weights=weights, color=colour, alpha=0.7, label="draws")
        ax.plot(np.exp(fit.exact.log_tau2), fit.exact.density * np.log(10), "k", label="exact")
        ax.text(0.02, 0.9, fit.prior.label, transform=ax.transAxes, va="top")
    axes[0].legend(loc="upper right", frameon=False)
    axes[0].set_title("Posterior of the variance between schools")
    axes[-1].set(xscale="log", xlim=(bins[0], bins[-1]), xlabel="tau2")
    figure.supylabel("density of log10(tau2)", fontsize="medium")
    return figure


def plot_effects(fits: Sequence[Fit]) -> Figure:
    """Plot each school's effect, alone and under each prior: median, 50% and 95% intervals."""
    levels = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
    observed = norm.ppf(levels[:, None], SCHOOLS["effect"], SCHOOLS["standard_error"])
    series = [("Each school alone", "0.55", observed)]
    for fit, colour in zip(fits, COLOURS, strict=False):
        quantiles = fit.posterior["theta"].quantile(levels, dim=["chain", "draw"])
        series.append((fit.prior.label, colour, quantiles.to_numpy()))

    figure = Figure(figsize=(7, 7.5), layout="constrained")
    ax = figure.subplots()
    rows = np.arange(len(SCHOOLS))
    offsets = np.linspace(-0.32, 0.32, len(series))
    ax.axvline(0, color="0.85", zorder=0)
    for (label, colour, quantiles), offset in zip(series, offsets, strict=True):
        low, lower_quartile, median, upper_quartile, high = quantiles
        ax.hlines(rows + offset, low, high, color=colour, linewidth=1)
        ax.hlines(rows + offset, lower_quartile, upper_quartile, color=colour, lw=3, label=label)
        ax.plot(median, rows + offset, "o", color=colour, markerfacecolor="white", markersize=4)
    ax.set_yticks(rows, SCHOOLS.index)
    ax.invert_yaxis()
    ax.set(xlabel="effect (SAT-V points)", ylabel="school")
    ax.set_title("School effects: median, 50% and 95% intervals")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def plot_sensitivity(table: pd.DataFrame) -> Figure:
    """Plot the posterior of the variance and the effects against the scale of the Lomax prior."""
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    variance, effect = figure.subplots(1, 2, sharex=True)
    scales = table.index.to_numpy()
    variance.fill_between(
        scales, table["tau2 2.5%"], table["tau2 97.5%"], alpha=0.2, label="95% interval"
    )
    variance.plot(scales, table["tau2 50%"], "o-", label="posterior median")
    variance.plot(scales, scales, "k:", label="prior median")
    variance.set(yscale="log", ylabel="tau2")
    effect.plot(scales, table["school A mean"], "o-", label="school A")
    effect.plot(scales, table["mu mean"], "s-", label="mu")
    effect.set(ylabel="posterior mean (SAT-V points)")
    for ax in (variance, effect):
        ax.set(xscale="log", xlabel="scale of the Lomax prior on tau2")
        ax.legend(frameon=False)
    return figure
