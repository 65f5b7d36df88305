"""The three estimation problems: their data, their quadrature and their PyMC models."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm

import pymc_scoreprior as sp
from case_studies.jeffreys import quadrature
from case_studies.jeffreys.priors import Priors

SCALES = (0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0)
LOCATIONS = (0.0, 1.0, 5.0, 10.0, 50.0, 100.0)


@dataclass(frozen=True)
class Problem:
    """A parameter to estimate. ``simulate_data`` maps its true value and Normal noise to data."""

    label: str
    parameter: str
    truths: tuple[float, ...]
    simulate_data: Callable[[float, np.ndarray], np.ndarray]
    integrate_posterior: Callable[[np.ndarray, Priors], quadrature.Summary]
    build_model: Callable[[np.ndarray], pm.Model]


def _build_scale_model(y: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        pm.Normal("y", 0, sp.Lomax("sigma"), observed=y)
    return model


def _build_location_model(y: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        pm.LogNormal("y", sp.SymmetricLomax("mu"), 1, observed=y)
    return model


def _build_location_and_scale_model(y: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        pm.LogNormal("y", sp.SymmetricLomax("mu"), sp.Lomax("sigma"), observed=y)
    return model


SCALE = Problem(
    label="Normal scale",
    parameter="sigma",
    truths=SCALES,
    simulate_data=lambda sigma, noise: sigma * noise,
    integrate_posterior=quadrature.integrate_scale,
    build_model=_build_scale_model,
)
LOCATION = Problem(
    label="Log-normal location, known scale",
    parameter="mu",
    truths=LOCATIONS,
    simulate_data=lambda mu, noise: np.exp(mu + noise),
    integrate_posterior=lambda y, priors: quadrature.integrate_location(np.log(y), priors),
    build_model=_build_location_model,
)
MARGINAL_LOCATION = Problem(
    label="Log-normal location, unknown scale",
    parameter="mu",
    truths=LOCATIONS,
    simulate_data=LOCATION.simulate_data,
    integrate_posterior=lambda y, priors: quadrature.integrate_marginal_location(np.log(y), priors),
    build_model=_build_location_and_scale_model,
)
PROBLEMS = (SCALE, LOCATION, MARGINAL_LOCATION)
