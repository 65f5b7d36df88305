"""Checks on a likelihood's observations and predictors, made before a model is changed."""

from typing import Any, cast

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pymc.logprob.utils import local_remove_check_parameter
from pymc.model.core import BaseModel
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, FunctionGraph, Variable, ancestors, graph_replace
from pytensor.graph.rewriting.basic import in2out
from pytensor.tensor import TensorType, TensorVariable

from pymc_scoreprior.graph.distributions import get_family_name
from pymc_scoreprior.graph.tensors import INTERPRET
from pymc_scoreprior.integrals.dispatch import build_log_density
from pymc_scoreprior.likelihood.defaults import Settings
from pymc_scoreprior.likelihood.pseudo_likelihood import validate_power_integral
from pymc_scoreprior.likelihood.rows import find_observed_rows, find_partial_rows
from pymc_scoreprior.scores.data import format_indexes, read_array


def validate_observations(name: str, dist: TensorVariable, values: np.ndarray) -> None:
    """Raise unless `values` hold two distinct observations of `dist`, each with a density."""
    dimension = values.shape[-1] if dist.owner.op.ndim_supp else 1
    rows = values.reshape(-1, dimension)[find_observed_rows(dist, values).ravel()]
    if len(rows) == 1 and dimension > 1:
        raise ValueError(
            f"`observed` for '{name}' is a single multivariate observation: "
            f"{get_family_name(dist)} gives its {dimension} values one joint density, and only "
            "whole observations can be set aside. Give each value its own density, such as "
            "`Normal.dist(latent, sigma)` around a latent process. In place of `gp.Marginal`, take "
            "`latent` from the `prior` of `gp.HSGP` or `gp.Latent`."
        )
    if len(rows) == 1:
        raise ValueError(f"`observed` for '{name}' has one observation. Pass at least two.")
    if (rows == rows[0]).all():
        raise ValueError(
            f"The data are constant: all values of '{name}' are equal, so inliers cannot be told "
            "from outliers. Check the data, or use the ordinary likelihood."
        )
    is_partial = find_partial_rows(dist, values)
    if is_partial.any() and not (isinstance(dist.owner.op, pm.MvNormal) and values.ndim == 2):
        raise ValueError(
            f"`observed` for '{name}' is partly missing at {format_indexes(is_partial)}, which "
            "needs an `MvNormal` with a matrix of data. Drop these rows or set all their values "
            "to NaN."
        )


def read_case_weights(case_weights: Any, shape: tuple[int, ...]) -> tuple[float, ...] | None:
    """Return one weight for each observation of an array of `shape`, if any were given."""
    if case_weights is None:
        return None
    weights = read_array(case_weights, "case_weights", require_finite=True)
    if weights.shape != shape:
        raise ValueError(
            f"`case_weights` has shape {weights.shape}, but the observations have shape {shape}. "
            "Pass one weight for each."
        )
    if (weights < 0).any() or not weights.any():
        raise ValueError("`case_weights` must not be negative, and some must be positive.")
    return tuple(weights.ravel().tolist())


def validate_score(name: str, dist: TensorVariable, values: np.ndarray, settings: Settings) -> None:
    """Raise if the likelihood has a refined fit but no posterior under its score."""
    remedy = "Leave out `score`, `gamma` and `weight`, and fit with `pymc_scoreprior.sample`."
    if settings.case_weights is not None:
        raise NotImplementedError(
            f"'{name}' has case weights, which a score does not take. {remedy}"
        )
    if (is_partial := find_partial_rows(dist, values)).any():
        raise NotImplementedError(
            f"'{name}' is partly missing at {format_indexes(is_partial)}, and a score needs whole "
            f"rows. {remedy}"
        )
    validate_power_integral(dist, settings.score.gamma)


def _has_nan(variable: Variable) -> bool:
    is_data = isinstance(variable, Constant | SharedVariable)
    if not (is_data and isinstance(variable.type, TensorType)):
        return False
    # `pm.set_data` masks each NaN, and `isnan` would skip the masked entries.
    return bool(np.isnan(np.asarray(variable.eval(mode=INTERPRET))).any())


def _find_invalid_densities(
    dist: TensorVariable, values: np.ndarray, inputs: dict[Variable, np.ndarray]
) -> np.ndarray:
    """Return a mask of the observations whose log density is not finite at these ``inputs``."""
    # With constants in their place, PyMC would rewrite `0 * nan` to 0.
    placeholders = {variable: variable.type() for variable in inputs}
    dist = cast(TensorVariable, graph_replace(dist, placeholders, strict=False))
    log_q = build_log_density(dist, pt.constant(values), atom_width=pt.ones(()))
    graph = FunctionGraph(outputs=[log_q], copy_inputs=False)
    # A parameter check would reject all observations together.
    in2out(local_remove_check_parameter).rewrite(graph)
    arguments: dict = {placeholders[variable]: value for variable, value in inputs.items()}
    with np.errstate(all="ignore"):
        return ~np.isfinite(
            graph.outputs[0].eval(arguments, mode=INTERPRET, on_unused_input="ignore")
        )


def validate_predictors(
    model: BaseModel, name: str, dist: TensorVariable, values: np.ndarray
) -> None:
    """Raise if NaN in the data behind the parameters of ``dist`` reaches an observation.

    The score would count that observation as an outlier, and its gradient would be NaN.
    """
    root = model.root
    sources = set(ancestors(dist.owner.inputs, blockers=root.basic_RVs))
    # The observations themselves give `dist` its size, and a series its lags.
    incomplete = [
        source
        for source in sources
        if _has_nan(source)
        and not np.array_equal(source.eval(mode=INTERPRET), values, equal_nan=True)
    ]
    if not incomplete:
        return

    point = make_initial_point_fn(model=root, return_transformed=False)(0)
    parents = {rv: point[str(rv.name)] for rv in sources.intersection(root.free_RVs)}
    for rv in sources.intersection(root.observed_RVs):
        parents[rv] = root.rvs_to_values[rv].eval(mode=INTERPRET)
    actual = {source: np.asarray(source.eval(mode=INTERPRET)) for source in incomplete}
    imputed = {source: np.nan_to_num(array, nan=1.0) for source, array in actual.items()}
    values = np.where(np.isfinite(values), values, values[np.isfinite(values)][0])
    values = values.astype(dist.dtype)

    # The comparison ignores a NaN that never reaches a density, and outliers with density 0.
    is_affected = _find_invalid_densities(dist, values, parents | actual)
    is_affected &= ~_find_invalid_densities(dist, values, parents | imputed)
    if is_affected.any():
        names = sorted(f"'{source.name}'" for source in incomplete if source.name)
        predictor = f"A predictor ({', '.join(names)})" if names else "A predictor"
        raise ValueError(
            f"{predictor} of '{name}' is NaN at {format_indexes(is_affected)}. Drop these rows "
            "from the predictors and from `observed`, or impute the predictor."
        )
