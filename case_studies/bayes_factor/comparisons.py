"""The pairs of hypotheses that the study compares."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm

from case_studies.bayes_factor import data, exact, models


@dataclass(frozen=True)
class Hypothesis:
    """A model and its exact log marginal likelihood, as functions of data and prior scale."""

    build_model: Callable[[np.ndarray, float], pm.Model]
    compute_log_evidence: Callable[[np.ndarray, float], float]


@dataclass(frozen=True)
class Comparison:
    """Two hypotheses about ``y``. A Bayes factor above 1 favours the first."""

    label: str
    y: np.ndarray
    first: Hypothesis
    second: Hypothesis

    def compute_log_factor(self, scale: float) -> float:
        first = self.first.compute_log_evidence(self.y, scale)
        return first - self.second.compute_log_evidence(self.y, scale)


COMPARISONS = (
    Comparison(
        "Sleep: an effect against none",
        data.SLEEP,
        Hypothesis(models.build_effect_model, exact.effect),
        Hypothesis(models.build_no_effect_model, exact.no_effect),
    ),
    Comparison(
        "Insects: Poisson against geometric",
        data.INSECTS,
        Hypothesis(models.build_poisson_model, exact.poisson),
        Hypothesis(models.build_geometric_model, exact.geometric),
    ),
)
