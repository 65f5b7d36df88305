"""Tables of how well simulated mixtures are recovered."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from case_studies.galaxy.data import TRUTHS, Truth
from case_studies.galaxy.fits import Fit
from models import mixture

ROW_COUNT = 200
# This gives each log marginal likelihood an error near 0.2.
_COMPARISON_DRAW_COUNT = 200


def build_parameter_table(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Return each true value with its median and 95% interval. `fits` has the keys of `TRUTHS`."""
    rows = {}
    for name, fit in fits.items():
        diagnostics = fit.compute_diagnostics()
        for parameter, values in TRUTHS[name]._asdict().items():
            levels = fit.posterior[parameter].quantile([0.5, 0.025, 0.975], ["chain", "draw"])
            for index, (median, lower, upper) in enumerate(levels.to_numpy().T):
                row = {"truth": values[index], "median": median, "2.5%": lower, "97.5%": upper}
                row["covered"] = lower < values[index] < upper
                rows[name, f"{parameter}[{index}]"] = row | diagnostics
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["mixture", "parameter"])


def count_choices(truth: Truth, replicate_count: int, rng: np.random.Generator) -> dict[str, float]:
    """Compare the true number of components with one fewer and one more, on new data sets.

    Returns how often each has the highest marginal likelihood under the default priors, and the
    median log Bayes factors.
    """
    count, log_marginals = len(truth.mu), np.empty((replicate_count, 3))
    for row in log_marginals:
        row[:] = mixture.compare_components(
            truth.simulate_values(ROW_COUNT, rng),
            [count - 1, count, count + 1],
            draws=_COMPARISON_DRAW_COUNT,
            random_seed=rng,
        )["log_marginal_likelihood"]
    choice_counts = np.bincount(log_marginals.argmax(axis=1), minlength=3)
    log_factors = np.median(log_marginals[:, [1]] - log_marginals[:, [0, 2]], axis=0)
    names = ["one fewer", "true", "one more", "log factor over fewer", "log factor over more"]
    return dict(zip(names, [*choice_counts, *log_factors], strict=True))
