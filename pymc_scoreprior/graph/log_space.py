"""Arithmetic on log densities whose gradients stay finite where a density is zero."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.tensors import as_float64

# The finite substitute for log(0), whose gradient would be NaN.
LOG_ZERO = np.float64(-1e20)
# A density below this fraction of the typical one adds nothing, and its gradient may overflow.
LOG_NEGLIGIBLE = -500.0
# Below this gamma, `log(E[q**gamma])` needs `expm1` and `log1p` to keep its relative accuracy.
_SMALL_GAMMA = 0.01


def is_log_zero(log_value: TensorVariable) -> TensorVariable:
    """Return where ``log_value`` is `LOG_ZERO`, possibly multiplied by a small exponent."""
    return log_value < 1e-6 * LOG_ZERO


def apply_where(
    mask: TensorVariable,
    function: Callable[[TensorVariable], TensorVariable],
    x: TensorVariable,
    safe_x: Any,
    fill_value: Any = LOG_ZERO,
    ndim_supp: int = 0,
) -> TensorVariable:
    """Return ``function(x)`` where ``mask`` is true, and elsewhere ``fill_value``.

    Masking only the result would make the gradient ``0 * inf``, so masked entries are evaluated at
    ``safe_x``. ``function`` reduces the last ``ndim_supp`` axes of ``x``.
    """
    x = pt.switch(pt.shape_padright(mask, ndim_supp), x, safe_x)
    return pt.switch(mask, function(x), fill_value)


def build_log_weight(weight: TensorVariable) -> TensorVariable:
    """Return ``log(weight)``, or `LOG_ZERO` where ``weight`` is negligible."""
    return apply_where(weight > np.exp(LOG_NEGLIGIBLE), pt.log, weight, 1)


def add_log_terms(terms: Sequence[TensorVariable]) -> TensorVariable:
    """Return the elementwise log of the sum of ``exp(term)``."""
    if len(terms) == 1:
        return terms[0]
    shift = disconnected_grad(reduce(pt.maximum, terms))
    return shift + pt.log(pt.add(*(pt.exp(term - shift) for term in terms)))


def sum_log_terms(terms: TensorVariable, axis: int, weights: Any = 1) -> TensorVariable:
    """Return the log of the sum of ``weights * exp(terms)`` along ``axis``."""
    shift = disconnected_grad(terms.max(axis=axis, keepdims=True))
    return shift.squeeze(axis) + pt.log((weights * pt.exp(terms - shift)).sum(axis=axis))


def build_mixture_logp(
    weights: TensorVariable, components: Sequence[Callable], x: TensorVariable, node_ndim: int = 0
) -> TensorVariable:
    """Return the log density at ``x`` of a mixture of the log density functions ``components``.

    A single function evaluates all components along its last batch axis. ``x`` has ``node_ndim``
    axes after the batch axes.
    """
    weights = as_float64(weights)
    log_weights = build_log_weight(weights / weights.sum(axis=-1, keepdims=True))
    if len(components) == 1:
        axis = -1 - node_ndim
        log_q = components[0](pt.expand_dims(x, axis))
        return sum_log_terms(log_q + pt.shape_padright(log_weights, node_ndim), axis)
    terms = [
        logp(x) + pt.shape_padright(log_weights[..., index], node_ndim)
        for index, logp in enumerate(components)
    ]
    return add_log_terms(terms)


def build_log_normalised_power(
    mass: TensorVariable, log_q: TensorVariable, power: TensorVariable, gamma: float, axis: Any
) -> TensorVariable:
    """Return ``log(sum(mass * q**gamma) / sum(mass)**(1 + gamma))`` along ``axis``.

    ``mass`` is ``q`` times the weights of a rule, and ``power`` is ``q**gamma``. Normalising by the
    rule's own total makes the error vanish with ``gamma``, by which a score later divides.
    """
    total = mass.sum(axis=axis)
    if gamma < _SMALL_GAMMA:
        log_mean = pt.log1p((mass * pt.expm1(gamma * log_q)).sum(axis=axis) / total)
    else:
        log_mean = pt.log((mass * power).sum(axis=axis) / total)
    return log_mean - gamma * pt.log(total)
