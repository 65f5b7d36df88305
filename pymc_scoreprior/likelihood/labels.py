"""Give arrays the dims and coords of a model's variables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pymc.model.core import BaseModel
from pytensor.graph import ancestors

from pymc_scoreprior.graph.tensors import INTERPRET
from pymc_scoreprior.likelihood.discovery import get_user_name


def build_coords(model: BaseModel, name: str, shape: tuple[int, ...]) -> dict[str, Any]:
    """Return the coordinates of the leading axes of a variable, named as ArviZ names them."""
    dims = model.named_vars_to_dims.get(name) or [None] * len(shape)
    axes = {}
    for i, (dim, length) in enumerate(zip(dims, shape, strict=False)):
        labels = model.coords.get(dim)
        axes[dim or f"{name}_dim_{i}"] = np.arange(length) if labels is None else list(labels)
    return axes


def transpose_like_model(model: BaseModel, name: str, array: xr.DataArray) -> xr.DataArray:
    """Return ``array`` with ``chain`` and ``draw`` first, then the axes of the model's variable.

    Axes that do not have the model's dimension names keep their order.
    """
    sample_dims = [dim for dim in ("chain", "draw") if dim in array.dims]
    array = array.transpose(*sample_dims, ...)
    dims = list(build_coords(model, name, array.shape[len(sample_dims) :]))
    if set(dims) != set(array.dims) - set(sample_dims):
        return array
    return array.transpose(*sample_dims, *dims)


def align_with_model(model: BaseModel, name: str, array: xr.DataArray) -> xr.DataArray:
    """Return ``array`` in the model's order of dimensions, and of labels along each."""
    array = transpose_like_model(model, name, array)
    for dim, index in array.indexes.items():
        labels = model.coords.get(str(dim))
        if labels is None or not index.is_unique or len(labels) != len(index):
            continue
        positions = index.get_indexer(pd.Index(labels, tupleize_cols=False))
        is_permutation = (np.sort(positions) == np.arange(len(index))).all()
        if is_permutation and (np.diff(positions) < 0).any():
            array = array.isel({dim: positions})
    return array


def build_index(model: BaseModel, name: str, shape: tuple[int, ...]) -> pd.Index:
    """Return a label for each element of those axes, flattened, as in the user's data."""
    stem = get_user_name(model, name)
    if stem != name:
        # PyMC puts the variable together as `y[kept] = y_observed`.
        nodes = (v.owner for v in ancestors([model[stem]]) if v.owner)
        join = next(node for node in nodes if model[name] in node.inputs)
        kept = join.inputs[-1].eval(mode=INTERPRET)
        if (kept.sum(),) == shape:
            return build_index(model, stem, kept.shape)[kept.ravel()]
    axes = build_coords(model, name, shape)
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    return index if len(axes) > 1 else index.get_level_values(0)


def build_dataset(model: BaseModel, arrays: Mapping[str, Any], dim: str, coords: Any) -> xr.Dataset:
    """Return the variables as a dataset. Each has one extra axis in front, called ``dim``."""
    variables = {}
    for name, values in arrays.items():
        axes = {dim: coords} | build_coords(model, name, np.shape(values)[1:])
        variables[name] = xr.DataArray(values, axes, list(axes))
    return xr.Dataset(variables)
