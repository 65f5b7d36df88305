"""What the ready models that have a sampler of their own share: options, model and result."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

import pymc_scoreprior as sp

from .inputs import validate_count

# These arguments of `pm.sample` configure NUTS or its display, and do not change the posterior.
_IGNORED_OPTIONS = {
    "backend",
    "compile_kwargs",
    "init",
    "initvals",
    "max_treedepth",
    "nuts",
    "progressbar",
    "quiet",
    "target_accept",
}


class ReadyModel(pm.Model):
    """A model that keeps the `specification` (data and prior settings) that it was built from.

    PyMC's copies and transforms of it are plain models, without one.
    """

    specification: Any
    _specified_variables: list[Any]

    def store_specification(self, specification: Any) -> None:
        self.specification = specification
        self._specified_variables = list(self.named_vars.values())

    @property
    def is_unchanged(self) -> bool:
        """Whether no variable has been added since `store_specification`."""
        return len(self.named_vars) == len(self._specified_variables)


def get_specification(model: pm.Model) -> Any:
    """Return the specification of a model that is as `build_model` returned it, or else `None`."""
    return vars(model)["specification"] if getattr(model, "is_unchanged", False) else None


@dataclass(frozen=True)
class SamplerOptions:
    """The arguments of `pm.sample` that a ready model's own sampler reads."""

    draws: int = 1000
    tune: int = 1000
    chains: int = 4
    cores: int = 1
    var_names: list[str] | None = None
    idata_kwargs: Mapping[str, Any] | None = None
    compute_convergence_checks: bool = True

    def __post_init__(self) -> None:
        for name in ("draws", "chains", "cores"):
            validate_count(getattr(self, name), name)
        validate_count(self.tune, "tune", minimum=0)


def read_sampler_options(kwargs: Mapping[str, Any]) -> SamplerOptions | None:
    """Return the options in `kwargs`, or `None` if one of them needs `sp.sample`."""
    given = {
        name: value
        for name, value in kwargs.items()
        if value is not None and name not in _IGNORED_OPTIONS
    }
    is_supported = set(given) <= {field.name for field in fields(SamplerOptions)}
    if not is_supported or set(given.get("idata_kwargs", ())) - {"log_likelihood"}:
        return None
    return SamplerOptions(**given)


def build_result(
    posterior: xr.Dataset,
    model: pm.Model,
    options: SamplerOptions,
    is_outlier: np.ndarray | None = None,
) -> xr.DataTree:
    """Return `posterior` with the groups and the record that `sp.sample` would give it.

    `is_outlier` marks the rows of the likelihood `y` that a robust fit left out.
    """
    sample_coords = {dim: np.arange(posterior.sizes[dim]) for dim in ("chain", "draw")}
    coords = {dim: list(labels or ()) for dim, labels in model.coords.items()}
    used_coords = {dim: labels for dim, labels in coords.items() if dim in posterior.dims}
    posterior = posterior.assign_coords(sample_coords | used_coords)
    observed = model.rvs_to_values[model["y"]].data
    dims = model.named_vars_to_dims["y"]
    observed_data = xr.DataArray(observed, {dim: coords[dim] for dim in dims}, dims)
    # No trajectory is simulated, so none diverges. ArviZ's plots and diagnostics read this.
    diverging = xr.DataArray(False, sample_coords, tuple(sample_coords))
    groups = {
        "posterior": posterior,
        "sample_stats": diverging.to_dataset(name="diverging"),
        "observed_data": observed_data.to_dataset(name="y"),
    }
    likelihoods = {}
    if is_outlier is not None:
        log_contamination = np.where(is_outlier, np.inf, -np.inf)[None]
        groups["contamination"] = xr.Dataset(
            {"y": (("mode", "y_row"), log_contamination)}, {"mode": [0]}
        )
        likelihoods["y"] = _describe_refined_likelihood(int(is_outlier.sum()))
    result = xr.DataTree.from_dict(groups)
    record = {"version": 2, "likelihoods": likelihoods, "modes": [1.0]}
    result["posterior"].attrs["scoreprior"] = json.dumps(record)
    if (options.idata_kwargs or {}).get("log_likelihood"):
        pm.compute_log_likelihood(result, model=model, progressbar=False)
    return result


def select_variables(result: xr.DataTree, var_names: list[str] | None) -> xr.DataTree:
    """Keep only `var_names`, if given, in the posterior of `result`, and return `result`."""
    if var_names is not None:
        result["posterior"] = result["posterior"].to_dataset()[list(var_names)]
    return result


def _describe_refined_likelihood(outlier_count: int) -> dict[str, Any]:
    """Return the record's entry for an ordinary fit of the inliers. The score has no part in it."""
    score = sp.GammaScore(0.5)
    return {
        "method": "refined",
        "score": type(score).__name__,
        "gamma": score.gamma,
        "kappa": score.kappa,
        "weight": 1.0,
        "calibrated": False,
        "candidate": "clusters",
        "outlier_counts": [outlier_count],
        "converged": True,
        "family_fits": True,
    }


def validate_result(result: xr.DataTree, model: pm.Model) -> np.ndarray:
    """Return the data of the likelihood `y`, after checking that `result` was fitted to them."""
    if not isinstance(result, xr.DataTree) or not isinstance(model, pm.Model):
        raise TypeError("Pass the result of `sample` first, and the model of `build_model` second.")
    observed = model.rvs_to_values[model["y"]].data
    if not np.array_equal(result["observed_data"]["y"], observed):
        raise ValueError("`result` was fitted to other data. Pass the `model` that it came from.")
    return observed
