"""`compute_gross_error_sensitivity`: the supremum of the influence function."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.model.core import BaseModel

from pymc_scoreprior.estimation.expected_score import simulate_data
from pymc_scoreprior.estimation.influence import InfluenceFunction, get_event_shape
from pymc_scoreprior.graph.distributions import is_discrete

type _NormFunction = Callable[[np.ndarray], np.ndarray]

# The search starts from this many draws, at each of these multiples of their distance from the
# centre and from the usual bounds of a support. The last two multiples stand for the limit.
_DRAW_COUNT = 16
_STRETCHES = (1.0, 2.0, 4.0, 16.0, 1e6, 1e12)
# If the norm still grows by this factor in the limit, it is unbounded. A logarithm doubles.
_UNBOUNDED_RATIO = 1.1
# The compass search ends at this fraction of the draws' standard deviation.
_MIN_RELATIVE_STEP = 1e-3
_MAX_ITERATIONS = 100


def _stretch_draws(draws: np.ndarray, stretch: float) -> np.ndarray:
    """Return `draws` moved away from their median on both sides, towards 0, and towards 1."""
    centre = np.median(draws, axis=0)
    offsets = stretch * (draws - centre)
    return np.concatenate(
        [centre + offsets, centre - offsets, draws / stretch, 1 - (1 - draws) / stretch]
    )


def _maximise_norm(compute_norms: _NormFunction, start: np.ndarray, spread: np.ndarray) -> float:
    """Return the local maximum that a compass search reaches from `start`."""
    axes = np.diag(np.ravel(spread)).reshape(-1, *start.shape)
    offsets = np.concatenate([np.zeros_like(axes[:1]), axes, -axes])
    point, step = start, 1.0
    for _ in range(_MAX_ITERATIONS):
        norms = compute_norms(point + step * offsets)
        point = point + step * offsets[norms.argmax()]
        if norms.argmax() == 0:
            step /= 2
        if step < _MIN_RELATIVE_STEP:
            break
    return float(norms.max())


@np.errstate(all="ignore")
def compute_gross_error_sensitivity(
    model: BaseModel | None = None,
    *,
    parameters: str | Sequence[str] | None = None,
    at: int = 0,
    var_name: str | None = None,
    random_seed: Any = 0,
) -> float:
    """Return the gross error sensitivity of `estimate` (Kanamori and Fujisawa, section 5.2).

    It is the supremum of the Euclidean norm of `influence` at the model, over all values of the new
    observation. A small fraction ``eps`` of outliers moves the estimate by at most about ``eps``
    times as much. It is ``inf`` if the influence is unbounded, as for a Normal at gamma 0.

    Parameters
    ----------
    model, at, var_name, random_seed
        As for `influence`. In a regression, the predictors stay those of row ``at``.
    parameters
        The names of the variables in the norm. The default is all free variables.
    """
    model = pm.modelcontext(model)
    free_names = [rv.name for rv in model.free_RVs]
    known_names = free_names + [each.name for each in model.deterministics]
    if parameters is None:
        parameters = free_names
    names = [parameters] if isinstance(parameters, str) else list(parameters)
    if not names or not set(names) <= set(known_names):
        raise ValueError(f"`parameters` is {names}, but must name some of {known_names}.")
    function = InfluenceFunction(model, at, var_name, "model", random_seed)
    event_shape = get_event_shape(function.fitted)
    data_sets = simulate_data(function.fitted, _DRAW_COUNT, np.random.default_rng(random_seed))
    draws = data_sets.reshape(_DRAW_COUNT, -1, *event_shape)[:, function.row]
    has_counts = is_discrete(function.fitted.dist)

    def compute_norms(values: np.ndarray) -> np.ndarray:
        values = values.round() if has_counts else values
        values, positions = np.unique(values, axis=0, return_inverse=True)
        changes = function(values)
        # A variable that the likelihood does not determine has no estimate, and adds nothing.
        parts = [changes.get(name, np.zeros(len(values))) for name in names]
        columns = np.hstack([part.reshape(len(values), -1) for part in parts])
        # At gamma 0, a value outside the support has no influence function.
        return np.nan_to_num(np.linalg.norm(columns, axis=1), nan=0)[positions]

    if has_counts:  # The draws of a rare event may all be equal.
        draws = np.concatenate([draws, draws[:1] + 1, draws[:1] - 1])
    candidates = np.array([_stretch_draws(draws, stretch) for stretch in _STRETCHES])
    norms = compute_norms(np.concatenate(candidates)).reshape(len(_STRETCHES), -1)
    if norms[-1].max() > _UNBOUNDED_RATIO * norms[:-1].max():
        return math.inf
    start = np.concatenate(candidates)[norms.argmax()]
    return _maximise_norm(compute_norms, start, np.maximum(draws.std(axis=0), has_counts))
