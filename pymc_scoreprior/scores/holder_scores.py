"""The Hölder scores of Kanamori and Fujisawa (2014), Definition 6."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import floatX
from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.parents import build_with_fixed_parents
from pymc_scoreprior.graph.tensors import INTERPRET, validate_number
from pymc_scoreprior.integrals.cross import build_cross_entropy, build_log_cross_integral
from pymc_scoreprior.integrals.dispatch import build_log_power_integral
from pymc_scoreprior.scores.data import read_data
from pymc_scoreprior.scores.terms import Terms, build_masked_logp, build_observed_mask

# Values of z on which phi is checked: dense around 1, where it must touch its bound.
_STEPS = np.geomspace(1e-5, 1, 200)
_GRID = np.unique(np.r_[np.linspace(0, 4, 801), 1 - _STEPS, 1 + _STEPS, np.geomspace(4, 1e3, 99)])


@dataclass(frozen=True)
class HolderScore:
    """The score ``S(p, q) = phi(<p q**gamma> / <q**(1+gamma)>) <q**(1+gamma)>``; lower is better.

    Parameters
    ----------
    gamma
        How fast an observation loses weight as its density falls. 0 gives the log score.
    phi
        A function of a tensor, with ``phi(1) = -1`` and ``phi(z) >= -z**(1+gamma)`` for
        ``z >= 0``. Both are checked, the second on a grid up to 1000.

    Examples
    --------
    >>> score = HolderScore(0.5, lambda z: 0.5 - 1.5 * z)
    >>> score.is_redescending
    False
    """

    gamma: float
    phi: Callable[[TensorVariable], TensorVariable]

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma", validate_number("gamma", self.gamma, 0))
        if not callable(self.phi):
            raise TypeError("`phi` must be a function, such as `lambda z: -z**(1 + gamma)`.")
        if self.gamma > 0:
            self._validate_phi()

    def _validate_phi(self) -> None:
        values = self.phi_at(_GRID)
        at_one = values[_GRID == 1][0]
        if not abs(at_one + 1) < 1e-9:
            raise ValueError(f"A Hölder score needs phi(1) = -1, but phi(1) is {at_one:.9g}.")
        bound = -(_GRID ** (1 + self.gamma))
        is_violated = ~(values >= bound * (1 + 1e-9) - 1e-12)
        if is_violated.any():
            worst = np.argmax(np.where(is_violated, np.nan_to_num(bound - values), -np.inf))
            raise ValueError(
                "A Hölder score needs phi(z) >= -z**(1+gamma) for all z >= 0, or the truth need "
                f"not score best. At z = {_GRID[worst]:.6g}, phi is {values[worst]:.6g} and the "
                f"bound is {bound[worst]:.6g}."
            )

    def phi_at(self, z: Any, derivative: int = 0) -> np.ndarray:
        """Return ``phi``, or one of its derivatives, at the numbers ``z``."""
        x = pt.dvector("z")
        y = pt.as_tensor(self.phi(x)) + 0 * x
        for _ in range(derivative):
            y = pytensor.grad(y.sum(), x, disconnected_inputs="ignore")
        with np.errstate(all="ignore"):
            return y.eval({x: np.atleast_1d(z).astype(float)}, mode=INTERPRET)

    @property
    def rho(self) -> float:
        """The power of each observation's integral in the pooled score of a regression."""
        return 1.0

    @cached_property
    def is_redescending(self) -> bool:
        """Whether gross outliers have no influence: ``phi''(1) = -gamma (1+gamma)`` (Theorem 5)."""
        expected = -self.gamma * (1 + self.gamma)
        return self.gamma > 0 and math.isclose(self.phi_at(1, 2)[0], expected, rel_tol=1e-6)

    def __call__(self, dist: TensorVariable, data: Any) -> TensorVariable:
        """Return the empirical score of ``dist`` on ``data``, without the missing values.

        At ``gamma=0`` this is minus the mean log density. Where ``dist`` differs between
        observations, the Bregman members have the minimiser of the paper's estimator (8).
        """
        values = floatX(read_data(dist, data)[0])
        return build_with_fixed_parents(
            lambda fixed: self._build_empirical_score(fixed, values), dist
        )

    def _build_empirical_score(
        self, dist: TensorVariable, values: TensorVariable
    ) -> TensorVariable:
        observed_mask, log_q = build_observed_mask(dist, values), build_masked_logp(dist, values)
        if self.gamma == 0:
            return -pt.switch(observed_mask, log_q, 0).sum() / observed_mask.sum()
        log_integral = build_log_power_integral(dist, self.gamma)
        terms = Terms.from_arrays(observed_mask, log_q, log_integral, self.gamma)
        pooled = terms.pool_observations(self.rho * terms.log_integral, self.rho)
        return self.phi(pt.exp(pooled.log_z)) * pt.exp(pooled.log_integral)

    def divergence(self, p: TensorVariable, q: TensorVariable) -> TensorVariable:
        """Return ``S(p, q) - S(p, p)``, which is the Kullback-Leibler divergence at ``gamma=0``."""
        if self.gamma == 0:
            return build_cross_entropy(p, q) - build_cross_entropy(p, p)
        log_integral = build_log_power_integral(q, self.gamma)
        z = pt.exp(build_log_cross_integral(p, q, self.gamma) - log_integral)
        return self.phi(z) * pt.exp(log_integral) + pt.exp(build_log_power_integral(p, self.gamma))


@dataclass(frozen=True)
class _BregmanPhi:
    gamma: float
    kappa: float

    def __call__(self, z: TensorVariable) -> TensorVariable:
        shifted = self.kappa * z - (self.kappa - 1)
        power = (1 + self.gamma) / self.kappa
        if power == 1:
            return -shifted
        return -pt.sign(shifted) * abs(shifted) ** power


@dataclass(frozen=True, init=False)
class BregmanHolderScore(HolderScore):
    """The Hölder scores that are also Bregman scores, for ``kappa >= 1`` (equation 3).

    ``phi(z) = -sign(s) abs(s)**((1+gamma)/kappa)``, with ``s = kappa (z - 1) + 1``.
    """

    phi: _BregmanPhi = field(repr=False)
    kappa: float

    def __init__(self, gamma: float, kappa: float) -> None:
        gamma, kappa = validate_number("gamma", gamma, 0), validate_number("kappa", kappa, 1)
        object.__setattr__(self, "gamma", gamma)
        object.__setattr__(self, "kappa", kappa)
        object.__setattr__(self, "phi", _BregmanPhi(gamma, kappa))

    @property
    def rho(self) -> float:
        return self.kappa / (1 + self.gamma)


class GammaScore(BregmanHolderScore):
    """The gamma-score, ``phi(z) = -z**(1+gamma)``, on which gross outliers have no influence."""

    def __init__(self, gamma: float) -> None:
        super().__init__(gamma, 1)


class DensityPowerScore(BregmanHolderScore):
    """The density power score of Basu et al. (1998), ``phi(z) = gamma - (1+gamma) z``."""

    def __init__(self, gamma: float) -> None:
        super().__init__(gamma, 1 + validate_number("gamma", gamma, 0))
