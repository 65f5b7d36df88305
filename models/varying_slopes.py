"""A regression whose intercept and slope vary between groups, with the Lomax priors.

::

    y[i]           ~ Normal(group_level[g] + group_slope[g] * (x[i] - centre), sigma)
    group_level[g] ~ Normal(level, level_sd)
    group_slope[g] ~ Normal(slope, slope_sd)

``g`` is the group of row ``i`` and ``centre`` is the median of ``x``. A group's level and slope
are independent there. ``intercept`` and ``group_intercept`` are the lines at ``x = 0``::

    result = sample(build_model(table["day"], table["time"], table["subject"], robust=True))
"""

from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

import pymc_scoreprior as sp

from .direct_sampling import ReadyModel
from .group_lines import GroupEstimates, fit_group_lines
from .inputs import read_row_labels, read_vector, validate_scale
from .scales import LinePriors, choose_line_priors

type Form = Literal["centred", "non_centred"]

# A coefficient is centred if the groups' own estimates vary by more than this many standard errors.
# The groups then differ by over 1.7 standard errors, so the posterior of their sd has no funnel.
_MIN_CENTRED_SPREAD = 2.0


def build_model(
    predictor: ArrayLike,
    response: ArrayLike,
    groups: ArrayLike,
    *,
    robust: bool = False,
    scale: float | None = None,
    form: Form | None = None,
) -> pm.Model:
    """Build the model, with the dimensions ``group`` and ``observation``.

    Parameters
    ----------
    predictor, response, groups
        One value of each for every observation. ``groups`` holds labels, such as names.
    robust
        Wrap the likelihood in ``Holder``, so that :func:`sample` sets outliers aside.
    scale
        One scale for the priors on ``level``, ``slope``, their two sds and ``sigma``, which are
        then centred on 0. By default each has its own, from the spread of the response and of the
        predictor, and ``level`` is centred on the median response.
    form
        ``"non_centred"`` suits groups that say little on their own, and ``"centred"`` groups
        whose lines are clearly different. The posterior is the same. By default the data decide,
        for the levels and the slopes separately.
    """
    if form not in ("centred", "non_centred", None):
        raise ValueError(f"`form` must be 'centred', 'non_centred' or None, not {form!r}.")
    validate_scale(scale)
    x, y = read_vector(predictor, "predictor"), read_vector(response, "response")
    group_indices, group_labels = _read_groups(groups)
    row_labels = read_row_labels({"predictor": predictor, "response": response, "groups": groups})
    if np.ptp(x) == 0:
        raise ValueError(f"`predictor` is {x[0]:g} in every row. Pass a predictor that varies.")
    priors = choose_line_priors(x, y) if scale is None else LinePriors(0.0, scale, scale)
    centre = np.median(x)
    levels, slopes, sigma_start = fit_group_lines(x - centre, y, group_indices)

    with ReadyModel(coords={"group": group_labels, "observation": list(row_labels)}) as model:
        level = _add_mean("level", priors.level_centre, priors.level_scale, levels)
        slope = _add_mean("slope", 0.0, priors.slope_scale, slopes)
        group_level = _add_group_effects(level, priors.level_scale, levels, form)
        group_slope = _add_group_effects(slope, priors.slope_scale, slopes, form)
        pm.Deterministic("intercept", level - centre * slope)
        pm.Deterministic("group_intercept", group_level - centre * group_slope, dims="group")
        line = group_level[group_indices] + group_slope[group_indices] * (x - centre)
        sigma = sp.Lomax("sigma", scale=priors.level_scale)
        if robust:
            sp.Holder("y", pm.Normal.dist(line, sigma), observed=y, dims="observation")
        else:
            pm.Normal("y", line, sigma, observed=y, dims="observation")
    start = _build_start("level", levels) | _build_start("slope", slopes) | {"sigma": sigma_start}
    model.store_specification({rv.name: start[rv.name] for rv in model.free_RVs})
    return model


def sample(model: pm.Model, **kwargs: Any) -> xr.DataTree:
    """Sample with ``sp.sample``, which takes the keywords, from each group's own line.

    From PyMC's start, effects far above a given ``scale`` would be mistaken for noise.
    """
    kwargs.setdefault("initvals", getattr(model, "specification", None))
    return sp.sample(model=model, **kwargs)


def _add_mean(name: str, centre: float, scale: float, estimates: GroupEstimates) -> TensorVariable:
    """Add a coefficient's population mean, whose prior has this `centre` and `scale`.

    The transform is widened until a unit step is at most about one sd of the groups. A larger step,
    such as PyMC's jitter, can carry a chain into a false mode at `centre` with a huge sd.
    """
    start = _build_start(name, estimates)
    distance = abs(start[name] - centre) / start[f"{name}_sd"]
    transform = sp.SinhTransform(float(max(distance, sp.SinhTransform.width)))
    return sp.SymmetricLomax(name, mu=centre, scale=scale, default_transform=transform)


def _add_group_effects(
    mean: TensorVariable, scale: float, estimates: GroupEstimates, form: Form | None
) -> TensorVariable:
    """Add the sd of the coefficient whose population mean is `mean`, and its value by group."""
    name = mean.name
    sd = sp.Lomax(f"{name}_sd", scale=scale)
    if (form or _choose_form(estimates)) == "centred":
        # The sampler gets the effects in standard errors, so its tuning is the same in any unit.
        origin, unit = np.median(estimates.values), estimates.typical_standard_error
        standardised = pm.Normal(
            f"group_{name}_standardised", (mean - origin) / unit, sd / unit, dims="group"
        )
        return pm.Deterministic(f"group_{name}", origin + unit * standardised, dims="group")
    offset = pm.Normal(f"{name}_offset", dims="group")
    return pm.Deterministic(f"group_{name}", mean + sd * offset, dims="group")


def _choose_form(estimates: GroupEstimates) -> Form:
    is_informative = estimates.spread > _MIN_CENTRED_SPREAD * estimates.typical_standard_error
    return "centred" if is_informative else "non_centred"


def _build_start(name: str, estimates: GroupEstimates) -> dict[str, Any]:
    """Return initial values for the coefficient `name`, in both forms."""
    mean, sd = np.median(estimates.values), max(estimates.spread, estimates.typical_standard_error)
    return {
        name: mean,
        f"{name}_sd": sd,
        f"group_{name}_standardised": (estimates.values - mean) / estimates.typical_standard_error,
        f"{name}_offset": (estimates.values - mean) / sd,
    }


def _read_groups(groups: Any) -> tuple[np.ndarray, list[Any]]:
    """Return each row's index into the sorted labels, and those labels."""
    if np.ndim(groups) != 1:
        raise ValueError("`groups` must be one-dimensional. Pass one label for each row.")
    indices, labels = pd.factorize(pd.Series(groups).to_numpy(), sort=True)
    if (indices < 0).any():
        raise ValueError(
            f"`groups` has missing values, first at index {indices.argmin()}. Drop these rows from "
            "all arguments, or give them a label."
        )
    if len(labels) < 2:
        raise ValueError("`groups` must have two groups or more. For one, use `regression`.")
    return indices, labels.tolist()
