"""Run the tempered chains of a mixture, for its posterior or for its marginal likelihood."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import scipy
import xarray as xr

from ..direct_sampling import SamplerOptions
from .components import relabel
from .specification import Specification
from .tempering import Chain, Run

_log = logging.getLogger("pymc")

# The convergence criteria of Vehtari et al. (2021).
_MAX_RHAT, _MIN_ESS_PER_CHAIN = 1.01, 100
# In a short run, noise alone gives an R-hat of up to 1 plus this over the number of draws.
_RHAT_NOISE = 5.0
_MAX_CYCLES_PER_DRAW = 32
# Large data get fewer cycles for each draw: at most this many over the number of values.
_MAX_VALUES_PER_DRAW = 100_000


def _map_chains(function: Callable, arguments: Sequence, cores: int) -> list[Any]:
    """Apply `function` in threads, which run in parallel since the kernel releases the GIL."""
    with ThreadPoolExecutor(cores) as executor:
        return list(executor.map(function, arguments))


def _create_chains(
    specification: Specification,
    component_count: int,
    options: SamplerOptions,
    rng: np.random.Generator,
) -> list[Chain]:
    create_chain = partial(Chain, specification, component_count, options.tune)
    return _map_chains(create_chain, rng.spawn(options.chains), options.cores)


def _run_chains(chains: list[Chain], options: SamplerOptions, cycles_per_draw: int) -> list[Run]:
    run_chain = partial(Chain.run, draw_count=options.draws, cycles_per_draw=cycles_per_draw)
    return _map_chains(run_chain, chains, options.cores)


def draw_posterior(
    specification: Specification,
    component_count: int,
    options: SamplerOptions,
    rng: np.random.Generator,
) -> xr.Dataset:
    """Return relabelled draws. The chains continue with more thinning until they have converged."""
    chains = _create_chains(specification, component_count, options, rng)
    max_cycles = min(_MAX_VALUES_PER_DRAW // specification.rows.size, _MAX_CYCLES_PER_DRAW)
    cycles = 1
    while True:
        runs = _run_chains(chains, options, cycles)
        posterior = relabel(_build_posterior(specification, runs), specification.rows)
        shortfall = _compute_shortfall(posterior)
        if not shortfall > 1 or cycles >= max_cycles:
            break
        cycles = min(int(np.ceil(2 * shortfall * cycles)), max_cycles)
    if shortfall > 1 and options.compute_convergence_checks:
        _log.warning(
            "The mixture's chains have not converged. Check R-hat and the ESS, and raise `draws` "
            "and `tune`, or lower `components`."
        )
    return posterior


def estimate_log_marginal_likelihood(
    specification: Specification,
    component_count: int,
    options: SamplerOptions,
    rng: np.random.Generator,
) -> dict[str, float]:
    """Return the mean of the independent chains' estimates, and its standard error."""
    runs = _run_chains(_create_chains(specification, component_count, options, rng), options, 1)
    estimates = [run.log_marginal_likelihood for run in runs]
    return {"log_marginal_likelihood": np.mean(estimates), "mcse": scipy.stats.sem(estimates)}


def _compute_shortfall(posterior: xr.Dataset) -> float:
    """Return about how many times longer the chains must be to meet the convergence criteria."""
    import arviz_stats as azs  # Slow to import.

    chain_count, draw_count = posterior.sizes["chain"], posterior.sizes["draw"]
    # The weight of a single component is constant.
    names = ["mu", "sigma", "weight"] if posterior.sizes["component"] > 1 else ["mu", "sigma"]
    ess = min(float(each.min()) for each in azs.ess(posterior[names]).data_vars.values())
    shortfall = chain_count * min(_MIN_ESS_PER_CHAIN, draw_count / 4) / ess
    if chain_count == 1:
        return shortfall
    rhat = max(float(each.max()) for each in azs.rhat(posterior[names]).data_vars.values())
    return max(shortfall, (rhat - 1) / max(_MAX_RHAT - 1, _RHAT_NOISE / draw_count))


def _build_posterior(specification: Specification, runs: list[Run]) -> xr.Dataset:
    """Return the draws of `runs` as the variables of the PyMC model."""
    weight, mean, unfloored = map(np.stack, zip(*(run.draws for run in runs), strict=True))
    variance = np.diagonal(unfloored, axis1=-2, axis2=-1)
    sigma = np.sqrt(variance + specification.variance_floor)
    dims = ("chain", "draw", "component")
    vector_dims, matrix_dims = (*dims, "feature"), (*dims, "feature", "other_feature")
    posterior = xr.Dataset(
        {
            "weight": (dims, weight),
            "mu": (vector_dims, mean),
            "variance": (vector_dims, variance),
            "sigma": (vector_dims, sigma),
        }
    )
    if not specification.is_multivariate:
        return posterior.isel(feature=0)
    covariance = unfloored + np.diag(specification.variance_floor)
    return posterior.assign(
        correlation_factor=(
            matrix_dims,
            np.linalg.cholesky(unfloored) / variance[..., None] ** 0.5,
        ),
        covariance=(matrix_dims, covariance),
    )
