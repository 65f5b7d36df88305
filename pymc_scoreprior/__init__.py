"""Proper objective priors and outlier-robust likelihoods for PyMC, from scoring rules."""

from pymc_scoreprior.estimation.estimate import Estimate, estimate
from pymc_scoreprior.estimation.gamma_selection import GammaPath, select_gamma
from pymc_scoreprior.estimation.gross_error import compute_gross_error_sensitivity
from pymc_scoreprior.estimation.influence import influence
from pymc_scoreprior.inference.sampling import sample
from pymc_scoreprior.integrals import power_integral, register_power_integral
from pymc_scoreprior.likelihood.holder import Holder, holder_potential
from pymc_scoreprior.likelihood.robustify import robustify
from pymc_scoreprior.plots import (
    plot_estimates,
    plot_gamma_path,
    plot_influence,
    plot_prior_posterior,
    plot_prior_predictive,
    plot_residuals,
    plot_weights,
)
from pymc_scoreprior.priors import (
    LogisticTransform,
    Lomax,
    ScorePrior,
    ScoreSolution,
    SinhTransform,
    SymmetricLomax,
    compute_local_divergence,
    compute_local_information,
    local_score,
    scale_for,
    solve_score,
)
from pymc_scoreprior.report.summary import Summary, summary
from pymc_scoreprior.results.bayes_factor import BayesFactor, compute_bayes_factor
from pymc_scoreprior.results.comparison import compare
from pymc_scoreprior.results.diagnostic_data import build_diagnostic_data
from pymc_scoreprior.results.loo import loo
from pymc_scoreprior.results.outliers import outliers
from pymc_scoreprior.results.prior_sensitivity import compute_prior_sensitivity
from pymc_scoreprior.scores.data import read_array
from pymc_scoreprior.scores.holder_scores import (
    BregmanHolderScore,
    DensityPowerScore,
    GammaScore,
    HolderScore,
)

__all__ = [
    "BayesFactor",
    "BregmanHolderScore",
    "DensityPowerScore",
    "Estimate",
    "GammaPath",
    "GammaScore",
    "Holder",
    "HolderScore",
    "LogisticTransform",
    "Lomax",
    "ScorePrior",
    "ScoreSolution",
    "SinhTransform",
    "Summary",
    "SymmetricLomax",
    "build_diagnostic_data",
    "compare",
    "compute_bayes_factor",
    "compute_gross_error_sensitivity",
    "compute_local_divergence",
    "compute_local_information",
    "compute_prior_sensitivity",
    "estimate",
    "holder_potential",
    "influence",
    "local_score",
    "loo",
    "outliers",
    "plot_estimates",
    "plot_gamma_path",
    "plot_influence",
    "plot_prior_posterior",
    "plot_prior_predictive",
    "plot_residuals",
    "plot_weights",
    "power_integral",
    "read_array",
    "register_power_integral",
    "robustify",
    "sample",
    "scale_for",
    "select_gamma",
    "solve_score",
    "summary",
]
