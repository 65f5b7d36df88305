"""Default prior scales, taken from the data so that a change of unit only rescales the answer."""

from typing import Any, NamedTuple

import numpy as np

# The standard deviation of a Normal distribution, in median absolute deviations.
_SD_PER_MAD = 1.4826


class LinePriors(NamedTuple):
    """The priors of a line. `level_scale` is also the scale of the residual standard deviation."""

    level_centre: float
    level_scale: float
    slope_scale: Any


def estimate_spread(values: np.ndarray) -> np.ndarray:
    """Return a robust standard deviation of each column of `values`, none of which is constant.

    It is the scaled median of the absolute deviations from the median. Deviations of 0 are left
    out, so that it stays positive however many values are tied.
    """
    deviations = abs(values - np.median(values, axis=0))
    return _SD_PER_MAD * np.nanmedian(np.where(deviations > 0, deviations, np.nan), axis=0)


def choose_line_priors(x: np.ndarray, y: np.ndarray) -> LinePriors:
    """Return priors in the units of the response `y` and of each predictor in `x`."""
    if np.ptp(y) == 0:
        raise ValueError(f"`response` is {y[0]:g} in every row. Pass a response that varies.")
    spread = float(estimate_spread(y))
    return LinePriors(float(np.median(y)), spread, spread / estimate_spread(x))
