"""One data set fitted twice: by the study's quadrature and by ``pm.sample``."""

import arviz_stats as azs
import numpy as np
import pandas as pd
import pymc as pm

from case_studies.jeffreys.priors import Priors
from case_studies.jeffreys.problems import Problem
from case_studies.jeffreys.quadrature import LEVELS

# Few data and a truth near the priors' scale, so that a wrong prior would show.
SAMPLE_SIZE, TRUTH = 5, 1.0


def build_check_table(
    problem: Problem, lomax: Priors, draws: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Return the sampled and exact mean and interval. ``z`` is their difference over ``mcse``."""
    y = problem.simulate_data(TRUTH, rng.standard_normal(SAMPLE_SIZE))
    result = pm.sample(
        draws,
        tune=500,
        chains=2,
        cores=1,
        target_accept=0.95,
        model=problem.build_model(y),
        random_seed=rng,
        # Named, so that a seed gives the same draws whether or not nutpie is installed.
        nuts_sampler="pymc",
        progressbar=False,
        compute_convergence_checks=False,
    )
    values = result["posterior"][problem.parameter]
    errors = [azs.mcse(values, method="mean")]
    errors += [azs.mcse(values, method="quantile", prob=level) for level in LEVELS]
    table = pd.DataFrame(
        {
            "problem": problem.label,
            "quantity": ["mean", *(f"{level:.1%}" for level in LEVELS)],
            "sampled": [float(values.mean()), *np.quantile(values, LEVELS)],
            "mcse": [float(error) for error in errors],
            "exact": np.ravel(problem.integrate_posterior(y[None], lomax)),
        }
    )
    table["z"] = (table["sampled"] - table["exact"]) / table["mcse"]
    table["divergences"] = int(result["sample_stats"]["diverging"].sum())
    return table.set_index(["problem", "quantity"])
