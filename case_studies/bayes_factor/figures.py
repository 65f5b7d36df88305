"""The study's figure, drawn without pyplot so that it needs no display."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

STYLES = {"IMH": ("o", "#D55E00"), "MH": ("s", "#009E73")}


def plot_sensitivity(sensitivity: pd.DataFrame, sampled: pd.DataFrame) -> Figure:
    """Plot each exact Bayes factor against the scale of the priors, with the sampled ones."""
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    figure.subplots(1, sensitivity.shape[1], sharey=True)
    for ax, (label, exact) in zip(figure.axes, sensitivity.items(), strict=True):
        ax.axhline(1, color="k", linestyle=":", label="no preference")
        ax.plot(exact.index, exact, color="#0072B2", label="quadrature")
        for kernel, rows in sampled.loc[label].reset_index().groupby("kernel"):
            factor = np.exp(rows["sampled"])
            error_bars = abs(factor.to_numpy() * np.expm1(np.outer([-2, 2], rows["mcse"])))
            marker, colour = STYLES[kernel]
            ax.errorbar(
                rows["scale"],
                factor,
                error_bars,
                fmt=marker,
                ms=5,
                color=colour,
                label=f"SMC, {kernel}",
            )
        ax.set(xscale="log", yscale="log", xlabel="scale of the priors")
        ax.set_title(label, fontsize="medium")
    figure.axes[0].set_ylabel("Bayes factor")
    figure.axes[0].legend(loc="lower left", frameon=False)
    return figure
