"""An independent sampler for the ordinary mixture: allocations, then each parameter on a grid."""

import numpy as np
import xarray as xr
from scipy import stats


def run_gibbs_sampler(y, components, step, sweeps, rng, start=None):
    """Return draws under the paper's priors. The grids are cells of known prior mass.

    It can stay in a minor mode for thousands of sweeps. ``start`` gives means in the main one.
    """

    def draw_indices(logs):
        cumulative = np.exp(logs - logs.max(axis=-1, keepdims=True)).cumsum(axis=-1)
        return (cumulative < rng.random((len(logs), 1)) * cumulative[:, -1:]).sum(axis=-1)

    tail = np.geomspace(1, 1e4, 40) * (y.max() + 1)
    edges = np.r_[
        -tail[::-1], np.linspace(-y.max(), 0, 40)[:-1], np.linspace(0, y.max(), 600), tail
    ]
    means = (edges[1:] + edges[:-1]) / 2
    mean_prior = np.log(np.diff(np.sign(edges) * stats.lomax.cdf(abs(edges), 1)))
    log_variances = np.linspace(-10, 14, 300)
    variances = np.exp(log_variances) + step**2 / 4
    variance_prior = stats.logistic.logpdf(log_variances)

    weight = np.full(components, 1 / components)
    mu, variance = np.quantile(y, np.linspace(0.2, 0.8, components)), np.full(components, y.var())
    if start is not None:
        mu, variance = np.array(start), np.ones(components)
    draws = []
    for _ in range(sweeps):
        z = draw_indices(
            np.log(weight) - np.log(variance) / 2 - (y[:, None] - mu) ** 2 / (2 * variance)
        )
        n, first, second = (np.bincount(z, y**p, components)[:, None] for p in range(3))
        weight = rng.dirichlet(1 + n[:, 0])
        mu = means[
            draw_indices(mean_prior + (first * means - n * means**2 / 2) / variance[:, None])
        ]
        squares = second - 2 * first * mu[:, None] + n * mu[:, None] ** 2
        variance = variances[
            draw_indices(variance_prior - n / 2 * np.log(variances) - squares / (2 * variances))
        ]
        draws.append([weight, mu, np.sqrt(variance)])
    kept = np.moveaxis(draws[sweeps // 10 :], 1, 0)[:, None]
    dims = ("chain", "draw", "component")
    return xr.Dataset({k: (dims, v) for k, v in zip(["weight", "mu", "sigma"], kept, strict=True)})
