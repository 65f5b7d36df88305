"""The fits to the true and the contaminated velocities, and how far the errors move them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from case_studies.galaxy.data import load_contaminated_velocities, load_velocities
from case_studies.galaxy.fits import Fit, fit_mixture


class Case(NamedTuple):
    likelihood: str
    component_count: int
    data: str


DATA = {"true": load_velocities, "contaminated": load_contaminated_velocities}
CASES = [
    Case(likelihood, component_count, data)
    for likelihood, component_count in [("ordinary", 3), ("ordinary", 4), ("robust", 3)]
    for data in DATA
]


def fit_case(case: Case, seed: Any, **options: Any) -> Fit:
    is_robust = case.likelihood == "robust"
    return fit_mixture(DATA[case.data](), case.component_count, seed, robust=is_robust, **options)


def compute_total_variation(first: Fit, second: Fit) -> float:
    """Return the probability that must move to turn one mean density into the other."""
    # Integrating the overlap needs no grid far out, where only one of them has mass.
    grid = np.linspace(-20, 60, 801)
    overlap = np.minimum(first.compute_mean_density(grid), second.compute_mean_density(grid))
    return float(1 - np.trapezoid(overlap, grid))


def build_shift_table(fits: Mapping[Case, Fit]) -> pd.DataFrame:
    """Return each fit's probability above 30 and 40, and its distance from that to true data."""
    rows = {}
    for case, fit in fits.items():
        weight, mu, sigma = (fit.posterior[name] for name in ("weight", "mu", "sigma"))
        rows[case] = {
            f"above {limit}": float(
                (weight * special.ndtr((mu - limit) / sigma)).sum("component").mean()
            )
            for limit in (30, 40)
        }
        clean = fits.get(case._replace(data="true"), fit)
        rows[case] |= {"moved": np.nan if clean is fit else compute_total_variation(fit, clean)}
        rows[case] |= fit.compute_diagnostics()
    names = ["likelihood", "components", "data"]
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(names)
