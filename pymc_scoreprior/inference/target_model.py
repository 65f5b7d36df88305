"""Express a target and its points as PyMC's own samplers take them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pymc.model.core import BaseModel

from pymc_scoreprior.contamination.model import build_contaminated_model
from pymc_scoreprior.contamination.two_groups import Partition
from pymc_scoreprior.estimation.objective import Objective, Target
from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.likelihood.model_graph import AUXILIARY_SUFFIX


def build_target_model(target: Target, partition: Partition | None = None) -> BaseModel:
    """Return a model whose posterior is `target`. It is the user's own if nothing differs.

    With the `partition` behind the target's contamination, the spikes of a series are imputed.
    """
    model, settings = target.objective.model, target.settings
    if not settings.log_contamination and not settings.learning_rates:
        return model
    rates = settings.learning_rates
    return build_contaminated_model(model, settings.log_contamination, rates, partition)


def build_initvals(objective: Objective, points: np.ndarray) -> list[Any]:
    """Return each of the unconstrained `points` as values of the model's free variables.

    Variables of `pymc.dims` are left out, since PyMC takes no array as their initial value.
    """
    model = objective.model
    free_rvs = [rv for rv in model.free_RVs if not hasattr(rv.type, "dims")]
    compute_values = model.compile_fn(
        model.replace_rvs_by_values(free_rvs),
        inputs=model.value_vars,
        mode=INTERPRET_WITH_REWRITES,
        on_unused_input="ignore",
    )
    names = [rv.name for rv in free_rvs]
    return [dict(zip(names, compute_values(objective.unravel(x)), strict=True)) for x in points]


def select_initvals(model: BaseModel, initvals: Any) -> Any:
    """Return the `initvals` of `pm.sample` for a copy of the model that they were written for.

    Keys become names, and those of variables that the copy computes from others are dropped.
    """
    if initvals is None:
        return None
    if isinstance(initvals, Sequence):
        return [select_initvals(model, each) for each in initvals]
    named = {getattr(key, "name", key): value for key, value in initvals.items()}
    return {
        name: value
        for name, value in named.items()
        if name + AUXILIARY_SUFFIX not in model.named_vars
    }
