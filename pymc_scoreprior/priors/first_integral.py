"""The slope of a solution of `S(q) = 0`, as a function of its density.

With the decay `t = log(q(0) / q(x))` and the weight `w` of the log score, the equation has the
first integral `q * (g(s) + w - w log q) = constant`. Inverting `g` gives the slope `s = dt/dx` at
any decay, so no differential equation has to be integrated.
"""

import itertools
import math

import numpy as np
import scipy

from pymc_scoreprior.priors.convex import Array, Conjugate

# `exp` of this decay leaves room below the largest float64 for the constant that multiplies it.
_MAX_DECAY = 500.0
# The growth rate of a power law is constant to this accuracy.
_POWER_LAW_TOLERANCE = 1e-9
# A growth rate closer to 0 than this is that of an exponential tail, and closer to -1 that of 1/x.
GROWTH_TOLERANCE = 1e-6
# Over the range of float64, `log(s)` changes by less than this. Extrapolating to more means that
# the slope is infinite at a positive density.
_MAX_LOG_SLOPE_CHANGE = 2000
# The step of the finite difference for the growth rate, as a fraction of the decay.
_RELATIVE_STEP = 1e-3


class InfiniteMassError(ValueError):
    """The solution cannot be normalised."""


class InfiniteSlopeError(ValueError):
    """The solution ends before its density reaches zero."""

    def __init__(self) -> None:
        super().__init__(
            "The solution turns vertical and ends before its density reaches zero. Use a smaller "
            "`slope` or `log_weight`, a greater `height`, or a function that grows like `v**2`."
        )


class FirstIntegral:
    """The solution that starts at `q(0) = exp(log_height)` with the given `slope`.

    Attributes
    ----------
    max_decay
        The decay up to which float64 can represent the slope.
    growth_rate
        The derivative of `log(s)` in the decay, at `max_decay`.
    is_power_law
        Whether that rate is constant towards `max_decay`.
    """

    def __init__(
        self, conjugate: Conjugate, slope: float, log_weight: float, log_height: float
    ) -> None:
        self._conjugate, self._log_weight = conjugate, log_weight
        self._constant = conjugate.initial_value + log_weight * (1 - log_height)
        self.has_smooth_mode = slope == 0
        if self.has_smooth_mode and self._constant <= log_weight:
            raise InfiniteMassError(
                "The solution cannot be normalised: from `slope=0` it does not decrease. "
                "Use a positive `slope`, or a positive `log_weight` with a lower `height`."
            )
        self.max_decay = self._find_max_decay()
        self.growth_rate = self._compute_growth_rate(self.max_decay)
        midway_rate = self._compute_growth_rate(self.max_decay / 2)
        self.is_power_law = abs(self.growth_rate - midway_rate) < _POWER_LAW_TOLERANCE

        if self.growth_rate * self.max_decay > _MAX_LOG_SLOPE_CHANGE:
            raise InfiniteSlopeError
        if not 1 + self.growth_rate > GROWTH_TOLERANCE:
            raise InfiniteMassError(
                "The solution cannot be normalised: it levels off, or falls no faster than 1/x. "
                "Use a greater `slope`, a lower `height`, or another function: `abs(v)**-k` "
                "needs k > 1."
            )

    def compute_slopes(self, decays: Array) -> Array:
        return self._conjugate.find_slopes(self._compute_conjugate(decays))

    def _compute_conjugate(self, decays: Array) -> Array:
        """Return the value of `g` that the first integral gives at `decays`."""
        initial_value = self._conjugate.initial_value
        return initial_value + self._constant * np.expm1(decays) - self._log_weight * decays

    def _find_max_decay(self) -> float:
        """Return the first decay at which `g` leaves its range, and at most `_MAX_DECAY`."""
        # `_compute_conjugate` is monotone on either side of its one stationary point.
        breakpoints = [0.0, _MAX_DECAY]
        if 0 < self._constant < self._log_weight:
            breakpoints.insert(1, math.log(self._log_weight / self._constant))

        def compute_excess(decay: Array, limit: float) -> Array:
            return np.arcsinh(self._compute_conjugate(decay)) - np.arcsinh(limit)

        with np.errstate(over="ignore"):
            for start, stop in itertools.pairwise(breakpoints):
                value = self._compute_conjugate(np.array(stop))
                limit = np.clip(value, self._conjugate.minimum, self._conjugate.maximum)
                if value != limit:
                    return scipy.optimize.brentq(
                        compute_excess, start, stop, args=(limit,), xtol=1e-300, maxiter=2000
                    )
        return _MAX_DECAY

    def _compute_growth_rate(self, decay: float) -> float:
        step = decay * _RELATIVE_STEP
        before, after = self.compute_slopes(np.array([decay - step, decay]))
        return math.log(after / before) / step if step else -math.inf
