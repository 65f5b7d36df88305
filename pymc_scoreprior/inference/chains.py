"""Run the chains of a `Plan` through `pm.sample`, honouring its arguments."""

import inspect
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.model.core import BaseModel
from pymc.pytensorf import floatX

from pymc_scoreprior.compat.nuts import get_default_chain_count
from pymc_scoreprior.inference.group_planning import GroupPlan
from pymc_scoreprior.inference.mode_jumping import ModeJumpingNUTS
from pymc_scoreprior.inference.modes import (
    compute_mode_probabilities,
    draw_from_modes,
    label_connected_modes,
)
from pymc_scoreprior.inference.planning import Plan
from pymc_scoreprior.inference.target_model import (
    build_initvals,
    build_target_model,
    select_initvals,
)
from pymc_scoreprior.likelihood.discovery import find_likelihoods, restore_learning_rates
from pymc_scoreprior.likelihood.model_graph import AUXILIARY_SUFFIX

_log = logging.getLogger("pymc")

# Other samplers cannot jump, so they are used alone only if the minor modes hold less than this.
_MAX_MINOR_PROBABILITY = 0.01
# The options of `pm.NUTS` that mean the same in a mode's standardised coordinates.
_PORTABLE_OPTIONS = {"target_accept", "max_treedepth", "early_max_treedepth", "step_scale", "Emax"}
NUTS_SAMPLERS = ("pymc", "nutpie", "numpyro", "blackjax")
_SAMPLE_PARAMETERS = set(inspect.signature(pm.sample).parameters)


def _split_nuts_options(kwargs: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the named arguments of `pm.sample`, and those that it would pass on to NUTS."""
    named = {key: value for key, value in kwargs.items() if key in _SAMPLE_PARAMETERS}
    options = {key: value for key, value in kwargs.items() if key not in _SAMPLE_PARAMETERS}
    nested = options.pop("nuts", None) or {}
    if "target_accept" in options and "target_accept" in nested:
        raise ValueError("`target_accept` was defined twice. Give it directly or in `nuts`.")
    return named, nested | options


def build_step(plan: Plan, model: BaseModel, options: dict[str, Any], **settings: Any) -> Any:
    """Return the jumping step, as a step for `model`, which may be a copy of the plan's."""
    planned = plan.modes[0].target.objective.model
    value_vars = [model.rvs_to_values[model[rv.name]] for rv in planned.free_RVs]
    portable = {key: value for key, value in options.items() if key in _PORTABLE_OPTIONS}
    return ModeJumpingNUTS(value_vars, modes=plan.modes, model=model, **settings, **portable)


def _start_in_modes(plan: Plan, kwargs: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    """Return `kwargs` with initial values in the modes, and no jitter to move chains out."""
    if plan.exploration.is_start_sufficient:
        return kwargs
    chain_count = kwargs.get("chains") or get_default_chain_count(kwargs.get("cores"))
    points = draw_from_modes(plan.modes, chain_count, rng)
    initvals = build_initvals(plan.modes[0].target.objective, points)
    kwargs = kwargs | {"chains": chain_count, "initvals": initvals}
    match kwargs.get("nuts_sampler"):
        case "nutpie":
            compile_kwargs = {"jitter_rvs": set(), **(kwargs.get("compile_kwargs") or {})}
            return kwargs | {"initvals": initvals[0], "compile_kwargs": compile_kwargs}
        case "numpyro" | "blackjax":
            group = "nuts_sampler_kwargs" if kwargs.get("nuts_sampler_kwargs") else "nuts"
            return kwargs | {group: {"jitter": False} | kwargs.get(group, {})}
        case None | "pymc" if kwargs.get("init", "auto") == "auto":
            return kwargs | {"init": "adapt_diag"}
    return kwargs


def _validate_replaced_sampler(named: dict[str, Any], model: Any) -> None:
    """Raise PyMC's errors for the arguments that the jumping step does not use."""
    if named.get("nuts_sampler") not in (None, *NUTS_SAMPLERS):
        raise ValueError(
            f"Sampler {named['nuts_sampler']} not found. Choose one of {NUTS_SAMPLERS}."
        )
    if named.get("init", "auto") != "auto":
        pm.init_nuts(init=named["init"], n_init=1, model=model, progressbar=False, quiet=True)


def _has_several_modes(plan: Plan) -> bool:
    if len(plan.modes) == 1:
        return False
    labels = label_connected_modes(plan.modes)
    probabilities = np.bincount(labels, compute_mode_probabilities(plan.modes))
    return bool(probabilities.max() < 1 - _MAX_MINOR_PROBABILITY)


def _sample_with_steps(
    plan: Plan, model: BaseModel, steps: Any, kwargs: dict[str, Any], rng: np.random.Generator
) -> Any:
    """Sample with the user's `steps`, followed by the jumping step if several modes hold mass."""
    kwargs = _start_in_modes(plan, kwargs, rng) | {"step": steps}
    if not _has_several_modes(plan):
        return _call_pymc(model, kwargs)
    named, options = _split_nuts_options(kwargs)
    jumping_step = build_step(plan, model, options, draws_start=False)
    steps = [*steps, jumping_step] if isinstance(steps, Sequence) else [steps, jumping_step]
    return _call_pymc(model, named | {"step": steps})


def _call_pymc(model: BaseModel, kwargs: dict[str, Any]) -> Any:
    """Return `pm.sample` of a copy of the user's model, without its auxiliary variables."""
    kwargs = kwargs | {"model": model, "initvals": select_initvals(model, kwargs.get("initvals"))}
    result = pm.sample(**kwargs)
    for group in result.children.values() if isinstance(result, xr.DataTree) else ():
        names = [name for name in group.variables if AUXILIARY_SUFFIX in str(name)]
        group.dataset = group.to_dataset().drop_vars(names)
    return result


def run_chains(group_plan: GroupPlan, kwargs: dict[str, Any], rng: np.random.Generator) -> Any:
    """Return the result of `pm.sample(**kwargs)` on the posterior that the plan describes."""
    plan = group_plan.plan
    heaviest = plan.modes[0]
    objective, settings = heaviest.target.objective, heaviest.target.settings
    step = kwargs.get("step")
    if inspect.isroutine(step):
        model = build_target_model(heaviest.target)
        return _sample_with_steps(plan, model, step(model), kwargs, rng)
    if step is not None:
        # The step is compiled against the learning rates of the user's own model.
        likelihoods = find_likelihoods(objective.model)
        with restore_learning_rates(likelihoods):
            for each in likelihoods:
                if each.name in settings.learning_rates:
                    each.learning_rate.set_value(floatX(settings.learning_rates[each.name]))
            return _sample_with_steps(plan, objective.model, step, kwargs, rng)

    named, options = _split_nuts_options(kwargs)
    is_sampler_customised = (
        named.get("nuts_sampler") not in (None, "pymc")
        or named.get("init", "auto") != "auto"
        or named.get("nuts_sampler_kwargs") is not None
        or not set(options) <= _PORTABLE_OPTIONS
    )
    if _has_several_modes(plan):
        model = build_target_model(heaviest.target)
        if is_sampler_customised:
            _validate_replaced_sampler(named, model)
            _log.warning(
                "Several modes hold mass, so PyMC's NUTS is used, with jumps between them."
            )
            named |= {"nuts_sampler": None, "compile_kwargs": None}
    else:
        model = build_target_model(heaviest.target, plan.partition)
        model = group_plan.standardise_effects(model)
        if (
            is_sampler_customised
            or not objective.has_gradient
            or group_plan.centred
            or objective.has_series
            or (plan.exploration.is_start_sufficient and not heaviest.is_near_normal)
        ):
            return _call_pymc(model, _start_in_modes(plan, kwargs, rng))
    # The step draws its own starts, but PyMC checks that the initial values are possible.
    (initvals,) = build_initvals(objective, heaviest.draws[-1:])
    return _call_pymc(
        model, named | {"step": build_step(plan, model, options), "initvals": initvals}
    )
