"""Read and check the arguments of the ready models."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

import pymc_scoreprior as sp


def read_vector(values: Any, name: str) -> np.ndarray:
    """Return the argument `name` as a vector of finite floats that is not empty."""
    vector = sp.read_array(values, name, require_finite=True)
    if vector.ndim != 1 or vector.size == 0:
        raise ValueError(
            f"`{name}` must be one-dimensional and not empty, but has shape {vector.shape}. Pass "
            "one column, with one value for each row."
        )
    return vector


def read_table(values: Any, name: str) -> pd.DataFrame:
    """Return a vector or a table of finite numbers as a table, with its column labels."""
    array = sp.read_array(values, name, require_finite=True)
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(
            f"`{name}` must be a vector or a table that is not empty, but has shape "
            f"{array.shape}. Pass one row for each observation."
        )
    table = pd.DataFrame(array)
    if isinstance(values, pd.Series | pd.DataFrame):
        table.columns = pd.DataFrame(values).columns.to_flat_index()
    validate_distinct(table.columns, f"The columns of `{name}`", "Rename or drop one of them.")
    return table


def read_row_labels(arguments: Mapping[str, Any]) -> pd.Index:
    """Return the index that the pandas objects among `arguments` share, or else 0, 1, 2, ...

    Raises an error if the arguments differ in length or in index.
    """
    lengths = {name: len(values) for name, values in arguments.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(
            f"The arguments differ in length: {lengths}. Give each one value for every row."
        )
    indexes = {
        name: values.index
        for name, values in arguments.items()
        if isinstance(values, pd.Series | pd.DataFrame)
    }
    default = pd.RangeIndex(max(lengths.values()))
    first_name, first_index = next(iter(indexes.items()), ("", default))
    for name, index in indexes.items():
        if not index.equals(first_index):
            position = np.argmax(index.to_flat_index() != first_index.to_flat_index())
            raise ValueError(
                f"`{name}` and `{first_name}` have different indexes, first at position "
                f"{position}. Take them from one table, or align them with `reindex`."
            )
    return first_index if first_index.is_unique and first_index.nlevels == 1 else default


def validate_distinct(labels: pd.Index, subject: str, remedy: str) -> None:
    """Raise an error that names the first repeated entry of `labels`."""
    if labels.has_duplicates:
        position = labels.duplicated().argmax()
        raise ValueError(
            f"{subject} must be distinct, but {labels[position]!r} is repeated at index "
            f"{position}. {remedy}"
        )


def validate_rows(is_valid: np.ndarray, values: np.ndarray, requirement: str, remedy: str) -> None:
    """Raise an error that gives the first of `values` for which `is_valid` is false."""
    if not is_valid.all():
        index = np.argmin(is_valid)
        raise ValueError(f"{requirement}, but is {values[index]:g} at index {index}. {remedy}")


def validate_scale(scale: Any) -> None:
    """Raise an error unless the argument `scale` is `None`, or is positive and finite."""
    if scale is None:
        return
    array = sp.read_array(scale, "scale")
    if not ((array > 0) & np.isfinite(array)).all():
        raise ValueError(
            f"`scale` must be positive and finite, not {scale}. Leave it out to take the scale "
            "from the data."
        )


def validate_count(value: Any, name: str, minimum: int = 1) -> None:
    """Raise an error unless the argument `name` is an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < minimum:
        raise ValueError(f"`{name}` must be an integer of at least {minimum}, not {value!r}.")


def validate_probability(prob: float) -> None:
    if not 0 < prob < 1:
        raise ValueError(f"`prob` must be between 0 and 1, such as 0.95, not {prob}.")
