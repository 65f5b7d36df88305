"""Proper objective priors that solve a scoring rule's equation ``S(q) = 0``."""

# Importing these modules registers a rewrite and a truncation rule.
from pymc_scoreprior.priors import overflow, truncated  # noqa: F401
from pymc_scoreprior.priors.distributions import Lomax, SymmetricLomax
from pymc_scoreprior.priors.local_divergence import (
    compute_local_divergence,
    compute_local_information,
)
from pymc_scoreprior.priors.scales import scale_for
from pymc_scoreprior.priors.score_prior import ScorePrior
from pymc_scoreprior.priors.scoring_rule import local_score
from pymc_scoreprior.priors.solver import solve_score
from pymc_scoreprior.priors.tabulation import ScoreSolution
from pymc_scoreprior.priors.transforms import LogisticTransform, SinhTransform

__all__ = [
    "LogisticTransform",
    "Lomax",
    "ScorePrior",
    "ScoreSolution",
    "SinhTransform",
    "SymmetricLomax",
    "compute_local_divergence",
    "compute_local_information",
    "local_score",
    "scale_for",
    "solve_score",
]
