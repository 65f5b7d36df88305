"""Read `AR` and `GaussianRandomWalk` as one Normal row for each time, given the earlier values."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.timeseries import AutoRegressiveRV, RandomWalkRV
from pymc.pytensorf import constant_fold
from pytensor.tensor import TensorVariable


class Autoregression(NamedTuple):
    """`y[t] ~ Normal(constant + coefficients[0] * y[t - 1] + ..., sigma)`, along the last axis."""

    constant: TensorVariable
    coefficients: TensorVariable
    sigma: TensorVariable
    initial_dist: TensorVariable
    """The distribution of the first `order` values."""

    @property
    def order(self) -> int:
        return int(self.coefficients.type.shape[-1] or 0)

    def build_row_distribution(self, data: TensorVariable) -> TensorVariable:
        """Return the distribution of each value given its lags, with 0 for an unknown lag."""
        known = pt.switch(abs(data) < np.inf, data, 0)
        padded = pt.concatenate([pt.zeros_like(known[..., : self.order]), known], axis=-1)
        mean = self.constant[..., None]
        for lag in range(1, self.order + 1):
            lagged = padded[..., self.order - lag : -lag]
            mean = mean + self.coefficients[..., lag - 1, None] * lagged
        return pm.Normal.dist(pt.specify_shape(mean, data.type.shape), self.sigma[..., None])

    def build_initial_logp(self, data: TensorVariable) -> TensorVariable:
        """Return the total log density of the first `order` values."""
        # A random walk has its one initial value on the first axis, and `AR` has them on the last.
        shape = constant_fold(tuple(self.initial_dist.shape), raise_not_constant=False)
        return pt.sum(pm.logp(self.initial_dist, data[..., : self.order].reshape(shape)))


def parse_autoregression(dist: TensorVariable) -> Autoregression | None:
    """Return the parameters of `dist` if it is a series with Normal innovations."""
    op = dist.owner.op
    if isinstance(op, AutoRegressiveRV):
        rho, sigma, initial_dist, *_ = dist.owner.inputs
        constant = rho[..., 0] if op.constant_term else pt.zeros(())
        lags = range(op.constant_term, op.constant_term + op.ar_order)
        coefficients = pt.stack([rho[..., lag] for lag in lags], axis=-1)
        return Autoregression(constant, coefficients, sigma, initial_dist)
    if isinstance(op, RandomWalkRV) and isinstance(dist.owner.inputs[1].owner.op, pm.Normal):
        # Both parts have a leading time axis, along which their parameters are constant.
        initial, innovation, *_ = dist.owner.inputs
        drift, sigma = innovation.owner.op.dist_params(innovation.owner)
        return Autoregression(drift[0], pt.ones(1), sigma[0], initial)
    return None


def find_dependent_rows(is_unknown: np.ndarray, order: int) -> np.ndarray:
    """Return whether each time lacks one of its `order` lags, as the first `order` times do."""
    is_dependent = np.zeros_like(is_unknown)
    is_dependent[..., :order] = True
    for lag in range(1, order + 1):
        is_dependent[..., lag:] |= is_unknown[..., :-lag]
    return is_dependent
