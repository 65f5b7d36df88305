"""Summarise the replicates."""

import numpy as np
import pandas as pd

CELL = ["design", "parameter", "outliers"]
RIVALS = ["ordinary", "mixture", "heavy-tailed", "density power"]


def _summarise_cell(rows: pd.DataFrame) -> pd.Series:
    count, covered = len(rows), ((rows["low"] < 0) & (rows["high"] > 0)).mean()

    def estimate_median(name: str, values: pd.Series) -> dict[str, float]:
        # The standard error of a median, from the order statistics one such error either side.
        low, mid, high = values.quantile(0.5 + np.array([-0.5, 0, 0.5]) / np.sqrt(count))
        return {name: mid, f"{name}_se": (high - low) / 2}

    squares = rows["error"] ** 2
    rmse = np.sqrt(squares.mean())
    return pd.Series(
        {
            "replicates": count,
            "coverage": 100 * covered,
            "coverage_se": 100 * np.sqrt(covered * (1 - covered) / count),
            **estimate_median("width", rows["high"] - rows["low"]),
            "rmse": rmse,
            "rmse_se": squares.sem() / (2 * rmse),
            "bias": rows["error"].mean(),
        }
    )


def summarise_cells(replicates: pd.DataFrame) -> pd.DataFrame:
    """Return coverage in percent, median width and error, with standard errors."""
    return replicates.groupby([*CELL, "method"], sort=False).apply(
        _summarise_cell, include_groups=False
    )


def compare_methods(table: pd.DataFrame) -> pd.DataFrame:
    """Set the refined fit beside the oracle and the rivals, with one row for each cell."""
    wide = table.unstack("method", sort=False)
    result = wide["coverage"].add_prefix("coverage: ")
    result["width / oracle"] = wide["width", "refined"] / wide["width", "oracle"]
    for method in ["refined", *RIVALS]:
        result[f"rmse / oracle: {method}"] = wide["rmse", method] / wide["rmse", "oracle"]
    return result
