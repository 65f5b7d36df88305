"""The study's tables: estimates, with the sampler's diagnostics."""

from collections.abc import Mapping

import arviz_stats as azs
import pandas as pd

from case_studies.robust_regression.fits import Fit, split_by_mode
from case_studies.robust_regression.problems import Problem


def _compute_interval(fit: Fit, name: str) -> dict[str, float]:
    median, low, high = fit.draws["posterior"][name].quantile([0.5, 0.025, 0.975]).to_numpy()
    return {name: median, f"{name} 2.5%": low, f"{name} 97.5%": high}


def _compute_diagnostics(fit: Fit) -> dict[str, float]:
    free = fit.draws["posterior"].to_dataset()[[rv.name for rv in fit.model.free_RVs]]
    return {
        "divergences": int(fit.draws["sample_stats"]["diverging"].sum()),
        "lowest ESS": int(azs.ess(free).to_dataarray().min()),
        "highest R-hat": float(azs.rhat(free).to_dataarray().max()),
    }


def build_line_table(problem: Problem, fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Return each fit's medians and 95% intervals, above the reference line of the clean data."""
    rows = {
        name: _compute_interval(fit, "slope")
        | _compute_interval(fit, "intercept")
        | _compute_diagnostics(fit)
        for name, fit in fits.items()
    }
    if len(modes := split_by_mode(fits["robust"])) > 1:
        for number, part in enumerate(modes, start=1):
            fraction = {"share of draws": part.size / fits["robust"].size}
            line = _compute_interval(part, "slope") | _compute_interval(part, "intercept")
            rows[f"robust, mode {number}"] = line | fraction
    rows["reference"] = dict(zip(["intercept", "slope"], problem.fit_reference(), strict=True))
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("fit")


def build_schools_table(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Return medians and 95% intervals of the mean effect and of the sd between schools."""
    rows = {
        name: _compute_interval(fit, "mu")
        | _compute_interval(fit, "tau")
        | _compute_diagnostics(fit)
        for name, fit in fits.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("fit")
