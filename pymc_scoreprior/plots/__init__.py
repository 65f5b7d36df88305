"""Drawing only. Each function returns matplotlib Axes, and draws users' labels as plain text."""

from pymc_scoreprior.plots.curves import plot_gamma_path, plot_influence
from pymc_scoreprior.plots.estimates import plot_estimates
from pymc_scoreprior.plots.priors import plot_prior_posterior, plot_prior_predictive
from pymc_scoreprior.plots.rows import plot_residuals, plot_weights

__all__ = [
    "plot_estimates",
    "plot_gamma_path",
    "plot_influence",
    "plot_prior_posterior",
    "plot_prior_predictive",
    "plot_residuals",
    "plot_weights",
]
