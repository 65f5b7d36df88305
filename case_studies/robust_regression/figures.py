"""The study's figures, drawn without pyplot so that they need no display."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import pymc_scoreprior as sp
from case_studies.eight_schools.figures import COLOURS
from case_studies.robust_regression.fits import Fit, split_by_mode
from case_studies.robust_regression.problems import Problem

LEVELS = [0.025, 0.5, 0.975]


def plot_lines(problem: Problem, fits: Mapping[str, Fit], outliers: pd.DataFrame) -> Figure:
    """Plot each fit's mean with its 95% band, beside the weights from ``sp.outliers``.

    A band across several modes would cover lines that none supports, so the most probable is shown.
    """
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    ax, weights = figure.subplots(1, 2, width_ratios=[3, 2])
    grid = np.linspace(problem.x.min(), problem.x.max(), 50)
    link = np.exp if problem.has_counts else np.asarray
    for (name, full_fit), color in zip(fits.items(), COLOURS, strict=False):
        fit = split_by_mode(full_fit)[0]
        suffix = "" if fit.size == full_fit.size else f" ({fit.size / full_fit.size:.0%} of draws)"
        intercept, slope = (
            fit.draws["posterior"][key].to_numpy().reshape(-1, 1) for key in ("intercept", "slope")
        )
        low, median, high = link(np.quantile(intercept + slope * grid, LEVELS, axis=0))
        ax.fill_between(grid, low, high, color=color, alpha=0.2, linewidth=0)
        ax.plot(grid, median, color=color, label=name + suffix)
    intercept, slope = problem.fit_reference()
    ax.plot(grid, link(intercept + slope * grid), "k:", label="reference")

    flagged = outliers["outlier"].to_numpy()
    ax.plot(problem.x[~flagged], problem.y[~flagged], ".", color="0.3")
    ax.plot(problem.x[flagged], problem.y[flagged], "kx", label="flagged")
    ax.set(title=problem.title, xlabel=problem.x.name, ylabel=problem.y.name)
    if problem.has_counts:
        ax.set_yscale("log")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    sp.plot_weights(outliers, ax=weights)
    return figure


def plot_schools(fits: Mapping[str, Fit]) -> Figure:
    """Plot the median and the 95% interval of each school's effect under each fit."""
    figure = Figure(figsize=(7, 5), layout="constrained")
    ax = figure.subplots()
    offsets = np.linspace(-0.27, 0.27, len(fits))
    for (name, fit), color, offset in zip(fits.items(), COLOURS, offsets, strict=False):
        theta = fit.draws["posterior"]["theta"]
        low, median, high = theta.quantile(LEVELS, dim=["chain", "draw"]).to_numpy()
        rows = np.arange(len(median))
        ax.hlines(rows + offset, low, high, color=color, label=name)
        ax.plot(median, rows + offset, "o", color=color, markersize=4)
    ax.set_yticks(rows, theta["school"].to_numpy())
    ax.invert_yaxis()
    ax.set(xlabel="effect (SAT-V points)", ylabel="school", title="School A reports 280 for 28")
    ax.legend(frameon=False, loc="center right")
    return figure
