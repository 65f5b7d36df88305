"""Fit a Bambi formula model robustly. This module is not imported with the package."""

import warnings
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.util import get_transformed_name
from pytensor.compile.rewriting import inline_ofg_node

from pymc_scoreprior.compat.bambi import finish_result
from pymc_scoreprior.inference.chains import NUTS_SAMPLERS
from pymc_scoreprior.inference.sampling import sample
from pymc_scoreprior.likelihood.model_graph import convert_to_graph, convert_to_model
from pymc_scoreprior.likelihood.robustify import robustify as robustify_pymc
from pymc_scoreprior.results.record import read_record
from pymc_scoreprior.scores.holder_scores import HolderScore

if TYPE_CHECKING:
    import bambi

_CENTRED = "_centred"
_RENAMED_ARGUMENTS = {
    "method": "inference_method",
    "include_mean": "include_response_params",
    "nuts_sampler_kwargs": "nuts",
}


def fit(
    model: bambi.Model,
    draws: int = 1000,
    *,
    score: HolderScore | None = None,
    gamma: float | None = None,
    weight: float | None = None,
    **kwargs: Any,
) -> tuple[xr.DataTree, pm.Model]:
    """Sample a Bambi model under a `Holder` likelihood, as `sample` does.

    Parameters
    ----------
    model
        A Bambi model. It is built if need be, and its own ``fit`` stays ordinary. Its
        ``compute_log_likelihood`` then raises an error for robust draws.
    score, gamma, weight
        As for `Holder`.
    draws, **kwargs
        As for Bambi's ``fit``; those that Bambi passes to `pm.sample` go to `sample`.
        ``inference_method`` must name a NUTS sampler. ``omit_offsets`` is false by default,
        because `outliers`, `summary` and `loo` need the offsets.

    Returns
    -------
    idata, robust
        The draws, which Bambi's ``predict`` takes, and the PyMC model that `outliers`, `summary`,
        `loo` and `compare` take with them. Bambi samples an intercept at the predictors' means and
        reports it at zero. The draws hold both, as ``Intercept_centred`` and ``Intercept``.

    Examples
    --------
    >>> model = bambi.Model("y ~ x", data)
    >>> idata, robust = fit(model, random_seed=1)
    >>> model.predict(idata, data=new_data)
    """
    options = _rename_deprecated_arguments(kwargs)
    omit_offsets = options.pop("omit_offsets", False)
    include_response_params = options.pop("include_response_params", False)
    if "inference_method" in options:
        if "nuts_sampler" in options:
            raise TypeError("Pass `inference_method` or `nuts_sampler`, not both.")
        options["nuts_sampler"] = _select_sampler(options.pop("inference_method"))
    robust = _wrap_likelihood(model, score=score, gamma=gamma, weight=weight)

    # As in Bambi, values for each observation are left to `predict`.
    stored = [rv.name for rv in robust.free_RVs] + [
        variable.name
        for variable in robust.deterministics
        if "__obs__" not in robust.named_vars_to_dims.get(variable.name, ())
    ]
    idata = sample(draws, model=robust, var_names=stored, **options)
    for name in _find_centred_intercepts(model):
        idata["posterior"][name] = idata["posterior"][name + _CENTRED]
    idata = finish_result(
        model, idata, omit_offsets=omit_offsets, include_response_params=include_response_params
    )
    return idata, _label_rows(robust, model)


def robustify(model: bambi.Model, *, score: HolderScore | None = None) -> pm.Model:
    """Return the PyMC model of `fit` without sampling, for the analysis of stored draws.

    The draws record their score and weight, so pass ``score`` only if it has your own ``phi``.
    """
    return _label_rows(_wrap_likelihood(model, score=score), model)


def _rename_deprecated_arguments(kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of Bambi's ``fit`` under their current names, and warn as Bambi does."""
    options = dict(kwargs)
    for old_name, name in _RENAMED_ARGUMENTS.items():
        value = options.pop(old_name, None)
        if value is None:
            continue
        warnings.warn(f"`{old_name}` is deprecated. Use `{name}`.", FutureWarning, stacklevel=3)
        if name == "nuts":
            value = value | (options.get("nuts") or {})
        options[name] = value
    return options


def _select_sampler(inference_method: str) -> str:
    """Return the ``nuts_sampler`` for one of Bambi's inference methods."""
    sampler = inference_method.lower()
    if sampler not in NUTS_SAMPLERS:
        raise ValueError(
            f"`inference_method` must be one of {NUTS_SAMPLERS}, not {inference_method!r}. "
            "A robust fit needs MCMC."
        )
    if find_spec(sampler) is None:
        raise ImportError(f"`inference_method={inference_method!r}` needs `pip install {sampler}`.")
    return sampler


def _compute_log_likelihood(
    model: bambi.Model, idata: xr.DataTree, *args: Any, **kwargs: Any
) -> xr.DataTree | None:
    """Call Bambi's method, unless the draws are from a robust fit."""
    likelihoods = read_record(idata).get("likelihoods", {}).values()
    if any(each["gamma"] > 0 or each["weight"] != 1 for each in likelihoods):
        raise ValueError(
            "`idata` is a robust fit, and ArviZ's `loo`, `compare` and `psense` would read its "
            "pointwise log-likelihood as that of an ordinary posterior. Use `loo` and `compare` "
            "from pymc_scoreprior."
        )
    return type(model).compute_log_likelihood(model, idata, *args, **kwargs)


def _remove_case_weights(model: pm.Model) -> pm.Model:
    """Return a copy of Bambi's model whose weighted `CustomDist` is the distribution inside it."""
    fgraph, memo = convert_to_graph(model)
    (observed,) = (memo[rv] for rv in model.observed_RVs)
    weighted, data = observed.owner.inputs
    unweighted = inline_ofg_node(weighted.owner)[weighted.index]
    fgraph.replace(observed, observed.owner.op(unweighted, data), import_missing=True)
    return convert_to_model(fgraph, model)


def _wrap_likelihood(model: bambi.Model, **settings: Any) -> pm.Model:
    if not model.built:
        model.build()
    pymc_model = model.backend.model
    if model.response_term.is_weighted:
        pymc_model = _remove_case_weights(pymc_model)
        settings["case_weights"] = np.squeeze(model.response_term.data)[:, 1]
    robust = robustify_pymc(pymc_model, **settings)
    for name in _find_centred_intercepts(model):
        _rename_variable(robust, name, name + _CENTRED)
    # Bambi computes the log-likelihood without the PyMC model, so `Holder` cannot intercept it.
    model.compute_log_likelihood = partial(_compute_log_likelihood, model)
    return robust


def _label_rows(robust: pm.Model, model: bambi.Model) -> pm.Model:
    """Label the observations by the data's index. Bambi renumbers the rows that it keeps."""
    rows = next(iter(model.backend.distributional_components.values())).component.design.data.index
    robust.coords["__obs__"] = tuple(rows)
    return robust


def _find_centred_intercepts(model: bambi.Model) -> list[str]:
    """Return the names of the intercepts that mean one thing to PyMC and another to Bambi."""
    terms = [
        part.component.intercept_term
        for part in model.backend.distributional_components.values()
        if part.design_matrix_without_intercept is not None
    ]
    return [term.alias or term.name for term in terms]


def _rename_variable(model: pm.Model, name: str, new: str) -> None:
    variable = model.named_vars[new] = model.named_vars.pop(name)
    variable.name = new
    if name in model.named_vars_to_dims:
        model.named_vars_to_dims[new] = model.named_vars_to_dims.pop(name)
    if variable in model.free_RVs:
        transform = model.rvs_to_transforms[variable]
        value = model.rvs_to_values[variable]
        value.name = new if transform is None else get_transformed_name(new, transform)
