"""The ordinary fit that a report sets beside a robust one."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.model.core import BaseModel
from pymc.pytensorf import toposort_replace

from pymc_scoreprior.contamination.model import build_contaminated_model
from pymc_scoreprior.inference.sampling import sample
from pymc_scoreprior.likelihood.defaults import WEIGHT_SUFFIX, Settings
from pymc_scoreprior.likelihood.discovery import Likelihood, find_likelihoods
from pymc_scoreprior.likelihood.holder import HolderRV, holder_potential
from pymc_scoreprior.likelihood.model_graph import (
    convert_to_graph,
    convert_to_model,
    rebind_to_model,
)
from pymc_scoreprior.likelihood.rows import find_partial_rows
from pymc_scoreprior.results.fit import Fit
from pymc_scoreprior.scores.holder_scores import GammaScore


def _select_log_score(settings: Settings) -> Settings:
    return replace(
        settings,
        score=GammaScore(0),
        initial_learning_rate=1.0,
        is_learning_rate_fixed=True,
        has_default_settings=False,
    )


def build_ordinary_model(model: BaseModel) -> pm.Model:
    """Return a copy of `model` in which each `Holder` has gamma 0 and a learning rate of 1.

    That is the ordinary likelihood, with missing rows still left out.
    """
    fgraph, memo = convert_to_graph(model)
    replacements = []
    for rv in model.observed_RVs:
        if isinstance(rv.owner.op, HolderRV):
            marker = memo[rv].owner
            holder, data = marker.inputs
            settings = _select_log_score(holder.owner.op.settings)
            learning_rate = settings.create_learning_rate(str(rv.name))
            ordinary = HolderRV.rv_op(
                holder.owner.inputs[0], learning_rate, settings=settings, dtype=holder.dtype
            )
            replacements.append((memo[rv], marker.op(ordinary, data)))
    toposort_replace(fgraph, replacements, reverse=True)
    copy = convert_to_model(fgraph, model)

    for potential in [each for each in copy.potentials if hasattr(each.tag, "holder")]:
        dist, data = rebind_to_model(list(potential.tag.holder[:2]), copy)
        name = potential.name
        copy.potentials.remove(potential)
        del copy.named_vars[name], copy.named_vars[name + WEIGHT_SUFFIX]
        holder_potential(name, dist, data, gamma=0, weight=1, model=copy)
    return copy


def _has_score(likelihood: Likelihood) -> bool:
    """Return whether the likelihood has a score. With case weights or partial rows it has none."""
    has_partial_rows = find_partial_rows(likelihood.dist, likelihood.get_values()).any()
    return likelihood.case_weights is None and not has_partial_rows


def sample_ordinary_model(fit: Fit, random_seed: int) -> xr.DataTree:
    """Sample the ordinary model, with the chains, draws and stored variables of `fit`."""
    variables = [*fit.model.free_RVs, *fit.model.deterministics]
    chain_count, draw_count = fit.shape
    options: dict[str, Any] = {
        "draws": draw_count,
        "chains": chain_count,
        # Worker processes would run the caller's script again, unless it has a main guard.
        "cores": 1,
        "var_names": [each.name for each in variables if each.name in fit.posterior],
        "random_seed": random_seed,
        "quiet": True,
        "compute_convergence_checks": False,
    }
    likelihoods = find_likelihoods(fit.model)
    if all(map(_has_score, likelihoods)):
        return sample(model=build_ordinary_model(fit.model), **options)

    # With every row an inlier, the contaminated likelihood is the ordinary one. `sample` would
    # refine it again, so `pm.sample` runs. It does not search, and must start near the data.
    all_inliers = {x.name: np.full(x.get_observed_mask().size, -np.inf) for x in likelihoods}
    model = build_contaminated_model(fit.model, all_inliers, {})
    start = {str(rv.name): fit.posterior[rv.name].values[0, 0] for rv in model.free_RVs}
    options |= {"model": model, "initvals": start, "init": "adapt_diag", "nuts_sampler": "pymc"}
    return pm.sample(**options)
