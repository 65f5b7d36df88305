"""The default gamma, from the dimension, the number of latent effects and the data's shape."""

import math

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.truncated import TruncatedRV
from pymc.model.core import BaseModel
from pytensor.graph import Constant, ancestors, graph_inputs
from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.parents import is_random
from pymc_scoreprior.graph.tensors import INTERPRET
from pymc_scoreprior.scores.data import infer_shape

# With p free parameters and n observed values, gamma 0.5 biases a residual scale by about
# 0.3 * p / sqrt(n) standard errors. Above this value of p / sqrt(n), gamma is reduced.
_MAX_EFFECT_RATIO = 3.0
# In a model with no more parameters than this, robustness matters more than that bias.
_MAX_SMALL_MODEL_SIZE = 20
_LATENT_EFFECTS_GAMMA = 0.15

# Where F(x) behaves as x**a at a boundary, q**gamma has a Pareto tail with shape
# gamma * (1 - a) / a. Its mean is infinite from shape 1 and its variance from 0.5.
_MAX_PARETO_SHAPE = 0.15
_MIN_GAMMA = 0.001
# The exponent a is estimated between these quantiles, from at least this many values.
_QUANTILE_LEVELS = np.array([0.1, 0.25, 0.5])
_MIN_VALUE_COUNT = 10

# For each family that can be unbounded, the index of the parameter that is the exponent at
# each boundary.
_EXPONENT_INDEXES: dict[type | None, dict[float, int]] = {
    pm.Gamma.rv_type: {0.0: 0},
    pm.Weibull.rv_type: {0.0: 0},
    pm.Dirichlet.rv_type: {0.0: 0},
    pm.Beta.rv_type: {0.0: 0, 1.0: 1},
    pm.Kumaraswamy.rv_type: {0.0: 0, 1.0: 1},
}


def compute_dimension_gamma(dimension: int) -> float:
    """Return the gamma at which a Normal mean is as efficient (84%) as at 0.5 in one dimension."""
    ratio = math.sqrt(1 - (8 / 9) ** (3 / (dimension + 2)))
    return round(ratio / (1 - ratio), 6)


def has_many_latent_effects(model: BaseModel, dist: TensorVariable, values: np.ndarray) -> bool:
    """Return whether ``dist`` has over ``max(20, 3 * sqrt(n))`` free parameters for ``n`` values.

    Hyperparameters that reach ``dist`` only through another random variable are not counted.
    """
    root = model.root
    parents = set(ancestors(dist.owner.inputs, blockers=root.basic_RVs))
    parameter_count = 0
    for rv in parents.intersection(root.free_RVs):
        shape = infer_shape(pt.as_tensor(rv, allow_xtensor_conversion=True))
        parameter_count += math.prod(length or 1 for length in shape)
    value_count = np.count_nonzero(~np.isnan(values))
    return parameter_count > max(_MAX_SMALL_MODEL_SIZE, _MAX_EFFECT_RATIO * math.sqrt(value_count))


def _estimate_boundary_exponent(distances: np.ndarray) -> float:
    """Return the slope of ``log F`` against the log distance from a boundary.

    It is the larger of two slopes between quantiles, so that one cluster of outliers near the
    boundary does not look like a pole.
    """
    distances = distances[np.isfinite(distances) & (distances > 0)]
    if distances.size < _MIN_VALUE_COUNT:
        return math.inf
    log_quantiles = np.quantile(np.log(distances), _QUANTILE_LEVELS)
    with np.errstate(divide="ignore"):
        slopes = np.diff(np.log(_QUANTILE_LEVELS)) / np.diff(log_quantiles)
    return float(slopes.max())


def _find_min_exponent(dist: TensorVariable, rows: np.ndarray) -> float:
    """Return the least boundary exponent of ``dist`` or its components. Below 1 it is a pole."""
    op, inputs = dist.owner.op, dist.owner.inputs
    is_truncated = isinstance(op, TruncatedRV)
    family = type(op.base_rv_op) if is_truncated else type(op)
    components = [part for part in inputs if is_random(part) and not part.name]
    exponents = [_find_min_exponent(part, rows) for part in components]
    for boundary, index in _EXPONENT_INDEXES.get(family, {}).items():
        parameter = None if is_truncated else op.dist_params(dist.owner)[index]
        if parameter is not None and _is_constant(parameter):
            exponents.append(float(parameter.eval(mode=INTERPRET).min()))
        else:
            distances = boundary - rows if boundary else rows
            exponents.extend(_estimate_boundary_exponent(column) for column in distances.T)
    return min(exponents, default=math.inf)


def _is_constant(parameter: TensorVariable) -> bool:
    return all(isinstance(source, Constant) for source in graph_inputs([parameter]))


def select_default_gamma(model: BaseModel, dist: TensorVariable, rows: np.ndarray) -> float:
    """Return the default gamma for ``rows``, a matrix with one observation in each row."""
    gamma = compute_dimension_gamma(rows.shape[1])
    if has_many_latent_effects(model, dist, rows):
        gamma = min(gamma, _LATENT_EFFECTS_GAMMA)
    exponent = _find_min_exponent(dist, rows)
    if exponent < 1:
        max_gamma = round(_MAX_PARETO_SHAPE * exponent / (1 - exponent), 3)
        gamma = min(gamma, max(max_gamma, _MIN_GAMMA))
    return gamma
