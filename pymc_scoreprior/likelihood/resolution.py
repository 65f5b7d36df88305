"""The spread, rounding resolution and ties of continuous data."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import floatX
from pytensor.graph import Constant, graph_inputs
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor import TensorConstant
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph.tensors import INTERPRET


@dataclass(frozen=True)
class DataResolution:
    """The statistics of the data that the degeneracy penalty needs."""

    tie_counts: Tensor
    """For each observation, the number of observations that have its value."""
    largest_tie_mask: Tensor
    """For each observation, whether it has the most frequent value, if any value is repeated."""
    log_shorth_length: Tensor
    """The log of the shortest-half length, summed over the columns that are not constant."""
    dimension: Tensor
    """The number of columns that are not constant."""
    log_resolution: Tensor
    """The log of the smallest difference between distinct values; ``-inf`` without ties."""


def _find_min_positive(values: Tensor) -> Tensor:
    return pt.switch(values > 0, values, np.inf).min(axis=0)


def _build_statistics(rows: Tensor, ndim_supp: int) -> DataResolution:
    is_finite = (abs(rows) < np.inf).all(axis=1)
    # Rows are compared through one generic projection, which is exact for a single column.
    keys = (rows * pt.exp(-pt.sqrt(floatX(pt.arange(rows.shape[1]))))).sum(axis=1)
    keys = pt.switch(is_finite, keys, np.inf)
    ordered = pt.sort(keys)
    tie_counts = pt.searchsorted(ordered, keys, "right") - pt.searchsorted(ordered, keys, "left")
    tie_counts = pt.switch(is_finite, tie_counts, 0)
    max_tie_count = tie_counts.max()

    # The half is longer than the largest tie, so that ties cannot make its length zero.
    span = max_tie_count + (is_finite.sum() - 1 - max_tie_count) // 2
    columns = pt.sort(pt.switch(is_finite[:, None], rows, np.inf), axis=0)
    end_index = pt.arange(rows.shape[0]) + span
    lengths = columns[pt.minimum(end_index, rows.shape[0] - 1)] - columns
    spread = _find_min_positive(pt.switch((end_index < is_finite.sum())[:, None], lengths, 0))

    resolution = _find_min_positive(pt.diff(ordered)) if ndim_supp == 0 else pt.constant(np.inf)
    is_rounded = (max_tie_count > 1) & (resolution < np.inf)
    return DataResolution(
        tie_counts=floatX(tie_counts),
        largest_tie_mask=pt.eq(keys, keys[tie_counts.argmax()]) & (max_tie_count > 1),
        log_shorth_length=pt.switch(spread < np.inf, pt.log(spread), 0).sum(),
        dimension=floatX((spread < np.inf).sum()),
        log_resolution=pt.switch(is_rounded, pt.log(resolution), -np.inf),
    )


def _build_is_unchanged(current: Tensor, stored: np.ndarray) -> Tensor:
    """Return whether two vectors have the same length and values, counting NaN as equal."""
    size = pt.minimum(current.size, stored.size)
    left, right = current[:size], pt.constant(stored)[:size]
    is_equal = pt.eq(left, right) | (pt.isnan(left) & pt.isnan(right))
    return pt.eq(current.size, stored.size) & is_equal.all()


def build_data_resolution(rows: Tensor, ndim_supp: int) -> DataResolution:
    """Return the statistics of ``rows``, a matrix with one observation in each row.

    They are computed once, if the values are known. For ``pm.Data``, the graph recomputes them
    only after ``pm.set_data`` has changed the values.
    """
    symbolic = _build_statistics(rows, ndim_supp)
    if list(explicit_graph_inputs([rows])):
        return symbolic
    fields = list(vars(symbolic).values())
    with np.errstate(all="ignore"):
        stored_rows, *values = pytensor.function([], [rows, *fields], mode=INTERPRET)()
    if all(isinstance(x, Constant) for x in graph_inputs([rows])):
        return DataResolution(*map(pt.constant, values))
    # The constants take the fields' types, whose lengths are free to change.
    constants = [TensorConstant(x.type, value) for x, value in zip(fields, values, strict=True)]
    is_unchanged = _build_is_unchanged(rows.ravel(), stored_rows.ravel())
    return DataResolution(*cast(list[Tensor], pytensor.ifelse(is_unchanged, constants, fields)))
