"""Turn data, in any container, into floats with NaN for the missing values."""

from datetime import date, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pymc.data import MinibatchOp
from pymc.model.core import is_valid_observed
from pymc.util import check_dist_not_registered
from pytensor.compile.mode import Mode
from pytensor.graph import Variable, ancestors
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.distributions import validate_distribution
from pymc_scoreprior.graph.tensors import INTERPRET

_MAX_LISTED_INDEXES = 5
_NUMBER_TYPES = (Real, Decimal, np.bool_)
_TIME_TYPES = (date, timedelta, np.datetime64, np.timedelta64, pd.Period)


def format_indexes(mask: np.ndarray) -> str:
    """Return the number of true entries of ``mask`` and their first indexes, for an error."""
    indexes = np.argwhere(np.atleast_1d(mask))
    shown = indexes[:_MAX_LISTED_INDEXES].tolist()
    labels = [str(index[0] if len(index) == 1 else tuple(index)) for index in shown]
    if len(indexes) == 1:
        return f"index {labels[0]}"
    if len(indexes) > len(shown):
        labels.append("...")
    return f"{len(indexes)} indexes ({', '.join(labels)})"


def read_array(data: Any, name: str = "data", *, require_finite: bool = False) -> np.ndarray:
    """Return data as a new float64 array, with NaN for each missing value.

    `Holder` reads ``observed`` with this function.

    Parameters
    ----------
    data
        Real numbers or booleans in a list, or in a NumPy, pandas, xarray or Arrow container.
        NaN, ``None``, ``pd.NA``, nulls and masked entries are missing values.
    name
        The argument's name, for error messages.
    require_finite
        Raise an error that gives the indexes of any missing or infinite values.

    Raises
    ------
    TypeError
        For text, complex numbers, dates and durations. The last two have no natural unit.
    ValueError
        For rows of unequal length, and for the values that ``require_finite`` rules out.

    Examples
    --------
    >>> read_array([1, None, True]).tolist()
    [1.0, nan, 1.0]
    """
    try:
        values = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"`{name}` must be rectangular. Pad short rows with NaN.") from error
    is_missing = np.asarray(pd.isna(values))
    if np.ma.isMaskedArray(data):
        is_missing = is_missing | np.ma.getmaskarray(data)

    types = set(map(type, values[~is_missing])) if values.dtype == object else {values.dtype.type}
    if any(issubclass(each, _TIME_TYPES) for each in types):
        missing = f" It is missing at {format_indexes(is_missing)}." if is_missing.any() else ""
        raise TypeError(
            f"`{name}` must be numbers, but holds dates or durations.{missing} Choose a unit, as "
            "in `(dates - dates.min()) / pandas.Timedelta(days=1)`, which turns NaT into NaN."
        )
    if not all(issubclass(each, _NUMBER_TYPES) for each in types):
        raise TypeError(
            f"`{name}` must be numbers, but holds text or other values that are not real numbers. "
            "Convert them with `pandas.to_numeric`, or code categories with `pandas.get_dummies` "
            "or `pandas.factorize`."
        )

    array = np.full(values.shape, np.nan)
    array[~is_missing] = values[~is_missing]
    if require_finite and not np.isfinite(array).all():
        raise ValueError(
            f"`{name}` must be finite, but is missing or infinite at "
            f"{format_indexes(~np.isfinite(array))}. Drop these rows from all arguments, or "
            "impute the values."
        )
    return array


def create_minibatch_error() -> NotImplementedError:
    return NotImplementedError(
        "A Hölder score is not a sum over observations, so a minibatch gives a biased estimate "
        "of it. Pass the full data, without `pm.Minibatch` or `total_size`."
    )


def infer_shape(rv: TensorVariable) -> tuple[int | None, ...]:
    """Return the current shape, with ``None`` for a length that a symbolic input decides."""
    if None not in rv.type.shape or list(explicit_graph_inputs([rv])):
        return rv.type.shape
    # Rewriting lets the shape be found without a draw.
    compile_mode = Mode("py", "fast_compile").including("ShapeOpt")
    return tuple(rv.shape.eval(mode=compile_mode).tolist())


def read_data(dist: TensorVariable, data: Any) -> tuple[TensorVariable, np.ndarray]:
    """Return the data as a tensor and as their present values, checked against ``dist``."""
    validate_distribution(dist)
    check_dist_not_registered(dist)
    graphs = [dist, data] if isinstance(data, Variable) else [dist]
    if any(v.owner and isinstance(v.owner.op, MinibatchOp) for v in ancestors(graphs)):
        raise create_minibatch_error()
    if data is None:
        raise TypeError("A Hölder score needs data. Pass them as `observed`.")
    if isinstance(data, Variable):
        if not is_valid_observed(data):
            raise TypeError("The data depend on a random variable. Pass an array or `pm.Data`.")
        tensor, array = pt.as_tensor(data), read_array(data.eval(mode=INTERPRET), "observed")
    else:
        array = read_array(data, "observed")
        tensor = pt.as_tensor(array)
    if array.size == 0:
        raise ValueError("The data are empty. Pass at least two observations.")
    if np.isnan(array).all():
        raise ValueError("All of the data are missing. Pass at least two observations.")

    shape = infer_shape(dist)
    event = dist.owner.op.ndim_supp
    pairs = list(zip(shape[::-1], array.shape[::-1], strict=False))
    if len(shape) > array.ndim or any(
        ours not in (theirs, None) and (ours != 1 or axis < event)
        for axis, (ours, theirs) in enumerate(pairs)
    ):
        raise ValueError(
            f"The distribution has shape {shape} and the data have shape {array.shape}, so they "
            "would broadcast or clash. Give both the same shape, for example with `ravel()`."
        )
    return tensor, array
