"""The objective of an `Estimator` if the data followed the fitted model exactly.

A score depends on row `i` only through `q_i(y_i)**gamma`, and linearly. So its expectation is the
same pseudo-likelihood, with each power replaced by its mean under the fitted distribution.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import graph_replace
from pytensor.tensor import TensorVariable

from pymc_scoreprior.estimation.estimator import Estimator, NoOptimumError, Optimum
from pymc_scoreprior.estimation.optimise import compute_curvature
from pymc_scoreprior.graph.distributions import has_atoms
from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.integrals.cross import build_cross_entropy, build_log_cross_integral
from pymc_scoreprior.likelihood.discovery import Likelihood, find_likelihoods
from pymc_scoreprior.likelihood.pseudo_likelihood import build_log_densities

# Quadrature holds several hundred nodes for each row in memory.
_MAX_QUADRATURE_ROW_COUNT = 2000
# Beyond that, this many simulated values give the curvature to about 0.2%.
_SIMULATED_COUNT = 2**20
# The finite-difference step, in standard errors. It is far above the error of the quadrature.
_CURVATURE_STEP = 0.01


def fix_at_optimum(estimator: Estimator, optimum: Optimum, likelihood: Likelihood) -> Likelihood:
    """Return `likelihood` with the parameters of its distribution fixed at `optimum`."""
    constants = {
        var: var.type.make_constant(value.astype(var.dtype))
        for var, value in estimator.unravel_point(optimum.x).items()
    }
    dist: Any = graph_replace(likelihood.dist, constants, strict=False)
    return replace(likelihood, dist=dist)


def simulate_data(fitted: Likelihood, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` data sets from a result of `fix_at_optimum`, along a new first axis."""
    return fitted.build_replicates(rng, count).eval(mode=INTERPRET_WITH_REWRITES)


def _has_quadrature(likelihood: Likelihood) -> bool:
    dist = likelihood.dist
    if dist.owner.op.ndim_supp:
        return type(dist.owner.op) is pm.MvNormal.rv_type
    return not has_atoms(dist) and likelihood.get_values().size <= _MAX_QUADRATURE_ROW_COUNT


def build_expected_log_q(
    likelihood: Likelihood, fitted: Likelihood, rng: np.random.Generator
) -> TensorVariable:
    """Return `log(E q_i**gamma) / gamma` for each row, or `E log q_i` at gamma 0.

    The mean is over the distribution of `fitted`, and `q_i` is the density of `likelihood`.
    """
    gamma, observed_mask = likelihood.score.gamma, likelihood.get_observed_mask()
    if not _has_quadrature(likelihood):
        count = math.ceil(_SIMULATED_COUNT / likelihood.get_values().size)
        data = pt.constant(simulate_data(fitted, count, rng))
        log_q, _ = build_log_densities(likelihood.dist, data, 0, likelihood.data_resolution)
        if likelihood.is_robust:
            expected = (pt.logsumexp(gamma * log_q, axis=0) - math.log(count)) / gamma
        else:
            expected = log_q.mean(axis=0)
    elif likelihood.is_robust:
        expected = build_log_cross_integral(fitted.dist, likelihood.dist, gamma) / gamma
    else:
        expected = -build_cross_entropy(fitted.dist, likelihood.dist)
    return pt.switch(observed_mask, expected, -np.inf)


def whiten_expected_curvature(
    estimator: Estimator, optimum: Optimum, known_log_q: dict[str, TensorVariable], rng: Any
) -> Optimum:
    """Return `optimum` with a basis along which the expected objective has unit curvature.

    `known_log_q` holds results of `build_expected_log_q` to reuse, by the likelihood's name.
    """
    model, terms = estimator.model, []
    likelihoods = find_likelihoods(model, ordinary=True)
    for likelihood in (each.substitute_value_vars(model) for each in likelihoods):
        log_q = known_log_q.get(likelihood.name)
        if log_q is None:
            fitted = fix_at_optimum(estimator, optimum, likelihood)
            log_q = build_expected_log_q(likelihood, fitted, rng)
        pseudo = replace(likelihood.build_pseudo_likelihood(), log_q=log_q)
        terms.append(likelihood.learning_rate * pseudo.unpenalised_logp)
    scored = {each.variable for each in likelihoods}
    terms += [model.logp(vars=[each]) for each in model.potentials if each not in scored]

    total = rewrite_pregrad(pt.add(*terms))
    parts: Any = pt.grad(total, model.value_vars, disconnected_inputs="ignore")
    tensors = [pt.as_tensor(part, allow_xtensor_conversion=True).ravel() for part in parts]
    function = estimator.compile_function([total, pt.concatenate(tensors)])
    curvature = compute_curvature(function, optimum.x, optimum.basis, _CURVATURE_STEP)
    whitened = optimum.whiten_basis(curvature)
    if whitened is None:
        raise NoOptimumError(
            "The expected score has no finite, positive curvature at the estimate, so the "
            'influence function at the model does not exist. Pass `distribution="empirical"`.'
        )
    return whitened
