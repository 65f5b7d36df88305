"""Keep a user's `transform` acting on the variable itself.

PyMC applies `transform` to the result of the default transform. Where that result is standardised
by the parameters, a constraint on it is a different constraint on the variable.
"""

from collections.abc import Sequence
from typing import Any

from pymc.distributions.transforms import Ordered
from pymc.util import UNSET
from pytensor.tensor import TensorLike

from pymc_scoreprior.graph.tensors import as_float
from pymc_scoreprior.priors.transforms import StandardisingTransform


def resolve_default_transform(
    kwargs: dict[str, Any], parameters: Sequence[TensorLike]
) -> dict[str, Any]:
    """Return `kwargs`, with the default transform disabled if it would distort `transform`.

    `parameters` are those that the default transform depends on.
    """
    transform = kwargs.get("transform", UNSET)
    default_transform = kwargs.get("default_transform", UNSET)
    if transform is UNSET or transform is None:
        return kwargs
    # One increasing map for the whole of the last axis preserves its order.
    is_map_shared = all(all(as_float(each).broadcastable[-1:]) for each in parameters)
    if is_map_shared and isinstance(transform, Ordered) and not transform.positive:
        return kwargs
    if isinstance(default_transform, StandardisingTransform):
        raise ValueError(
            f"After {default_transform}, `transform` would constrain the standardised value and "
            "not the variable. Leave out `default_transform`."
        )
    if default_transform is UNSET:
        return kwargs | {"default_transform": None}
    return kwargs
