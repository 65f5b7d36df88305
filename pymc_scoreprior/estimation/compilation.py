"""Compile graphs of a model's value variables as functions of one flat vector."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pymc.model.core import BaseModel
from pymc.pytensorf import compile, join_nonshared_inputs
from pytensor.compile.mode import Mode

from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.integrals.dispatch import has_costly_integral
from pymc_scoreprior.likelihood.discovery import Likelihood

# Up to this many density evaluations a call, a few hundred interpreted calls take less time than
# compilation does.
_MAX_INTERPRETED_EVALUATIONS = 100_000
# The approximate number of density evaluations in one numerical power integral.
_QUADRATURE_COST = 50


def compile_flat_function(
    model: BaseModel, start: dict[str, np.ndarray], outputs: list, *inputs: Any, **options: Any
) -> Any:
    """Compile `outputs` as a function of the flattened value variables, followed by `inputs`."""
    flat_outputs, x = join_nonshared_inputs(start, outputs, model.value_vars)
    options |= {"on_unused_input": "ignore", "allow_input_downcast": True}
    return compile([x, *inputs], list(flat_outputs), **options)


def select_compile_mode(likelihoods: Sequence[Likelihood]) -> Mode | None:
    """Return the compilation mode for a function that is called a few hundred times."""
    evaluation_count = sum(
        each.get_values().size * (_QUADRATURE_COST if has_costly_integral(each.dist) else 1)
        for each in likelihoods
    )
    if evaluation_count > _MAX_INTERPRETED_EVALUATIONS:
        return None
    return INTERPRET_WITH_REWRITES
