"""Store what `sample` did in its result. `results/record.py` reads it."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from pymc.model.core import BaseModel

from pymc_scoreprior.inference.group_planning import Assessment, GroupPlan
from pymc_scoreprior.inference.modes import label_connected_modes
from pymc_scoreprior.inference.planning import Plan
from pymc_scoreprior.inference.refinement import Refinement
from pymc_scoreprior.likelihood.discovery import Likelihood
from pymc_scoreprior.results.fit import write_fingerprint
from pymc_scoreprior.results.record import (
    ATTRIBUTE,
    CONTAMINATION_GROUP,
    GROUP_EFFECTS_GROUP,
    VERSION,
)


def _describe_likelihood(
    likelihood: Likelihood, plan: Plan | None, mode_count: int
) -> dict[str, Any]:
    name, score = likelihood.name, likelihood.score
    entry = {
        "method": "score",
        "score": type(score).__name__,
        "gamma": score.gamma,
        "kappa": getattr(score, "kappa", None),
        "weight": float(likelihood.learning_rate.get_value()),
        "calibrated": False,
    }
    if plan is None:
        return entry
    settings = plan.modes[0].target.settings
    if plan.refinement is not None and name in settings.log_contamination:
        candidates = plan.refinement.candidates
        outlier_counts = [int(each.partition[name].is_outlier.sum()) for each in candidates]
        return entry | {
            "method": "refined",
            "weight": float(settings.learning_rates.get(name, 1)),
            "candidate": candidates[0].name,
            "outlier_counts": np.resize(outlier_counts, mode_count).tolist(),
            "converged": all(each.has_converged for each in candidates),
            "family_fits": name not in plan.refinement.misfit_names,
        }
    if (rate := plan.calibrated_rates.get(name)) is not None:
        return entry | {"weight": float(rate.value), "calibrated": bool(rate.has_converged)}
    return entry


def _compute_mode_fractions(result: xr.DataTree, mode_count: int) -> list[float]:
    """Return the fraction of the draws in each mode."""
    if "mode" not in result["sample_stats"]:
        return [1.0]
    labels = np.ravel(result["sample_stats/mode"])
    return (np.bincount(labels, minlength=mode_count) / len(labels)).tolist()


def _build_contamination_group(
    plan: Plan, refinement: Refinement, labels: np.ndarray
) -> xr.Dataset:
    first_modes = [plan.modes[index] for index in np.unique(labels, return_index=True)[1]]
    # There is one candidate for all modes, or one for each.
    partitions = [each.partition for each in refinement.candidates]
    partitions *= len(first_modes) // len(partitions)
    variables = {}
    for name in plan.partition:
        dims = ("mode", f"{name}_row")
        log_densities = [mode.target.settings.log_contamination[name] for mode in first_modes]
        variables[name] = (dims, log_densities)
        probabilities = [partition[name].outlier_probability for partition in partitions]
        variables[f"{name}_p_outlier"] = (dims, probabilities)
    return xr.Dataset(variables, coords={"mode": np.arange(len(first_modes))})


def _build_group_effects(assessments: Sequence[Assessment]) -> xr.Dataset:
    variables: dict[str, tuple] = {}
    for each in assessments:
        name, estimates, test = each.grouping.effect.name, each.estimates, each.test
        dims = (f"{name}_group", f"{name}_element")
        variables[f"{name}_observed"] = (dims, estimates.location + estimates.residual)
        variables[f"{name}_expected"] = (dims, estimates.location + test.mean)
        variables[f"{name}_probability"] = (dims[0], test.probability)
        if each.is_outlier.any() and each.applied is not None:
            settings = each.applied.compute_settings()
            variables[f"{name}_prior_mean"] = (dims, each.grouping.flatten(settings.estimate))
            variables[f"{name}_prior_sd"] = (dims, each.grouping.flatten(settings.outlier_sd))
    return xr.Dataset(variables)


def _describe_groups(assessment: Assessment) -> dict[str, Any]:
    return {
        "axis": assessment.grouping.axis,
        "threshold": assessment.test.threshold,
        "outliers": np.flatnonzero(assessment.is_outlier).tolist(),
    }


def write_record(
    result: Any, model: BaseModel, likelihoods: Sequence[Likelihood], group_plan: GroupPlan | None
) -> Any:
    """Add the record to `result`, and return it. `group_plan` is `None` if there was no search."""
    if not isinstance(result, xr.DataTree):
        return result
    plan = group_plan.plan if group_plan else None
    labels = np.zeros(1, int) if plan is None else label_connected_modes(plan.modes)
    mode_count = labels.max() + 1
    entries = {each.name: _describe_likelihood(each, plan, mode_count) for each in likelihoods}
    record = {"version": VERSION, "likelihoods": entries, "modes": None}
    if plan is not None and plan.modes[0].target.objective.has_gradient:
        record["modes"] = _compute_mode_fractions(result, mode_count)
    if plan is not None and plan.refinement is not None:
        result[CONTAMINATION_GROUP] = _build_contamination_group(plan, plan.refinement, labels)
    if group_plan is not None and (assessments := group_plan.assessments):
        record["groups"] = {
            each.grouping.effect.name: _describe_groups(each) for each in assessments
        }
        result[GROUP_EFFECTS_GROUP] = _build_group_effects(assessments)
    result["posterior"].attrs[ATTRIBUTE] = json.dumps(record)
    if likelihoods:
        write_fingerprint(result, model)
    return result
