"""Tables that compare numbers of components."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from case_studies.galaxy.criteria import Estimate, LeaveOneOut, compute_dic
from case_studies.galaxy.fits import PAPER_PRIORS, Fit
from models import mixture

# The first is what the paper's priors mean for velocities in km/s.
OTHER_PRIORS: dict[str, dict[str, Any]] = {
    "centre 0, scale 0.001": {"centre": 0.0, "scale": 0.001},
    "centre 0, scale 10": {"centre": 0.0, "scale": 10.0},
    "centre 20, scale 5": {"centre": 20.0, "scale": 5.0},
    "default": {},
}


def _build_columns(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.value, f"{name} mcse": estimate.mcse}


def _estimate_log_marginal(values: np.ndarray, component_count: int, **options: Any) -> Estimate:
    row = mixture.compare_components(values, [component_count], **PAPER_PRIORS, **options).iloc[0]
    return Estimate(row["log_marginal_likelihood"], row["mcse"])


def build_criteria_table(fits: Sequence[Fit], **options: Any) -> pd.DataFrame:
    """Return DIC, leave-one-out and the log marginal likelihood of fits to the same values.

    Where importance sampling fails, an observation is `refitted`: its predictive density is the
    ratio of the marginal likelihoods with and without it. `options` go to `compare_components`.
    """
    rows = {}
    for fit in fits:
        count, loo = fit.component_count, LeaveOneOut(fit.draws)
        marginal = _estimate_log_marginal(fit.values, count, **options)
        deletions = [
            _estimate_log_marginal(np.delete(fit.values, index), count, **options)
            for index in loo.unreliable
        ]
        reliable = loo.sum_reliable_terms()
        value = reliable.value + sum(marginal.value - each.value for each in deletions)
        errors = [reliable.mcse, len(deletions) * marginal.mcse, *(each.mcse for each in deletions)]
        rows[count] = (
            _build_columns("DIC", compute_dic(fit.draws["log_likelihood"].to_dataset()["y"]))
            | _build_columns("LOO", Estimate(value, float(np.linalg.norm(errors))))
            | _build_columns("log marginal", marginal)
            | {"occupied": float(fit.posterior["occupied"].mean()), "refitted": len(deletions)}
            | fit.compute_diagnostics()
        )
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("components")


def build_sensitivity_table(
    values: np.ndarray, component_counts: Sequence[int], **options: Any
) -> pd.DataFrame:
    """Return the table of `compare_components`, with `options`, under each of `OTHER_PRIORS`."""
    tables = {
        name: mixture.compare_components(values, component_counts, **priors, **options)
        for name, priors in OTHER_PRIORS.items()
    }
    return pd.concat(tables, names=["priors"])
