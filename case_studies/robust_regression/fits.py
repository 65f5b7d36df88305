"""Fit a regression with an ordinary, a heavy-tailed and a robust likelihood."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import xarray as xr

from case_studies.robust_regression.problems import Problem
from models.regression import Family, build_model, sample


class Fit(NamedTuple):
    """A pair, as ``sp.outliers(*fit)`` and ``sp.compare`` take it."""

    draws: xr.DataTree
    model: pm.Model

    @property
    def size(self) -> int:
        return self.draws["posterior"].sizes["chain"] * self.draws["posterior"].sizes["draw"]


def fit_problem(problem: Problem, seed: int, **options: Any) -> dict[str, Fit]:
    """Return the three fits by name. Keywords go to ``sp.sample``."""
    plain: Family = "poisson" if problem.has_counts else "normal"
    heavy: Family = "negative_binomial" if problem.has_counts else "student_t"
    models = {
        "ordinary": build_model(problem.x, problem.y, family=plain, scale=1),
        "negative binomial" if problem.has_counts else "Student-t": build_model(
            problem.x, problem.y, family=heavy, scale=1
        ),
        "robust": build_model(problem.x, problem.y, family=plain, scale=1, robust=True),
    }
    rng = np.random.default_rng(seed)
    return {
        name: Fit(sample(model, random_seed=rng.spawn(1)[0], **options), model)
        for name, model in models.items()
    }


def split_by_mode(fit: Fit) -> list[Fit]:
    """Split the draws by the mode that ``sp.sample`` recorded for each, the most probable first."""
    if "mode" not in fit.draws["sample_stats"]:
        return [fit]
    modes, parts = fit.draws["sample_stats"]["mode"].to_numpy(), []
    for mode in np.unique(modes):
        chain, draw = (xr.DataArray(index, dims="kept") for index in np.nonzero(modes == mode))
        kept = fit.draws["posterior"].to_dataset().isel(chain=chain, draw=draw)
        posterior = kept.drop_vars(["chain", "draw"]).rename(kept="draw").expand_dims("chain")
        parts.append(Fit(xr.DataTree.from_dict({"posterior": posterior}), fit.model))
    return sorted(parts, key=lambda part: -part.size)
