"""A mixture's data and prior settings, checked."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

import pymc_scoreprior as sp

from ..inputs import read_row_labels, read_table, validate_scale
from ..scales import estimate_spread

# An iteration of the sampler costs the fifth power of the column count, and more are needed.
MAX_COLUMN_COUNT = 10
# Values within this relative distance are tied, as 0.1 + 0.2 and 0.3 are.
_TIE_TOLERANCE = 1e-14


@dataclass(frozen=True)
class Specification:
    """`rows` has shape (observation, feature). The prior settings have one value a feature."""

    rows: np.ndarray
    row_labels: pd.Index
    feature_labels: pd.Index
    centre: np.ndarray
    scale: np.ndarray
    step: np.ndarray

    @property
    def is_multivariate(self) -> bool:
        return len(self.feature_labels) > 1

    @property
    def variance_floor(self) -> np.ndarray:
        return (self.step / 2) ** 2

    def select_rows(self, is_selected: np.ndarray) -> Specification:
        return replace(self, rows=self.rows[is_selected], row_labels=self.row_labels[is_selected])


def read_specification(values: Any, centre: Any, scale: Any, step: Any) -> Specification:
    """Check the arguments of `mixture.build_model`, and fill in their defaults."""
    table = read_table(values, "values")
    rows = table.to_numpy()
    _validate_columns(table)
    validate_scale(scale)
    resolution = np.array([_find_resolution(column) for column in rows.T])
    steps = _read_setting(step, "step", table.columns, resolution)
    if (steps < 0).any() or ((steps == 0) & (resolution > 0)).any():
        raise ValueError(
            f"`step` must not be negative, and must be positive if values are tied, but is {step}. "
            "Give the unit of rounding, or leave `step` out to read it from the data."
        )
    return Specification(
        rows=rows,
        row_labels=read_row_labels({"values": values}),
        feature_labels=table.columns,
        centre=_read_setting(centre, "centre", table.columns, np.median(rows, axis=0)),
        scale=_read_setting(scale, "scale", table.columns, estimate_spread(rows)),
        step=steps,
    )


def _validate_columns(table: pd.DataFrame) -> None:
    rows, column_count = table.to_numpy(), table.shape[1]
    if column_count > MAX_COLUMN_COUNT:
        raise ValueError(
            f"`values` has {column_count} columns, and the limit is {MAX_COLUMN_COUNT}. Pass one "
            "row for each observation, and select columns or take principal components."
        )
    is_constant = np.ptp(rows, axis=0) <= _TIE_TOLERANCE * abs(rows).max(axis=0)
    if is_constant.any():
        raise ValueError(
            "Each column of `values` needs at least two different numbers, but column "
            f"{table.columns[is_constant.argmax()]!r} is constant. Drop it, or pass more rows."
        )
    standardised = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    for count in range(2, column_count + 1):
        if np.linalg.matrix_rank(standardised[:, :count], rtol=1e-12) < count:
            raise ValueError(
                f"Column {table.columns[count - 1]!r} of `values` is a linear function of the "
                "columns before it, so the covariance is singular. Drop it, or pass more rows."
            )


def _read_setting(value: Any, name: str, columns: pd.Index, default: np.ndarray) -> np.ndarray:
    """Return one number for each of `columns`. A Series is matched to them by its index."""
    if value is None:
        return default
    if isinstance(value, pd.Series):
        value = value.reindex(columns)
    array = sp.read_array(value, name)
    if array.shape not in ((), (len(columns),)) or not np.isfinite(array).all():
        raise ValueError(
            f"`{name}` must be a finite number, or one for each of the columns {list(columns)} of "
            f"`values`, but is {array}."
        )
    return np.full(len(columns), array)


def _find_resolution(column: np.ndarray) -> float:
    """Return the smallest difference between distinct values if any are tied, and otherwise 0."""
    ordered = np.sort(column)
    differences = np.diff(ordered)
    is_tied = differences <= _TIE_TOLERANCE * abs(ordered[1:])
    return float(differences[~is_tied].min()) if is_tied.any() else 0.0
