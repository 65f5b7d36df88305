"""A mixture's marginal likelihood without its sampler: a sum over every allocation of the rows."""

from functools import cache
from itertools import product

import numpy as np
from scipy import special, stats


@cache
def integrate_cluster(values, centre, scale, step):
    """Integrate one cluster's likelihood over cells of `mu` and nodes of the log variance."""
    y, spacing = np.array(values), 0.25
    variance = scale**2 * np.exp(np.arange(-20, 45, spacing))[:, None]
    sigma = np.sqrt(variance + step**2 / 4)
    sd = sigma / np.sqrt(len(y))
    # Given the variance, the likelihood is Normal in mu, so each cell's mean height is exact.
    offsets = scale * np.sinh(np.linspace(-22, 22, 601))
    edges = np.union1d(centre + offsets, y.mean() + offsets / 10)
    cdf = np.sign(edges - centre) * stats.lomax.cdf(abs(edges - centre), 1, scale=scale) / 2
    heights = np.diff(special.ndtr((edges - y.mean()) / sd)) / np.diff(edges)
    log_terms = stats.norm.logpdf(y, y.mean(), sigma).sum(axis=1, keepdims=True)
    log_terms += np.log(np.sqrt(2 * np.pi) * sd * spacing * variance)
    log_terms += stats.lomax.logpdf(variance, 1, scale=scale**2)
    return special.logsumexp(log_terms[:, 0], b=heights @ np.diff(cdf))


def enumerate_log_marginal(values, component_count, centre, scale, step=0.0):
    y, log_terms = np.array(values), []
    for labels in map(np.array, product(range(component_count), repeat=len(y))):
        # Polya's urn gives the probability of these labels under uniform Dirichlet weights.
        urn = [(1 + (labels[:i] == z).sum()) / (component_count + i) for i, z in enumerate(labels)]
        parts = [integrate_cluster(tuple(y[labels == z]), centre, scale, step) for z in set(labels)]
        log_terms.append(np.log(urn).sum() + sum(parts))
    return special.logsumexp(log_terms)
