"""Build PyMC's NUTS on a Python function instead of a model's compiled log density."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
from pymc.sampling.parallel import _cpu_count


def build_nuts(
    logp_and_gradient: Callable[[np.ndarray], tuple[float, np.ndarray]], **options: Any
) -> pm.NUTS:
    """Return NUTS on a function of one flat float64 vector. `options` go to `pm.NUTS`."""
    # These are the attributes of `ValueGradFunction` that `pm.NUTS` reads.
    function = SimpleNamespace(
        _pytensor_function=logp_and_gradient,
        _raveled_inputs=True,
        _extra_vars_shared={},
        dtype="float64",
    )
    return pm.NUTS(logp_dlogp_func=function, **options)


def get_default_chain_count(cores: int | None) -> int:
    """Return the number of chains that `pm.sample` runs when `chains` is not given."""
    return max(2, cores or min(4, _cpu_count()))
