"""Find the variables whose posterior keeps a tail that is too heavy for a mean."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.graph import ancestors

from pymc_scoreprior.estimation.compilation import select_compile_mode
from pymc_scoreprior.results.fit import Fit
from pymc_scoreprior.results.lomax_priors import LomaxPrior
from pymc_scoreprior.results.sampled_posterior import (
    Draws,
    build_sampled_model,
    read_partition,
)

type _LogDensity = Callable[[Draws], float]

# The decay of a tail is measured between these multiples of the largest draw.
_NEAR_MULTIPLE, _FAR_MULTIPLE = 1e6, 1e12
# A tail that the likelihood lowers by more than this, in logs, has a negligible probability.
_MAX_LOG_SUPPRESSION = 15.0
# A mean needs a tail index above 1. The margin allows for rounding.
_MIN_TAIL_INDEX = 1.01
# Each element and draw costs several evaluations of the model.
_MAX_ELEMENT_COUNT, _DRAW_COUNT = 20, 6


def _compile_log_density(fit: Fit) -> _LogDensity:
    """Return the log posterior of untransformed values, without the priors that are fixed."""
    model = remove_value_transforms(
        build_sampled_model(fit, read_partition(fit), keeps_variables=True)
    )
    free_rvs = set(model.free_RVs)
    children = [rv for rv in model.free_RVs if not free_rvs.isdisjoint(ancestors(rv.owner.inputs))]
    terms = [*children, *model.observed_RVs, *model.potentials]
    if not terms:
        return lambda point: 0.0
    with np.errstate(all="ignore"):
        function = model.compile_fn(
            model.logp(terms),
            inputs=model.value_vars,
            mode=select_compile_mode(fit.find_likelihoods()),
            on_unused_input="ignore",
            allow_input_downcast=True,
        )
    # PyMC's name for a value is not always that of its variable once the transform is removed.
    value_names = {rv.name: model.rvs_to_values[rv].name for rv in model.free_RVs}

    @np.errstate(all="ignore")
    def compute_log_density(point: Draws) -> float:
        return float(function({value_names[name]: value for name, value in point.items()}))

    return compute_log_density


def _build_directions(prior: LomaxPrior, values: np.ndarray) -> list[np.ndarray]:
    """Return a step along each of the most heavy-tailed elements, as long as its largest draw."""
    columns = values.reshape(len(values), -1)
    lower, upper = np.quantile(columns, [0.25, 0.75], axis=0)
    with np.errstate(invalid="ignore"):
        order = np.argsort((upper - lower) / np.ptp(columns, axis=0))
    signs = (1, -1) if prior.is_symmetric else (1,)
    directions = []
    for index, sign in itertools.product(order[:_MAX_ELEMENT_COUNT], signs):
        direction = np.zeros(values.shape[1:])
        direction.flat[index] = sign * abs(columns[:, index]).max()
        directions.append(direction)
    return directions


def _has_heavy_tail(
    log_density: _LogDensity, prior: LomaxPrior, point: Draws, directions: Sequence[np.ndarray]
) -> bool:
    """Return whether the prior's tail survives along one of `directions` from `point`."""
    name, start_logp = prior.name, log_density(point)
    for direction in directions:
        near_logp = log_density(point | {name: point[name] + _NEAR_MULTIPLE * direction})
        # Extrapolation with a decay below 1 cannot make up for a larger drop.
        if not near_logp + np.log(_NEAR_MULTIPLE) > start_logp - _MAX_LOG_SUPPRESSION:
            continue
        far_logp = log_density(point | {name: point[name] + _FAR_MULTIPLE * direction})
        decay = (near_logp - far_logp) / np.log(_FAR_MULTIPLE / _NEAR_MULTIPLE)
        suppression = start_logp - (near_logp + decay * np.log(_NEAR_MULTIPLE))
        if prior.alpha.min() + decay < _MIN_TAIL_INDEX and suppression < _MAX_LOG_SUPPRESSION:
            return True
    return False


def find_names_without_mean(fit: Fit, priors: Sequence[LomaxPrior], draws: Draws) -> list[str]:
    """Return the names of `priors` whose variable has no posterior mean.

    A few of the `draws` are moved far out, one element at a time and all elements together. The
    prior's tail survives if the rest of the log posterior levels off near its usual value.
    """
    log_density, names = _compile_log_density(fit), []
    for prior in priors:
        values = draws[prior.name]
        axes = _build_directions(prior, values)
        for index in np.arange(_DRAW_COUNT) * len(values) // _DRAW_COUNT:
            point = {name: each[index] for name, each in draws.items()}
            if _has_heavy_tail(log_density, prior, point, [*axes, values[index]]):
                names.append(prior.name)
                break
    return names
