"""The study's figures, drawn without pyplot so that they need no display."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from case_studies.jeffreys.problems import PROBLEMS

COLOURS = ("#D55E00", "#009E73", "#0072B2")


def plot_error(table: pd.DataFrame) -> Figure:
    """Plot the mean squared error under Lomax, as a multiple of that under Jeffreys' prior."""
    return _plot_panels(table, "mse_ratio", 1.0, "mean squared error, Lomax / Jeffreys")


def plot_coverage(table: pd.DataFrame) -> Figure:
    """Plot the coverage under Lomax, beside the 95% that Jeffreys' prior attains exactly."""
    return _plot_panels(table, "coverage_lomax", 0.95, "coverage of the 95% interval, Lomax")


def _plot_panels(table: pd.DataFrame, column: str, jeffreys: float, label: str) -> Figure:
    figure = Figure(figsize=(9.5, 3.7), layout="constrained")
    figure.subplots(1, len(PROBLEMS), sharey=True)
    for ax, problem in zip(figure.axes, PROBLEMS, strict=True):
        positions = np.arange(len(problem.truths))
        ax.axhline(jeffreys, color="k", linestyle=":", label="Jeffreys")
        sizes = table.loc[problem.label].groupby("n")
        for (n, rows), colour, shift in zip(sizes, COLOURS, (-0.1, 0, 0.1), strict=True):
            error_bars = 2 * rows[f"{column}_mcse"]
            ax.errorbar(
                positions + shift,
                rows[column],
                error_bars,
                fmt="o-",
                ms=4,
                color=colour,
                label=f"n = {n}",
            )
        ax.set_xticks(positions, [f"{truth:g}" for truth in problem.truths])
        ax.set_xlabel(f"true {problem.parameter}")
        ax.set_title(problem.label, fontsize="medium")
    first = figure.axes[0]
    first.set_ylabel(label)
    figure.legend(
        *first.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    return figure
