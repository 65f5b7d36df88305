"""The study's tables: sampled beside exact Bayes factors, and their sensitivity to the scale."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.stats import sem

from case_studies.bayes_factor.comparisons import COMPARISONS, Comparison
from case_studies.bayes_factor.smc import sample_log_evidences


def sample_comparison(
    comparison: Comparison,
    scale: float,
    kernel: str,
    *,
    draws: int,
    chains: int,
    rng: np.random.Generator,
) -> dict[str, float | str]:
    """Return the log Bayes factor and its two terms, with errors from the spread of the chains."""
    row: dict[str, float | str] = {"comparison": comparison.label, "scale": scale, "kernel": kernel}
    estimates = []
    for name, hypothesis in {"first": comparison.first, "second": comparison.second}.items():
        model = hypothesis.build_model(comparison.y, scale)
        values = sample_log_evidences(model, kernel, draws=draws, chains=chains, rng=rng)
        estimates.append(values)
        row[f"{name}_sampled"], row[f"{name}_mcse"] = values.mean(), sem(values)
        row[f"{name}_exact"] = hypothesis.compute_log_evidence(comparison.y, scale)
    first, second = estimates
    sampled, mcse = first.mean() - second.mean(), np.hypot(sem(first), sem(second))
    exact = comparison.compute_log_factor(scale)
    return row | {"sampled": sampled, "mcse": mcse, "exact": exact, "z": (sampled - exact) / mcse}


def build_sensitivity_table(scales: Iterable[float]) -> pd.DataFrame:
    """Return the exact Bayes factors, by scale (rows) and comparison (columns)."""
    rows = {
        scale: {pair.label: np.exp(pair.compute_log_factor(scale)) for pair in COMPARISONS}
        for scale in scales
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("scale")
