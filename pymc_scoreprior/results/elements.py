"""Split variables into their labelled scalar elements."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

SAMPLE_DIMS = ("chain", "draw")
# By default, a variable with more elements is left out: it has one for each row or group.
_MAX_DEFAULT_SIZE = 12


def format_label(label: Any) -> str:
    """Return a label as text, with the parts of a tuple joined by commas."""
    return ", ".join(map(format_label, label)) if isinstance(label, tuple) else str(label)


def format_labels(index: pd.Index) -> list[str]:
    """Return each label as text. Dates at midnight are shown without the time."""
    if isinstance(index, pd.MultiIndex):
        levels = [format_labels(index.get_level_values(level)) for level in range(index.nlevels)]
        return [format_label(parts) for parts in zip(*levels, strict=True)]
    labels = index.astype(str) if isinstance(index, pd.DatetimeIndex) else index
    return [format_label(label) for label in labels]


def select_variables(
    data: xr.Dataset,
    var_names: str | Sequence[str] | None,
    sample_dims: Sequence[Any],
    max_size: int = _MAX_DEFAULT_SIZE,
) -> list[str]:
    """Return `var_names` as a list.

    The default is the variables with at most `max_size` elements, or all if there is none.
    """
    known = [str(name) for name in data.data_vars]
    if var_names is None:
        sample_count = math.prod(data.sizes[dim] for dim in sample_dims)
        small = [name for name in known if data[name].size <= max_size * sample_count]
        return small or known
    names = [var_names] if isinstance(var_names, str) else list(var_names)
    if not names or not set(names) <= set(known):
        raise ValueError(f"`var_names` must name some of {known}, not {names}.")
    return names


def split_elements(
    data: xr.Dataset, var_names: str | Sequence[str] | None, sample_dims: Sequence[Any]
) -> dict[str, np.ndarray]:
    """Return a vector along `sample_dims` for each element, under a label such as `slope[age]`."""
    elements = {}
    for name in select_variables(data, var_names, sample_dims):
        array = data[name].transpose(..., *sample_dims)
        indexes = [array.get_index(dim) for dim in array.dims if dim not in sample_dims]
        values = array.values
        for position in np.ndindex(*map(len, indexes)):
            coords = tuple(index[i] for index, i in zip(indexes, position, strict=True))
            label = f"{name}[{format_label(coords)}]" if coords else name
            if label in elements:  # The coordinate has duplicates.
                label = f"{label} at {format_label(position)}"
            elements[label] = values[position].ravel()
    return elements
