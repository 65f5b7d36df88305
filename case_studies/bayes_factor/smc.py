"""The marginal likelihood from ``pm.sample_smc``."""

import numpy as np
import pymc as pm

# Independent Metropolis-Hastings, which is PyMC's default, and a random walk.
KERNELS = {"IMH": pm.smc.IMH, "MH": pm.smc.MH}


def sample_log_evidences(
    model: pm.Model, kernel: str, *, draws: int, chains: int, rng: np.random.Generator
) -> np.ndarray:
    """Return one log marginal likelihood from each chain. ``kernel`` is a key of ``KERNELS``."""
    result = pm.sample_smc(
        draws,
        kernel=KERNELS[kernel],
        chains=chains,
        cores=1,
        model=model,
        random_seed=rng,
        progressbar=False,
        compute_convergence_checks=False,
    )
    # A chain records NaN at every stage but its last, and chains differ in their number of stages.
    stages = result["sample_stats"]["log_marginal_likelihood"].to_numpy()
    values = np.hstack(list(stages.flat)).astype(float)
    return values[~np.isnan(values)]
