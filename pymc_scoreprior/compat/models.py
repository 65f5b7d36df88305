"""Assumptions about the internals of PyMC's models and of its functions that read them."""

from typing import Any

from pymc.model.core import BaseModel

# The functions of PyMC that compute a pointwise log-likelihood.
POINTWISE_FUNCTION_NAMES = {"compute_log_density", "_get_log_likelihood"}


def hide_initial_values(model: BaseModel) -> Any:
    """Return a shallow copy of `model` without initial values. `copy.copy` would clone it."""
    view = object.__new__(type(model))
    view.__dict__.update(model.__dict__, rvs_to_initial_values={})
    return view
