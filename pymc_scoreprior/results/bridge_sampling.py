"""The log marginal likelihood from posterior draws, by bridge sampling (Meng and Wong, 1996)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm
import scipy
from pymc.logprob.utils import replace_rvs_by_values
from pymc.pytensorf import compile

from pymc_scoreprior.estimation.compilation import compile_flat_function
from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.results.sampled_posterior import Draws, compute_ess, split_chains

# With fewer draws for each parameter, the noise of a full covariance matrix costs more overlap
# than its correlations gain.
_MIN_DRAWS_PER_PARAMETER = 10
# The formula for the Monte Carlo error is asymptotic. It needs about this many effective draws in
# the region where the posterior and the proposal overlap.
_MIN_OVERLAP_COUNT = 20


@dataclass(frozen=True)
class LogEvidence:
    """A log marginal likelihood and its Monte Carlo standard error."""

    value: float
    mcse: float


def _transform_draws(model: pm.Model, draws: Draws) -> Draws:
    """Return `draws` of the free variables as draws of the sampler's value variables."""
    inputs = {rv: rv.type() for rv in model.free_RVs}
    graphs = []
    for rv in model.free_RVs:
        transform = model.rvs_to_transforms[rv]
        graphs.append(rv if transform is None else transform.forward(rv, *rv.owner.inputs))
    outputs = replace_rvs_by_values(graphs, rvs_to_values=model.rvs_to_values | inputs)
    function = compile(
        list(inputs.values()), outputs, mode=INTERPRET_WITH_REWRITES, allow_input_downcast=True
    )
    arrays = [draws[rv.name] for rv in model.free_RVs]
    points = [function(*values) for values in zip(*arrays, strict=True)]
    columns = zip(*points, strict=True)
    return {var.name: np.array(each) for var, each in zip(model.value_vars, columns, strict=True)}


def _compile_logp(model: pm.Model, draws: Draws) -> Callable[[np.ndarray], np.ndarray]:
    """Return the log posterior at each row of a matrix of flattened value variables."""
    start = {name: values[0] for name, values in draws.items()}
    function = compile_flat_function(model, start, [model.logp()])

    def compute_logp(points: np.ndarray) -> np.ndarray:
        logp = np.array([float(function(point)[0]) for point in points])
        return np.where(np.isnan(logp), -np.inf, logp)

    return compute_logp


def _fit_proposal(points: np.ndarray) -> scipy.stats.rv_continuous:
    """Return a Normal distribution with the moments of the rows of `points`."""
    draw_count, parameter_count = points.shape
    mean = points.mean(axis=0)
    if draw_count < _MIN_DRAWS_PER_PARAMETER * parameter_count:
        covariance = scipy.stats.Covariance.from_diagonal(points.var(axis=0))
    else:
        cholesky = np.linalg.cholesky(np.atleast_2d(np.cov(points.T)))
        covariance = scipy.stats.Covariance.from_cholesky(cholesky)
    return scipy.stats.multivariate_normal(mean, covariance)


def solve_bridge_equation(
    posterior_log_ratios: np.ndarray, proposal_log_ratios: np.ndarray
) -> LogEvidence:
    """Return the optimal bridge estimate, with the error of Frühwirth-Schnatter (2004).

    The arguments are the log of the unnormalised posterior over the proposal, at equally many
    draws from each. The posterior's may be autocorrelated.
    """

    def compute_imbalance(log_evidence: float) -> float:
        proposal_terms = scipy.special.expit(proposal_log_ratios - log_evidence)
        posterior_terms = scipy.special.expit(log_evidence - posterior_log_ratios)
        return proposal_terms.sum() - posterior_terms.sum()

    log_ratios = np.append(posterior_log_ratios, proposal_log_ratios)
    finite = log_ratios[np.isfinite(log_ratios)]
    margin = math.log(len(log_ratios))
    value = scipy.optimize.brentq(
        compute_imbalance, finite.min() - margin, finite.max() + margin, maxiter=2000, disp=False
    )
    proposal_terms = scipy.special.expit(proposal_log_ratios - value)
    posterior_terms = scipy.special.expit(value - posterior_log_ratios)
    ess = float(compute_ess(posterior_terms, method="mean"))
    if not (overlap_count := ess * posterior_terms.mean()) >= _MIN_OVERLAP_COUNT:
        raise ValueError(
            f"Only {overlap_count:.0f} effective draws overlap a Normal approximation of the "
            f"posterior, and bridge sampling needs {_MIN_OVERLAP_COUNT}. Take more draws, or "
            "integrate latent effects out of the model."
        )
    variance = proposal_terms.var() / len(proposal_terms) + posterior_terms.var() / ess
    return LogEvidence(value, math.sqrt(variance) / posterior_terms.mean())


def estimate_log_evidence(model: pm.Model, draws: Draws, rng: np.random.Generator) -> LogEvidence:
    """Return the log of the integral of `exp(model.logp())`, given `draws` from its posterior.

    The first half of each chain fits a Normal proposal, and the second half enters the bridge.
    """
    with np.errstate(all="ignore"):
        transformed = _transform_draws(model, draws)
        compute_logp = _compile_logp(model, transformed)
        points = np.hstack([values.reshape(len(values), -1) for values in transformed.values()])
        fitting, bridging = map(np.concatenate, np.array_split(split_chains(points), 2, axis=1))
        proposal = _fit_proposal(fitting.astype(float))
        proposed = proposal.rvs(len(bridging), random_state=rng).reshape(bridging.shape)
        return solve_bridge_equation(
            compute_logp(bridging) - proposal.logpdf(bridging),
            compute_logp(proposed) - proposal.logpdf(proposed),
        )
