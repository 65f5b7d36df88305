"""Log mass functions of counts, continued to real ``k`` and free of cancellation.

A difference of ``gammaln`` terms loses seven digits at a count of 1e8, and the gradient of
a power sum magnifies that by the standard deviation. These forms take the large terms out
of each factorial and cancel them analytically, so their error follows the distance from the mean.
"""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.integrals.special_functions import (
    LOG_2PI,
    STIRLING_FROM,
    evaluate_stirling_series,
)

# The floor of a logarithm's argument. These logs are subtracted from each other, and the
# magnitude of `LOG_ZERO` would leave no digits in the difference.
_MIN_ARGUMENT = np.float64(1e-100)
_MAX_EXPONENT = 200  # keeps `k**beta` and its gradient finite where the mass is zero


def _build_safe_log(x: Tensor) -> Tensor:
    """Return ``log(x)``, with a finite value and gradient at 0."""
    return pt.log(pt.switch(x < _MIN_ARGUMENT, _MIN_ARGUMENT, x))


def _build_factorial_remainder(x: Tensor) -> Tensor:
    """Return ``log(x!) - x log(x) + x``."""
    is_small, log_x = x < STIRLING_FROM, _build_safe_log(x)
    small, large = pt.switch(is_small, x, 1), pt.switch(is_small, STIRLING_FROM, x)
    direct = pt.gammaln(small + 1) + small * (1 - log_x)
    return pt.switch(is_small, direct, (log_x + LOG_2PI) / 2 + evaluate_stirling_series(large))


def _build_deviance_term(x: Tensor, mean: Tensor, difference: Tensor) -> Tensor:
    """Return ``x log(mean / x) - difference``, given ``difference = mean - x``.

    It is of second order in ``difference``, and so does not depend on how a compiler rounds that.
    """
    is_close = pt.abs(difference) < x / 2
    ratio = pt.switch(is_close, difference, 0) / pt.switch(is_close, x, 1)
    log = pt.switch(is_close, pt.log1p(ratio) - ratio, _build_safe_log(mean) - _build_safe_log(x))
    return x * log - pt.switch(is_close, 0, difference)


def _build_saturated_binomial(x: Tensor, y: Tensor) -> Tensor:
    """Return the log probability of ``x`` successes and ``y`` failures at rate ``x / (x + y)``."""
    trials, successes, failures = map(_build_factorial_remainder, (x + y, x, y))
    return trials - successes - failures


def _build_log_trials(x: Tensor, y: Tensor, p: Tensor, q: Tensor) -> Tensor:
    """Return the log probability of ``x`` successes and ``y`` failures, where ``q = 1 - p``."""
    difference = y * p - x * q
    successes = _build_deviance_term(x, (x + y) * p, difference)
    failures = _build_deviance_term(y, (x + y) * q, -difference)
    return successes + failures + _build_saturated_binomial(x, y)


def build_poisson(k: Tensor, mu: Tensor) -> Tensor:
    """Return the Poisson log mass."""
    return _build_deviance_term(k, mu, mu - k) - _build_factorial_remainder(k)


def build_binomial(k: Tensor, n: Tensor, p: Tensor, q: Tensor) -> Tensor:
    """Return the Binomial log mass, where ``q = 1 - p``."""
    return _build_log_trials(k, n - k, p, q)


def build_negative_binomial(k: Tensor, alpha: Tensor, p: Tensor, q: Tensor) -> Tensor:
    """Return the log probability of ``k`` failures before success number ``alpha``."""
    return _build_log_trials(alpha, k, p, q) - pt.log1p(k / alpha)


def build_beta_binomial(k: Tensor, n: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
    """Return the BetaBinomial log mass: likelihood times prior over posterior, at its mean."""
    a, b = alpha + k, beta + (n - k)
    p, q = a / (a + b), b / (a + b)
    prior = _build_log_trials(alpha, beta, p, q) - pt.log(1 / alpha + 1 / beta)
    posterior = _build_saturated_binomial(a, b) - pt.log(1 / a + 1 / b)
    return _build_log_trials(k, n - k, p, q) + prior - posterior


def build_hypergeometric(k: Tensor, good: Tensor, bad: Tensor, n: Tensor) -> Tensor:
    """Return the HyperGeometric log mass, as two Binomial counts given their total."""
    undrawn = good + bad - n
    p, q = n / (good + bad), undrawn / (good + bad)
    joint = _build_log_trials(k, good - k, p, q) + _build_log_trials(n - k, bad - n + k, p, q)
    return joint - _build_saturated_binomial(n, undrawn)


def build_geometric(k: Tensor, p: Tensor, q: Tensor) -> Tensor:
    """Return the log probability that the first success is trial ``k``."""
    return _build_safe_log(p) + (k - 1) * (_build_deviance_term(pt.ones_like(p), q, -p) - p)


def build_discrete_weibull(k: Tensor, q: Tensor, beta: Tensor) -> Tensor:
    """Return the log of ``q**(k**beta) - q**((k + 1)**beta)``."""
    positive = pt.switch(k > 0, k, 1)

    def raise_to_beta(x: Tensor) -> Tensor:
        return pt.exp(pt.minimum(beta * pt.log(x), _MAX_EXPONENT))

    step = raise_to_beta(k + 1) * pt.switch(k > 0, -pt.expm1(-beta * pt.log1p(1 / positive)), 1)
    return pt.log(q) * pt.switch(k > 0, raise_to_beta(positive), 0) + pt.log1mexp(pt.log(q) * step)
