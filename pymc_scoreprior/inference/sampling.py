"""`sample`: `pm.sample` with a refined fit, a search for modes, or a calibrated score."""

import inspect
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.initial_point import make_initial_point_fn
from pymc.model.core import BaseModel
from pymc.pytensorf import resolve_backend_compile_kwargs
from pymc.sampling.mcmc import assign_step_methods
from pymc.util import get_random_generator

from pymc_scoreprior.contamination.model import build_contaminated_model
from pymc_scoreprior.inference.chains import run_chains
from pymc_scoreprior.inference.group_planning import GroupPlan, create_group_planner
from pymc_scoreprior.inference.planning import Planner
from pymc_scoreprior.inference.recording import write_record
from pymc_scoreprior.inference.target_model import select_initvals
from pymc_scoreprior.likelihood.discovery import Likelihood, find_likelihoods

_log = logging.getLogger("pymc")


def _select_refined_names(
    likelihoods: Sequence[Likelihood], refine: bool | None, step: Any
) -> list[str]:
    has_compiled_step = step is not None and not inspect.isroutine(step)
    if refine not in (None, True, False):
        raise TypeError(f"`refine` must be None, True or False, not {refine!r}.")
    if refine and has_compiled_step:
        raise ValueError(
            "`refine=True` cannot use a `step` that is compiled against the score. Leave `step` "
            "out, or pass a function that builds it from a model: `step=lambda model: ...`."
        )
    if refine is None and not has_compiled_step:
        return [each.name for each in likelihoods if each.has_default_settings]
    return [each.name for each in likelihoods if refine and each.is_robust]


def _has_gradient(model: Any, refined: Sequence[Likelihood]) -> bool:
    """Return whether PyMC would sample every variable with NUTS, once `refined` are refined."""
    if refined:
        inliers = {each.name: np.array(-np.inf) for each in refined}
        model = build_contaminated_model(model, inliers, {})
    return set(assign_step_methods(model)[1]) == {pm.NUTS}


def _draw_start(model: BaseModel, initvals: Any, rng: np.random.Generator) -> dict[str, np.ndarray]:
    overrides = initvals[0] if isinstance(initvals, Sequence) else initvals
    compute_start = make_initial_point_fn(model=model, overrides=select_initvals(model, overrides))
    return compute_start(int(rng.integers(2**30)))


def sample(
    draws: int = 1000,
    *,
    model: BaseModel | None = None,
    refine: bool | None = None,
    groups: str | Sequence[str] | None = None,
    **kwargs: Any,
) -> xr.DataTree:
    """Draw from the posterior as `pm.sample` does, robustly where a likelihood is a `Holder`.

    By default the Hölder score only finds the inliers, and the draws come from the ordinary
    likelihood of those: on clean data, this is the ordinary posterior. The modes of any model are
    searched for, and the draws visit each in proportion to its mass. The result records what was
    done, and the model is left as it was.

    Parameters
    ----------
    draws, model, **kwargs
        As for `pm.sample`. ``initvals`` is the first start of the search. ``step`` may also be a
        function that takes the model to be sampled and returns the steps.
    refine
        By default, each likelihood whose ``score``, ``gamma`` and ``weight`` were all left out is
        refined, unless ``step`` is a step method, which is compiled against the score. The others
        give the score's own posterior, whose weight is calibrated unless you gave one. ``False``
        refines none, and ``True`` all.
    groups
        The group effects that may hold outlying groups. By default, in a refined fit, these are
        the Normal and MvNormal effects that have a free scale and are shared by several rows. The
        prior changes only for a group that is found to be outlying. ``[]`` means none.

    Examples
    --------
    >>> import pymc_scoreprior as sp
    >>> with pm.Model():
    ...     rate = sp.Lomax("rate")
    ...     y = sp.Holder("y", pm.Poisson.dist(rate), observed=[2, 3, 4, 3, 2, 5, 1, 500])
    ...     idata = sp.sample(random_seed=1)
    """
    model = pm.modelcontext(model)
    kwargs["draws"] = draws
    likelihoods = find_likelihoods(model)
    refined_names = _select_refined_names(likelihoods, refine, kwargs.get("step"))
    refined = [each for each in likelihoods if each.name in refined_names]
    has_gradient = bool(model.free_RVs) and _has_gradient(model, refined)
    can_change_effects = has_gradient and kwargs.get("step") is None
    if groups and not can_change_effects:
        raise ValueError(
            "`groups` needs NUTS for every variable. Leave `step` out and marginalise any discrete "
            "variables, or leave `groups` out."
        )
    has_data = bool(model.observed_RVs or model.potentials)
    if not (model.free_RVs and has_data and (has_gradient or likelihoods)):
        if inspect.isroutine(kwargs.get("step")):
            kwargs["step"] = kwargs["step"](model)
        return write_record(pm.sample(model=model, **kwargs), model, likelihoods, None)

    def report(message: str) -> None:
        if not kwargs.get("quiet"):
            _log.info(message)

    rng = np.random.default_rng(get_random_generator(kwargs.get("random_seed")).integers(2**63))
    start = _draw_start(model, kwargs.get("initvals"), rng)
    options: dict[str, Any] = {"has_gradient": has_gradient}
    if kwargs.get("nuts_sampler") in (None, "pymc"):
        options |= resolve_backend_compile_kwargs(
            kwargs.get("backend"), kwargs.get("compile_kwargs")
        )

    def create_planner(planned: BaseModel) -> Planner:
        report("Compiling the model")
        point = start if planned is model else _draw_start(planned, kwargs.get("initvals"), rng)
        return Planner(planned, point, refined_names, rng, **options)

    if can_change_effects:
        groups = [] if groups is None and not refined else groups
        group_plan = create_group_planner(model, start, groups, create_planner).plan(rng, report)
    else:
        plan = create_planner(model).plan(rng, report)
        # The user's steps are built for one model, and cannot follow a change of partition.
        group_plan = GroupPlan(plan if kwargs.get("step") is None else plan.keep_first_partition())
    if (refinement := group_plan.plan.refinement) is not None:
        report(f"Rows set aside as outliers: {refinement.candidates[0].outlier_count}")
    for name, rate in group_plan.plan.calibrated_rates.items():
        report(f"Weight of {name}: {rate.value:.3g}")
    return write_record(run_chains(group_plan, kwargs, rng), model, likelihoods, group_plan)
