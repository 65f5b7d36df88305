"""The four hypotheses as PyMC models. ``scale`` is the scale of every prior."""

import numpy as np
import pymc as pm

import pymc_scoreprior as sp


def build_effect_model(y: np.ndarray, scale: float) -> pm.Model:
    """Return a model of Normal data of unknown mean."""
    with pm.Model() as model:
        mu = sp.SymmetricLomax("mu", scale=scale)
        pm.Normal("y", mu, sp.Lomax("sigma", scale=scale), observed=y)
    return model


def build_no_effect_model(y: np.ndarray, scale: float) -> pm.Model:
    """Return a model of Normal data of mean 0."""
    with pm.Model() as model:
        pm.Normal("y", 0, sp.Lomax("sigma", scale=scale), observed=y)
    return model


def build_poisson_model(y: np.ndarray, scale: float) -> pm.Model:
    """Return a model of Poisson counts of unknown mean."""
    with pm.Model() as model:
        pm.Poisson("y", sp.Lomax("mean", scale=scale), observed=y)
    return model


def build_geometric_model(y: np.ndarray, scale: float) -> pm.Model:
    """Return a model of geometric counts from 0 (``pm.Geometric`` starts at 1)."""
    with pm.Model() as model:
        pm.NegativeBinomial("y", mu=sp.Lomax("mean", scale=scale), alpha=1, observed=y)
    return model
