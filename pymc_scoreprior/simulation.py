"""Fit many data sets with one compilation, as a simulation study needs."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from pymc.model.core import BaseModel

from pymc_scoreprior.inference.chains import build_step
from pymc_scoreprior.inference.group_planning import create_group_planner
from pymc_scoreprior.inference.planning import Planner
from pymc_scoreprior.likelihood.discovery import find_likelihoods, require_holder


class ReplicateSampler:
    """The default fit of `sample`, for a model whose data change through `pm.set_data`.

    The stages are those of `sample`. The draws are one chain of PyMC's NUTS, without convergence
    checks. Write group effects in non-centred form, which this sampler does not do for you.

    Parameters
    ----------
    model
        A model with continuous free variables, whose `Holder` likelihoods have default settings
        and are not series. The shapes of its data and their missing values must not change.
    var_names
        The variables to return.
    """

    def __init__(self, model: BaseModel, var_names: Sequence[str]) -> None:
        likelihoods = require_holder(find_likelihoods(model))
        if any(each.series is not None or not each.has_default_settings for each in likelihoods):
            raise ValueError(
                "`ReplicateSampler` takes no series, `score`, `gamma` or `weight`. Use `sample`."
            )
        names = [each.name for each in likelihoods]

        def create_planner(planned: Any) -> Planner:
            rng = np.random.default_rng(0)
            return Planner(planned, planned.initial_point(0), names, rng, compiles_helpers=True)

        def compile_variables(planned: Any) -> Any:
            outputs = planned.replace_rvs_by_values([planned[name] for name in var_names])
            return planned.compile_fn(outputs, inputs=planned.value_vars, on_unused_input="ignore")

        self._var_names, self._compile_variables = var_names, cache(compile_variables)
        self._planner = create_group_planner(model, model.initial_point(0), None, create_planner)

    def sample(self, draws: int, *, tune: int, random_seed: Any = None) -> dict[str, np.ndarray]:
        """Return `draws` values of each variable for the present data, after `tune` iterations."""
        rng = np.random.default_rng(random_seed)
        plan = self._planner.plan(rng, report=lambda message: None).plan
        objective = plan.modes[0].target.objective
        evaluate = self._compile_variables(objective.model)
        step = build_step(plan, objective.model, {})
        step.setup_chain(rng, tune, draws)
        point, values = objective.unravel(objective.start), []
        for iteration in range(tune + draws):
            step.tune = iteration < tune
            point, _ = step.step(point)
            values.append(evaluate(point))
        columns = map(np.array, zip(*values[tune:], strict=True))
        return dict(zip(self._var_names, columns, strict=True))
