"""Error and coverage over simulated data sets, with Monte Carlo standard errors."""

import numpy as np
import pandas as pd
from scipy.stats import sem

from case_studies.jeffreys.priors import JEFFREYS, Priors
from case_studies.jeffreys.problems import Problem
from case_studies.jeffreys.quadrature import Summary

SAMPLE_SIZES = (5, 20, 100)
# Data sets integrated at a time, so that the grids stay small.
_BATCH_SIZE = 250


def compare_priors(lomax: Summary, jeffreys: Summary, truth: float) -> dict[str, float]:
    """Return the error and coverage of two priors, paired on the same data sets."""
    fits = {"lomax": lomax, "jeffreys": jeffreys}
    error = {name: (fit.mean - truth) ** 2 for name, fit in fits.items()}
    covered = {
        name: ((fit.lower <= truth) & (truth <= fit.upper)).astype(float)
        for name, fit in fits.items()
    }
    ratio = error["lomax"].mean() / error["jeffreys"].mean()
    # The delta method: these terms have the ratio's mean and, to first order, its variance.
    ratio_terms = ratio + (error["lomax"] - ratio * error["jeffreys"]) / error["jeffreys"].mean()
    terms = {
        **{f"mse_{name}": error[name] for name in fits},
        "mse_ratio": ratio_terms,
        **{f"coverage_{name}": covered[name] for name in fits},
        "coverage_difference": covered["lomax"] - covered["jeffreys"],
    }
    row = {}
    for name, values in terms.items():
        row[name], row[f"{name}_mcse"] = float(values.mean()), float(sem(values))
    return row


def build_performance_table(
    problem: Problem, lomax: Priors, replicates: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Return one row for each sample size and true value, each from data sets of its own."""
    rows = {}
    for n in SAMPLE_SIZES:
        for truth in problem.truths:
            data = problem.simulate_data(truth, rng.standard_normal((replicates, n)))
            rows[problem.label, n, truth] = compare_priors(
                _integrate_in_batches(problem, data, lomax),
                _integrate_in_batches(problem, data, JEFFREYS),
                truth,
            )
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["problem", "n", "truth"])


def _integrate_in_batches(problem: Problem, data: np.ndarray, priors: Priors) -> Summary:
    starts = range(0, len(data), _BATCH_SIZE)
    return Summary(
        *np.hstack([problem.integrate_posterior(data[i : i + _BATCH_SIZE], priors) for i in starts])
    )
