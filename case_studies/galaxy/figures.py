"""The study's figures, drawn without pyplot so that they need no display."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from case_studies.eight_schools.figures import COLOURS
from case_studies.galaxy.contamination import Case
from case_studies.galaxy.data import TRUTHS, load_velocities
from case_studies.galaxy.fits import Fit
from models import mixture

VELOCITY = "velocity (1,000 km/s)"


def _create_panels(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(max(3.5 * count, 6), 3.2), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def plot_recovery(fits: Mapping[str, Fit]) -> Figure:
    """Plot each simulated data set, with its fitted and its true density."""
    figure, axes = _create_panels(len(fits))
    for ax, (name, fit) in zip(axes, fits.items(), strict=True):
        mixture.plot_density(fit.draws, fit.model, ax=ax)
        grid = np.linspace(*ax.get_xlim(), 300)
        ax.plot(grid, TRUTHS[name].compute_density(grid), color=COLOURS[1], lw=1, label="truth")
        ax.set_title(name)
        ax.legend().remove()
    axes[-1].legend(frameon=False, fontsize="small")
    return figure


def plot_densities(fits: Sequence[Fit]) -> Figure:
    """Plot the velocities under each fit."""
    figure, axes = _create_panels(len(fits))
    for ax, fit in zip(axes, fits, strict=True):
        mixture.plot_density(fit.draws, fit.model, ax=ax)
        ax.set(title=f"{fit.component_count} components", xlabel=VELOCITY, ylim=(0, 0.3))
    for ax in axes[1:]:
        ax.legend().remove()
    return figure


def plot_criteria(table: pd.DataFrame) -> Figure:
    """Plot the three criteria, with bars of two Monte Carlo errors."""
    figure, axes = _create_panels(3)
    for ax, name in zip(axes, ["DIC", "LOO", "log marginal"], strict=True):
        ax.errorbar(table.index, table[name], 2 * table[f"{name} mcse"], fmt=".-", color=COLOURS[0])
        better = "lower" if name == "DIC" else "higher"
        ax.set(title=f"{name} ({better} is better)", xlabel="components", xticks=table.index)
    return figure


def plot_contamination(fits: Mapping[Case, Fit]) -> Figure:
    """Plot each model's mean density from both versions of the data, over the true data."""
    models = list(dict.fromkeys((case.likelihood, case.component_count) for case in fits))
    figure, axes = _create_panels(len(models))
    grid = np.linspace(5, 40, 300)
    for (likelihood, components, data), fit in fits.items():
        ax = axes[models.index((likelihood, components))]
        ax.plot(
            grid,
            fit.compute_mean_density(grid),
            color=COLOURS[data != "true"],
            label=f"{data} data",
        )
        ax.set(title=f"{likelihood}, {components} components", xlabel=VELOCITY, ylim=(0, 0.3))
    for ax in axes:
        ax.hist(load_velocities(), bins=40, density=True, color="0.85")
    axes[0].set_ylabel("density")
    axes[0].legend(frameon=False, loc="upper right", fontsize="small")
    return figure
