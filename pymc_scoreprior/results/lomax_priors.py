"""Find the Lomax priors of a model whose scale is fixed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from pymc.distributions.truncated import TruncatedRV
from pymc.model.core import BaseModel
from pytensor.graph import Variable, ancestors
from pytensor.xtensor.shape import Transpose

from pymc_scoreprior.compat.random_variables import LKJCholeskyCovRV, get_core_op
from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.priors.distributions import LomaxRV, SymmetricLomaxRV


@dataclass(frozen=True, eq=False)
class LomaxPrior:
    """The fixed parameters of one variable's prior, broadcastable against its distances."""

    name: str
    scale: np.ndarray
    alpha: np.ndarray
    mu: np.ndarray | float = 0.0
    is_symmetric: bool = False
    row_indicator: np.ndarray | None = None
    """For a packed Cholesky factor, whether each element is in each row.

    The prior is then on the norms of the rows, which are the standard deviations.
    """

    def compute_distances(self, values: Any) -> Any:
        """Return `abs(values - mu) / scale`, for an array or a tensor."""
        if self.row_indicator is not None:
            values = (values**2 @ self.row_indicator) ** 0.5
        return abs(values - self.mu) / self.scale

    def compute_log_ratios(self, distances: Any, factor: Any, math: Any = np) -> Any:
        """Return the change in each element's log prior when `scale` is multiplied by `factor`.

        Constant terms are left out. `math` is `numpy` or `pytensor.tensor`.
        """
        return (self.alpha + 1) * (math.log1p(distances) - math.log1p(distances / factor))


def _get_base_op(variable: Variable) -> Any:
    """Return the Op that draws `variable`, apart from truncation and named dimensions."""
    op = get_core_op(variable)
    return op.base_rv_op if isinstance(op, TruncatedRV) else op


def _is_lomax(variable: Variable) -> bool:
    return isinstance(_get_base_op(variable), LomaxRV | SymmetricLomaxRV)


def _get_parameters(variable: Variable) -> dict[str, Variable]:
    """Return the parameters of a Lomax variable by name, with the bounds of a truncation."""
    names = list(_get_base_op(variable).parameter_names)
    if isinstance(variable.owner.op, TruncatedRV):
        names += ["lower", "upper"]
    return dict(zip(names, variable.owner.inputs[-len(names) :], strict=True))


def _evaluate_parameter(parameter: Any, variable: Any) -> np.ndarray:
    """Return the value of a fixed parameter, with its axes in the order of `variable`'s."""
    value = np.asarray(parameter.eval(mode=INTERPRET_WITH_REWRITES), float)
    if not hasattr(variable.type, "dims"):
        return value
    array = xr.DataArray(value, dims=parameter.type.dims)
    missing_dims = [dim for dim in variable.type.dims if dim not in array.dims]
    return array.expand_dims(missing_dims).transpose(*variable.type.dims).values


def _is_random(parameter: Variable, model: BaseModel) -> bool:
    return not set(model.basic_RVs).isdisjoint(ancestors([parameter]))


def _read_prior(rv: Variable, model: BaseModel) -> LomaxPrior | None:
    """Return the prior of `rv` if it is a Lomax prior whose parameters are all fixed."""
    variable, row_indicator = rv, None
    if isinstance(rv.owner.op, LKJCholeskyCovRV):
        _, dimension, _, variable = rv.owner.inputs
        dimension = int(dimension.eval(mode=INTERPRET_WITH_REWRITES))
        row_indicator = np.eye(dimension)[np.tril_indices(dimension)[0]]
    elif isinstance(rv.owner.op, Transpose):  # `pymc.dims` puts the axes in the order of `dims`.
        (variable,) = rv.owner.inputs
    if not _is_lomax(variable):
        return None
    parameters = _get_parameters(variable)
    if any(_is_random(parameter, model) for parameter in parameters.values()):
        return None
    values = {name: _evaluate_parameter(each, rv) for name, each in parameters.items()}
    return LomaxPrior(
        name=str(rv.name),
        scale=values["scale"],
        alpha=values["alpha"],
        mu=values.get("mu", 0.0),
        is_symmetric="mu" in values,
        row_indicator=row_indicator,
    )


def find_lomax_priors(model: BaseModel) -> list[LomaxPrior]:
    """Return the free variables' Lomax priors whose parameters are fixed.

    A prior may be truncated, come from `priors.dims`, or be the `sd_dist` of an `LKJCholeskyCov`.
    """
    return [prior for rv in model.free_RVs if (prior := _read_prior(rv, model))]


def find_unsupported_names(model: BaseModel) -> list[str]:
    """Return the variables that `find_lomax_priors` omits although they have a fixed Lomax scale.

    Examples are a mixture of Lomax priors, and a `SymmetricLomax` with a random `mu`.
    """
    names = []
    for rv in model.free_RVs:
        other_rvs = set(model.basic_RVs) - {rv}
        parts = set(ancestors([rv], blockers=other_rvs)) - other_rvs
        scales = [_get_parameters(part)["scale"] for part in parts if _is_lomax(part)]
        has_fixed_scale = not all(_is_random(scale, model) for scale in scales)
        if has_fixed_scale and _read_prior(rv, model) is None:
            names.append(str(rv.name))
    return names
