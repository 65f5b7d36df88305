"""The power integral of a mixture of multivariate Normals, by quasi-Monte Carlo.

With `t` the weighted densities, each `t**(1 + gamma)` is a multiple of a Normal density. The ratio
of `sum(t)**(1 + gamma)` to their sum is bounded, and is averaged over fixed nodes of each. It
is 1, and the result exact, where the components do not overlap.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import scipy
from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.parsing import Distribution, Mixture
from pymc_scoreprior.integrals.protocol import Integrand

# The number of nodes for each component, which gives a relative error near 0.001.
_NODE_COUNT = 512
_MAX_DIMENSION = 100


def is_applicable(dist: Distribution) -> bool:
    family = pm.MvNormal.rv_type
    return isinstance(dist, Mixture) and all(x.family is family for x in dist.components)


def _stack_parameters(dist: Mixture) -> tuple[TensorVariable, TensorVariable]:
    """Return the means and the covariances, with the components on their last batch axis."""
    means, covariances = zip(*(each.parameters for each in dist.components), strict=True)
    if dist.is_stacked:
        return means[0], covariances[0]
    return (
        pt.stack(pt.broadcast_arrays(*means), axis=-2),
        pt.stack(pt.broadcast_arrays(*covariances), axis=-3),
    )


def integrate_mixture(integrand: Integrand[Mixture]) -> TensorVariable:
    """Return the log power integral."""
    gamma, power = integrand.gamma, 1 + integrand.gamma
    mean, covariance = _stack_parameters(integrand.dist)
    size = covariance.shape[-1]
    factor = pt.linalg.cholesky(covariance)
    half_log_determinant = pt.log(pt.diagonal(factor, axis1=-2, axis2=-1)).sum(axis=-1)
    log_weight = pt.log(integrand.dist.weights)
    log_peak = -half_log_determinant - size / 2 * np.log(2 * np.pi)
    log_mass = power * log_weight + gamma * log_peak - size / 2 * np.log(power)

    sampler = scipy.stats.qmc.MultivariateNormalQMC(np.zeros(_MAX_DIMENSION), rng=0)
    nodes = pt.constant(sampler.random(_NODE_COUNT).T / np.sqrt(power))[:size]
    # The last axes are: component of the nodes, component of the density, coordinate, node.
    points = (mean[..., None] + factor @ nodes)[..., None, :, :]
    deviations = points - mean[..., None, :, :, None]
    whitened = pt.linalg.solve_triangular(factor[..., None, :, :, :], deviations, lower=True)
    log_terms = (log_weight + log_peak)[..., None, :, None] - (whitened**2).sum(axis=-2) / 2
    log_ratio = power * pt.logsumexp(log_terms, axis=-2) - pt.logsumexp(power * log_terms, axis=-2)
    return pt.logsumexp(log_mass + pt.log(pt.exp(log_ratio).mean(axis=-1)), axis=-1)
