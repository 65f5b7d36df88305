"""Regression for real values or counts, with the Lomax priors.

::

    line[i] = level + (x[i] - centre) @ slope        centre: the median of each predictor
    y[i]    ~ Normal(line[i], sigma)                 or another family

The predictors are centred because an intercept far from the data is tied to the slopes, and the
priors' transform bends that ridge until NUTS diverges. ``intercept`` is the line at ``x = 0``::

    result = sample(build_model(table[["age", "dose"]], table["response"], robust=True))
"""

from typing import Any, Literal, get_args

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

import pymc_scoreprior as sp

from .inputs import read_row_labels, read_table, read_vector, validate_rows, validate_scale
from .scales import LinePriors, choose_line_priors, estimate_spread

Family = Literal["normal", "student_t", "poisson", "negative_binomial"]

NU = 4  # The Student-t's degrees of freedom.


def build_model(
    predictors: ArrayLike,
    response: ArrayLike,
    *,
    family: Family = "normal",
    robust: bool = False,
    scale: float | None = None,
) -> pm.Model:
    """Build the model, with variables ``level``, ``slope`` and ``intercept``.

    Parameters
    ----------
    predictors
        A vector, or a table with one column for each predictor and none for the intercept. Its
        columns name the dimension ``predictor``.
    response
        One value for each row. The index of either argument names the dimension ``observation``.
    family
        ``"normal"`` and ``"student_t"`` add ``sigma``. ``"poisson"`` and ``"negative_binomial"``
        take the line as the log of the mean, and the latter adds the shape ``alpha``.
    robust
        Wrap the likelihood in ``Holder``.
    scale
        One scale for the priors on ``level``, ``slope`` and ``sigma``, which are then centred on 0.
        By default each has its own, from the spread of the response and of each predictor, and
        ``level`` is centred on the median response.
    """
    if family not in get_args(Family):
        raise ValueError(f"`family` must be one of {get_args(Family)}, not {family!r}.")
    validate_scale(scale)
    table, y = read_table(predictors, "predictors"), read_vector(response, "response")
    row_labels = read_row_labels({"predictors": predictors, "response": response})
    if constant := list(table.columns[table.nunique() == 1]):
        raise ValueError(
            f"The `predictors` {constant} are constant. Drop them: the model has its own intercept."
        )
    is_count = family in ("poisson", "negative_binomial")
    if is_count:
        validate_rows(
            (y >= 0) & (y % 1 == 0),
            y,
            f"`response` must be counts for the {family} family",
            "Correct that value, or use the normal family.",
        )
    x = table.to_numpy()
    centre = np.median(x, axis=0)
    priors = _choose_priors(x, y, is_count) if scale is None else LinePriors(0.0, scale, scale)

    coords = {"predictor": list(table.columns), "observation": list(row_labels)}
    with pm.Model(coords=coords) as model:
        level = sp.SymmetricLomax("level", mu=priors.level_centre, scale=priors.level_scale)
        slope = sp.SymmetricLomax("slope", scale=priors.slope_scale, dims="predictor")
        pm.Deterministic("intercept", level - pm.math.dot(centre, slope))
        line = level + pm.math.dot(x - centre, slope)
        observed: dict[str, Any] = {"observed": y, "dims": "observation"}
        if family == "normal":
            pm.Normal("y", line, sp.Lomax("sigma", scale=priors.level_scale), **observed)
        elif family == "student_t":
            sigma = sp.Lomax("sigma", scale=priors.level_scale)
            pm.StudentT("y", nu=NU, mu=line, sigma=sigma, **observed)
        elif family == "poisson":
            pm.Poisson("y", pm.math.exp(line), **observed)
        else:
            pm.NegativeBinomial("y", mu=pm.math.exp(line), alpha=sp.Lomax("alpha"), **observed)
    return sp.robustify(model) if robust else model


def sample(model: pm.Model, **kwargs: Any) -> xr.DataTree:
    """Sample with ``sp.sample``, which takes the keywords. An ordinary fit needs its search too."""
    return sp.sample(model=model, **kwargs)


def _choose_priors(x: np.ndarray, y: np.ndarray, is_count: bool) -> LinePriors:
    """Return the default priors. Counts have a log link, so their line has no unit."""
    if not is_count:
        return choose_line_priors(x, y)
    # Half a count keeps the logarithm finite where most counts are 0.
    return LinePriors(np.log(np.median(y) + 0.5), 1.0, 1 / estimate_spread(x))
