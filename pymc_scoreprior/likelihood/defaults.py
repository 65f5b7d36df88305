"""The default score and learning rate."""

import math
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor
import scipy
from pymc.model.core import BaseModel
from pymc.pytensorf import floatX
from pytensor.graph.basic import Constant
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import get_underlying_scalar_constant_value
from pytensor.tensor.sharedvar import TensorSharedVariable

from pymc_scoreprior.likelihood.default_gamma import select_default_gamma
from pymc_scoreprior.scores.holder_scores import GammaScore, HolderScore, validate_number

WEIGHT_SUFFIX = "_holder_weight"


@dataclass(frozen=True)
class Settings:
    """The immutable settings of one likelihood."""

    score: HolderScore
    initial_learning_rate: float
    """The learning rate that the model's shared variable starts from."""
    is_learning_rate_fixed: bool
    has_default_settings: bool
    """Whether ``score``, ``gamma`` and ``weight`` were all left out."""
    case_weights: tuple[float, ...] | None = None
    """The factor on each row's log density. A tuple, so that Ops can compare their settings."""

    def create_learning_rate(self, name: str) -> TensorSharedVariable:
        """Return the learning rate of the likelihood ``name``.

        It is shared so that calibration can change it in compiled code. Add it to the model's
        named variables, which are the shared variables that PyMC duplicates in a copy.
        """
        return pytensor.shared(floatX(self.initial_learning_rate), name + WEIGHT_SUFFIX)


def _compute_normal_rate(gamma: float, dimension: int) -> float:
    """Return the sensitivity over the variability of the score for the mean of a Normal."""
    return math.exp(
        (dimension / 2 + 1) * math.log1p(2 * gamma) - (dimension + 1) * math.log1p(gamma)
    )


def _compute_student_rate(gamma: float, nu: float) -> float:
    """Return the sensitivity over the variability of the score for the location of a Student-t."""
    score_exponent = (1 + gamma) * (nu + 1) / 2
    variance_exponent = (1 + 2 * gamma) * (nu + 1) / 2
    log_integral = scipy.special.betaln(0.5, score_exponent - 0.5) - scipy.special.betaln(
        0.5, nu / 2
    )
    return math.exp(
        log_integral
        + scipy.special.betaln(1.5, score_exponent + 0.5)
        - scipy.special.betaln(1.5, variance_exponent + 0.5)
    )


def compute_exact_learning_rate(dist: TensorVariable, gamma: float, dimension: int) -> float | None:
    """Return the learning rate at which a location's posterior variance is its sampling variance.

    On clean data it is one known number for Normal, MvNormal and StudentT with a fixed ``nu``.
    """
    op = dist.owner.op
    if isinstance(op, pm.Normal | pm.MvNormal):
        return _compute_normal_rate(gamma, dimension)
    if isinstance(op, pm.StudentT):
        nu = dist.owner.op.dist_params(dist.owner)[0]
        nu = get_underlying_scalar_constant_value(nu, raise_not_constant=False)
        if not isinstance(nu, TensorVariable | Constant):
            return _compute_student_rate(gamma, float(nu))
    return None


def compute_default_learning_rate(dist: TensorVariable, gamma: float, dimension: int) -> float:
    """Return `compute_exact_learning_rate`, or failing that a similar family's.

    Poisson gets the Normal's, which is its limit for large means. Other families get 1, as a
    Bernoulli(0.5) does, reduced with the dimension as the Normal's is.
    """
    if isinstance(dist.owner.op, pm.Poisson):
        return _compute_normal_rate(gamma, 1)
    fallback = _compute_normal_rate(gamma, dimension) / _compute_normal_rate(gamma, 1)
    return compute_exact_learning_rate(dist, gamma, dimension) or fallback


def resolve_settings(
    model: BaseModel,
    dist: TensorVariable,
    rows: np.ndarray,
    score: HolderScore | None,
    gamma: float | None,
    weight: float | None,
) -> Settings:
    """Check the user's settings and fill in those left out. Each row is an observation."""
    has_default_settings = score is None and gamma is None and weight is None
    if score is None:
        score = GammaScore(select_default_gamma(model, dist, rows) if gamma is None else gamma)
    elif gamma is not None:
        raise ValueError("Pass `score` or `gamma`, not both: `gamma=g` is `score=GammaScore(g)`.")
    elif not isinstance(score, HolderScore):
        raise TypeError(f"`score` must be a score such as `GammaScore(0.5)`, not {score!r}.")
    if weight is not None and validate_number("weight", weight, 0) == 0:
        raise ValueError("`weight` must be positive: 0 would ignore the data.")
    initial_learning_rate = float(
        weight or compute_default_learning_rate(dist, score.gamma, rows.shape[1])
    )
    return Settings(score, initial_learning_rate, weight is not None, has_default_settings)
