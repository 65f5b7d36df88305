"""Run the replicates through joblib, on whatever backend is active."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from case_studies.calibration.designs import DESIGNS, simulate
from case_studies.calibration.fitters import PeerFitter, RefinedFitter

_COLUMNS = ["design", "parameter", "outliers", "method", "replicate", "low", "error", "high"]


class Task(NamedTuple):
    """The fits that share one compilation."""

    design: str
    method: str
    replicate_count: int


def run_task(task: Task, seed: int) -> pd.DataFrame:
    """Return one row for each outlier fraction, replicate and reported parameter.

    `low`, `error` and `high` are the 2.5, 50 and 97.5% posterior quantiles, less the truth.
    """
    design, example = DESIGNS[task.design], simulate(task.design, 0, seed, 0)
    is_refined = task.method == "refined"
    fitter = (
        RefinedFitter(design, example) if is_refined else PeerFitter(design, task.method, example)
    )
    rows = []
    for fraction, replicate in product(design.outlier_fractions, range(task.replicate_count)):
        data = simulate(task.design, fraction, seed, replicate)
        draws = fitter.fit(data, np.random.default_rng([seed, replicate]))
        for name in draws:
            quantiles = np.quantile(draws[name], [0.025, 0.5, 0.975], method="weibull")
            errors = quantiles - design.truth[name]
            rows.append([task.design, name, fraction, task.method, replicate, *errors])
    return pd.DataFrame(rows, columns=_COLUMNS)


def run_tasks(tasks: Sequence[Task], seed: int) -> Iterator[pd.DataFrame]:
    """Yield the results of each task as it finishes."""
    return Parallel(return_as="generator_unordered")(delayed(run_task)(t, seed) for t in tasks)
