"""The priors under comparison, each written for PyMC and, independently, for quadrature."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pymc as pm
from scipy import stats

import pymc_scoreprior as sp


@dataclass(frozen=True)
class SpreadPrior:
    """A prior on the between-school variance ``tau2`` or standard deviation ``tau``."""

    key: str
    family: str
    on: Literal["variance", "sd"]
    create: Callable[[str], Any]
    logpdf: Callable[[np.ndarray], np.ndarray]

    @property
    def label(self) -> str:
        return f"{self.family} on {'tau2' if self.on == 'variance' else 'tau'}"

    @property
    def model_arguments(self) -> dict[str, Any]:
        """The keyword that gives this prior to ``build_model``."""
        return {f"{self.on}_prior": self.create}


def lomax(on: Literal["variance", "sd"], scale: float = 1.0) -> SpreadPrior:
    """Return the Lomax prior whose median is ``scale``."""
    return SpreadPrior(
        f"lomax_{on}",
        f"Lomax({scale:g})",
        on,
        partial(sp.Lomax, scale=scale),
        stats.lomax(1, scale=scale).logpdf,
    )


# The paper compares the first two.
PRIORS = (
    lomax("variance"),
    SpreadPrior(
        "inverse_gamma_variance",
        "InverseGamma(1, 1)",
        "variance",
        partial(pm.InverseGamma, alpha=1.0, beta=1.0),
        stats.invgamma(1).logpdf,
    ),
    lomax("sd"),
    SpreadPrior(
        "half_cauchy_sd",
        "HalfCauchy(5)",
        "sd",
        partial(pm.HalfCauchy, beta=5.0),
        stats.halfcauchy(scale=5).logpdf,
    ),
    SpreadPrior("flat_sd", "Flat", "sd", pm.HalfFlat, np.zeros_like),
)
