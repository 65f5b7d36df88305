"""Convert a model to a graph and back, keeping the settings that PyMC's conversion drops."""

from typing import cast

import pymc as pm
from pymc.model.core import BaseModel
from pymc.model.fgraph import fgraph_from_model, model_from_fgraph
from pytensor.graph import FunctionGraph, Variable, ancestors, clone_replace, graph_replace
from pytensor.tensor import TensorVariable

from pymc_scoreprior.compat.models import hide_initial_values

# Ends the name of a free variable that a copy of a model adds, and that results do not keep.
AUXILIARY_SUFFIX = "_scoreprior_auxiliary"


def convert_to_graph(model: BaseModel) -> tuple[FunctionGraph, dict[Variable, Variable]]:
    """Return `fgraph_from_model`, which itself rejects a model with initial values."""
    return fgraph_from_model(hide_initial_values(model))


def convert_to_model(fgraph: FunctionGraph, original: BaseModel) -> pm.Model:
    """Return the model of `fgraph`, with the order, initial values and checks of `original`."""
    model = model_from_fgraph(fgraph, mutate_fgraph=True)
    model.check_bounds = original.check_bounds
    # The conversion sorts the variables by their dependencies, and results would list them so.
    positions = {name: position for position, name in enumerate(original.named_vars)}
    for variables in (model.free_RVs, model.observed_RVs, model.deterministics):
        variables.sort(key=lambda variable: positions.get(variable.name, len(positions)))
    names = set(original.named_vars) & set(model.named_vars)
    counterparts = {original[name]: model[name] for name in names}
    for rv, value in original.rvs_to_initial_values.items():
        if isinstance(value, Variable):
            parents = set(ancestors([value])).intersection(counterparts)
            value = clone_replace(value, {parent: counterparts[parent] for parent in parents})
        if counterparts.get(rv) in model.free_RVs:
            model.rvs_to_initial_values[counterparts[rv]] = value
    return model


def rebind_to_model(tensors: list[TensorVariable], model: BaseModel) -> list[TensorVariable]:
    """Return graphs of another model's variables as graphs of their namesakes in `model`."""
    named = [variable for variable in ancestors(tensors) if variable.name in model.named_vars]
    nearest = set(ancestors(tensors, blockers=named)).intersection(named)
    namesakes = {variable: model[variable.name] for variable in nearest}
    return cast(list[TensorVariable], graph_replace(tensors, namesakes, strict=False))
