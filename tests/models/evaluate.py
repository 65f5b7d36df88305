"""Evaluate a model at given values of its free variables, without compiling."""

import numpy as np
import pytensor
from pytensor.compile.mode import Mode

from pymc_scoreprior.graph.tensors import INLINE_INNER_GRAPHS


def evaluate(model, graph, **values):
    """``graph`` is a variable of the model or a logp; ``values`` are not transformed."""
    point = {}
    for rv in model.free_RVs:
        value, transform = np.asarray(values[rv.name], float), model.rvs_to_transforms[rv]
        if transform is not None:
            forward = transform.forward(pytensor.tensor.as_tensor(value), *rv.owner.inputs)
            value = forward.eval(mode="FAST_COMPILE")
        point[model.rvs_to_values[rv]] = value
    (graph,) = model.replace_rvs_by_values([graph])
    function = pytensor.function(
        list(point),
        graph,
        mode=Mode("py", "fast_compile").including(INLINE_INNER_GRAPHS),
        on_unused_input="ignore",
    )
    with np.errstate(all="ignore"):
        return function(*point.values())
