"""The exact posterior of the marginal model, with flat or Normal priors on its coefficients.

Given `tau2`, the coefficients `mu` and `beta` are Normal. That leaves one dimension, which is
integrated on a grid in the unconstrained space of the prior on `tau` or `tau2`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import scipy
import xarray as xr
from pytensor.graph import vectorize_graph

from .studies import Studies

# Interpreting these small graphs is faster than compiling them.
_COMPILE_MODE = "FAST_COMPILE"
# The first grid spans these values of the unconstrained parameter, which is usually a logarithm.
_GRID_LIMIT, _NODE_COUNT = 300.0, 1000
# The grid is narrowed to where the log density is within this of its maximum.
_LOGP_RANGE = 40.0
# The grid holds a density if both of its ends are this far below the maximum.
_MIN_END_DROP = 15.0
# The number of floats in an intermediate array.
_CHUNK_SIZE = 1_000_000


class Conditionals(NamedTuple):
    """For each value of `tau2`, the coefficients' posterior and the log marginal likelihood."""

    mean: np.ndarray
    covariance: np.ndarray
    log_likelihood: np.ndarray


class Grid(NamedTuple):
    """The posterior at evenly spaced `nodes`. `logp` is its log density there, up to a constant."""

    nodes: np.ndarray
    tau2: np.ndarray
    logp: np.ndarray
    conditionals: Conditionals


@dataclass(frozen=True)
class ConjugateModel:
    """The data and priors. A flat prior on a coefficient has a `prior_precision` of 0."""

    studies: Studies
    prior_mean: np.ndarray
    prior_precision: np.ndarray
    evaluate_prior: Callable[[np.ndarray], list[np.ndarray]]
    """Maps unconstrained values to `tau2` and to their log prior density."""

    def compute_conditionals(self, tau2: np.ndarray, is_included: np.ndarray) -> Conditionals:
        """Return the generalised least-squares fit to the studies that are included."""
        design = self.studies.design[is_included]
        effects = self.studies.effects[is_included]
        variances = self.studies.standard_errors[is_included] ** 2
        chunks = []
        for chunk in np.array_split(tau2, len(tau2) * design.size // _CHUNK_SIZE + 1):
            weights = 1 / (chunk[:, None] + variances)
            precision = design.T * weights[:, None] @ design + np.diag(self.prior_precision)
            covariance = np.linalg.inv(precision)
            information = weights * effects @ design + self.prior_precision * self.prior_mean
            mean = np.matvec(covariance, information)
            deviance = (weights * (effects - mean @ design.T) ** 2 - np.log(weights)).sum(axis=1)
            deviance += (mean - self.prior_mean) ** 2 @ self.prior_precision
            deviance += np.linalg.slogdet(precision).logabsdet
            chunks.append(Conditionals(mean, covariance, -deviance / 2))
        return Conditionals(*map(np.concatenate, zip(*chunks, strict=True)))

    def build_grid(self, is_included: np.ndarray) -> Grid:
        """Return a grid that is narrowed until the posterior fills at least half of it."""
        lower, upper = -_GRID_LIMIT, _GRID_LIMIT
        while True:
            nodes = np.linspace(lower, upper, _NODE_COUNT)
            with np.errstate(all="ignore"):
                tau2, log_prior = self.evaluate_prior(nodes)
                conditionals = self.compute_conditionals(tau2, is_included)
            logp = np.fmax(log_prior + conditionals.log_likelihood, -np.inf)
            if not is_within_grid(logp):
                raise ValueError(
                    "The posterior of `tau` has mass beyond the range of floating-point numbers. "
                    "Use a `variance_prior` or `sd_prior` with lighter tails, such as `Lomax`."
                )
            first, last = np.flatnonzero(logp > logp.max() - _LOGP_RANGE)[[0, -1]]
            if last - first >= _NODE_COUNT / 2:
                return Grid(nodes, tau2, logp, conditionals)
            lower, upper = nodes[max(first - 1, 0)], nodes[min(last + 1, _NODE_COUNT - 1)]


def is_within_grid(logp: np.ndarray) -> bool:
    """Return whether the log density `logp` is negligible at both ends of its grid."""
    return bool(max(logp[0], logp[-1]) < logp.max() - _MIN_END_DROP)


def compute_quantiles(values: np.ndarray, logp: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return quantiles of the increasing `values`, at even nodes with log density `logp`."""
    cumulative = scipy.integrate.cumulative_trapezoid(np.exp(logp - logp.max()), initial=0)
    return np.interp(levels * cumulative[-1], cumulative, values)


def read_conjugate_model(model: pm.Model, studies: Studies) -> ConjugateModel | None:
    """Return the priors of `model`, or `None` if they are not of the kind that is solved here."""
    coefficients = [model[name] for name in ("mu", "beta") if name in model.named_vars]
    spread = model["tau"] if model["tau"] in model.free_RVs else model["tau2"]
    free_rvs = [rv for rv in model.free_RVs if rv.name != "offset"]
    if set(free_rvs) != {*coefficients, spread} or model.potentials or len(model.observed_RVs) > 1:
        return None
    means, sds = [], []
    for rv in coefficients:
        size = 1 if rv.name == "mu" else studies.moderators.shape[1]
        if isinstance(rv.owner.op, pm.Flat):
            mean, sd = 0.0, np.inf
        elif isinstance(rv.owner.op, pm.Normal):
            mean, sd = (each.eval(mode=_COMPILE_MODE) for each in rv.owner.inputs[-2:])
        else:
            return None
        means.append(np.broadcast_to(mean, size))
        sds.append(np.broadcast_to(sd, size))

    nodes, transform = pt.dvector(), model.rvs_to_transforms[spread]
    value = transform.backward(nodes, *spread.owner.inputs)
    log_prior = pm.logp(spread, value) + transform.log_jac_det(nodes, *spread.owner.inputs)
    tau2 = value**2 if spread.name == "tau" else value
    evaluate_prior = pm.compile([nodes], [tau2, log_prior], mode=_COMPILE_MODE)
    precision = 1 / np.concatenate(sds).astype(float) ** 2
    return ConjugateModel(studies, np.concatenate(means), precision, evaluate_prior)


def draw_posterior(
    model: pm.Model, conjugate: ConjugateModel, shape: tuple[int, int], rng: np.random.Generator
) -> xr.Dataset:
    """Return independent draws of every variable of `model`, with `shape` chains and draws."""
    is_included = np.ones(len(conjugate.studies.effects), bool)
    grid = conjugate.build_grid(is_included)
    nodes = compute_quantiles(grid.nodes, grid.logp, rng.random(shape).ravel())
    tau2, _ = conjugate.evaluate_prior(nodes)
    mean, covariance, _ = conjugate.compute_conditionals(tau2, is_included)
    coefficients = mean + np.matvec(np.linalg.cholesky(covariance), rng.normal(size=mean.shape))
    values = {"mu": coefficients[:, 0], "beta": coefficients[:, 1:], "tau2": tau2, "tau": tau2**0.5}

    replacements = {rv: pt.constant(values[rv.name]) for rv in model.free_RVs}
    variables = model.free_RVs + model.deterministics
    outputs = vectorize_graph(variables, replacements)
    posterior = xr.Dataset()
    for variable, draws in zip(
        variables, pytensor.function([], outputs, mode=_COMPILE_MODE)(), strict=True
    ):
        dims = ("chain", "draw", *model.named_vars_to_dims.get(variable.name, ()))
        posterior[variable.name] = dims, draws.reshape(*shape, *draws.shape[1:])
    return posterior
