"""``robustify``: wrap the likelihoods of an existing model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import PartialObservedRV
from pymc.model.core import BaseModel
from pymc.model.fgraph import model_observed_rv
from pymc.pytensorf import toposort_replace
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph import Variable, ancestors
from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.tensors import INTERPRET
from pymc_scoreprior.likelihood.discovery import clone_unregistered_rv, get_user_name
from pymc_scoreprior.likelihood.holder import HolderRV, prepare_likelihood
from pymc_scoreprior.likelihood.model_graph import convert_to_graph, convert_to_model
from pymc_scoreprior.scores.data import create_minibatch_error
from pymc_scoreprior.scores.holder_scores import HolderScore


def _select_observed_variables(
    model: BaseModel, var_names: str | Sequence[str] | None
) -> dict[str, TensorVariable]:
    """Map the user's names to observed variables."""
    observed = {get_user_name(model, rv.name): rv for rv in model.observed_RVs}
    plain = {k: rv for k, rv in observed.items() if not isinstance(rv.owner.op, HolderRV)}
    names = [var_names] if isinstance(var_names, str) else plain if var_names is None else var_names
    if not names or not set(names) <= set(plain):
        raise ValueError(
            f"Nothing to make robust under the names {list(names)}. The model's observed "
            f"variables that are not yet `Holder` are {list(plain)}."
        )
    return {name: plain[name] for name in names}


def _expand_setting(setting: Any, names: Sequence[str]) -> dict[str, Any]:
    if not isinstance(setting, Mapping):
        return dict.fromkeys(names, setting)
    if unknown := set(setting) - set(names):
        raise ValueError(f"Settings for {sorted(unknown)} match none of the likelihoods {names}.")
    return {name: setting.get(name) for name in names}


def _restore_missing_values(model: BaseModel, name: str, observed_rv: Variable) -> TensorVariable:
    """Return the data, with NaN, of a variable that PyMC imputes through `PartialObservedRV`.

    That Op has no distribution for the observed values alone, so one `Holder` replaces the
    observed part, the unobserved part and the ``Deterministic`` that joins them.
    """
    parts = {observed_rv, model[f"{name}_unobserved"], model[name]}
    others = [variable for variable in model.named_vars.values() if variable not in parts]
    if dependents := [other.name for other in others if parts.intersection(ancestors([other]))]:
        raise NotImplementedError(
            f"{dependents} depend on the imputed values of '{name}', which `Holder` does not "
            f"impute for this family. Leave '{name}' out of `var_names`, or drop its missing rows."
        )
    is_missing = observed_rv.owner.inputs[1].eval(mode=INTERPRET)
    values = np.full(is_missing.shape, np.nan)
    values[~is_missing] = model.rvs_to_values[observed_rv].eval(mode=INTERPRET)
    return pt.constant(values, name=name)


def robustify(
    model: BaseModel,
    var_names: str | Sequence[str] | None = None,
    *,
    score: HolderScore | Mapping[str, HolderScore] | None = None,
    gamma: float | Mapping[str, float] | None = None,
    weight: float | Mapping[str, float] | None = None,
    case_weights: Any = None,
) -> pm.Model:
    """Return a copy of ``model`` whose likelihoods are wrapped in `Holder`.

    Parameters
    ----------
    model
        Any model with observed variables. It is left as it is.
    var_names
        The observed variables to wrap. The default is all of them.
    score, gamma, weight, case_weights
        As for `Holder`: one value for all, or a dictionary from names to values.
    """
    chosen = _select_observed_variables(model, var_names)
    arguments = {"score": score, "gamma": gamma, "weight": weight, "case_weights": case_weights}
    settings = {key: _expand_setting(value, list(chosen)) for key, value in arguments.items()}

    fgraph, memo = convert_to_graph(model)

    replacements, learning_rates, removed = [], [], []
    for name, original in chosen.items():
        if isinstance(original.owner.op, MinibatchRandomVariable):
            raise create_minibatch_error()
        options = {key: values[name] for key, values in settings.items()}
        marker = memo[original].owner
        if isinstance(original.owner.op, PartialObservedRV):
            data = _restore_missing_values(model, name, original)
            base, dist = original.owner.inputs[0], marker.inputs[0].owner.inputs[0]
            new_name, dims, dtype = name, model.named_vars_to_dims.get(name, ()), "float64"
            new_data = data
            removed += [original, model[name], model[f"{name}_unobserved"]]
        else:
            data = model.rvs_to_values[original]
            base, (dist, new_data) = original, marker.inputs
            new_name, dims, dtype = str(original.name), marker.op.dims, original.dtype
        resolved = prepare_likelihood(
            model, name, clone_unregistered_rv(base), data, **options
        ).settings

        dist.name = None
        learning_rates.append(resolved.create_learning_rate(new_name))
        robust = HolderRV.rv_op(dist, learning_rates[-1], settings=resolved, dtype=dtype)
        output = model_observed_rv(robust, new_data, new_name, *dims)
        if original in removed:
            fgraph.add_output(output, import_missing=True)
        else:
            replacements.append((memo[original], output))

    for variable in removed:
        fgraph.remove_output(fgraph.outputs.index(memo[variable]))
    toposort_replace(fgraph, replacements, reverse=True)

    new = convert_to_model(fgraph, model)
    for learning_rate in learning_rates:
        new.add_named_variable(learning_rate)
    return new
