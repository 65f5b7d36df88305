"""Sum a smooth function over a range of integers with a fixed number of terms.

A short range is summed term by term. A long one keeps the terms at both ends, where a mass
function may be steep or truncated, and integrates the rest. Euler-Maclaurin's formula with
central differences joins the two. The integral is Gauss-Legendre in ``log(k + 1)``, which
makes a power law smooth. If the support has an upper end, the logarithm becomes a logit.

Nodes lie along the last axis. They follow the parameters but have no gradient, since the
sum does not depend on their positions. All tensor arguments end in an axis of length 1.
"""

from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
import scipy
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph.log_space import build_log_normalised_power
from pymc_scoreprior.graph.rebuilding import LogDensity

_END_TERM_COUNT = 11  # at each end, left out of the integral
_STENCIL_RADIUS = 5  # terms on each side of a join that correct it
_PANEL_NODE_COUNT = 32
_CROWDING = 0.5  # moves the nodes of both panels towards a mode between them
_PROBE_COUNT = 24  # on each side of the centre, to find where the mass ends
_MAX_PROBE_DISTANCE, _MAX_COORDINATE = 100, 300  # after the transform; `exp(300)` is finite
_MAX_LOG_DROP = 32.0  # terms below exp(-32) of the central term are left out
# Rounding a node gives the gradient a relative error of `1e-15 (count / sd)**2`. So a count above
# the first limit may be at most the second times its window's width, which is about 20 sd.
_MAX_NARROW_COUNT, _MAX_COUNT_PER_WIDTH = 2e8, 500.0
# Above this, the panels are too long for their nodes.
MAX_SUMMED_COUNT = 1e12
COUNTS_TOO_LARGE = "its counts are too large"


class Window(NamedTuple):
    """The range of integers whose mass is not negligible, and an integer near the mode."""

    first: Tensor
    centre: Tensor
    last: Tensor


class SummationRule(NamedTuple):
    """Nodes and weights along the last axis. A few weights are slightly negative."""

    nodes: Tensor
    weights: Tensor


class _Transform(NamedTuple):
    """The map ``log(x / (1 - x / limit))``: a logit below ``limit``, and a log if that is huge."""

    inverse_limit: Tensor

    def forward(self, x: Tensor) -> Tensor:
        return pt.log(x) - pt.log1p(-x * self.inverse_limit)

    def backward(self, u: Tensor) -> Tensor:
        return 1 / (pt.exp(-u) + self.inverse_limit)

    def build_jacobian(self, x: Tensor) -> Tensor:
        """Return the derivative of `backward` where its value is ``x``."""
        return x * (1 - x * self.inverse_limit)


def find_window(log_pmf: LogDensity, bounds: Window, support_end: Tensor, gamma: float) -> Window:
    """Shrink ``bounds`` to the integers that affect the sums of ``q`` and of ``q**(1 + gamma)``.

    Probes lie at geometrically growing distances from the centre. The window ends one probe past
    the last that is not negligible. ``support_end`` is the end of the untruncated support.
    """
    lower, centre, upper = bounds
    transform = _Transform(1 / (support_end + 2))
    middle, jacobian = transform.forward(centre + 1), transform.build_jacobian(centre + 1)
    # The first probe is about 8 integers away. Only a truncated tail needs it so close at any size.
    is_steep = ((centre <= lower) | (centre >= upper)) & (jacobian < _MAX_NARROW_COUNT)
    min_distance = pt.clip(8 / jacobian, ~is_steep * (0.1 / _MAX_COUNT_PER_WIDTH), 0.5)
    log_growth = pt.log(_MAX_PROBE_DISTANCE / min_distance) / (_PROBE_COUNT - 1)

    def locate_probe(rank: Tensor | np.ndarray, side: np.ndarray | float) -> Tensor:
        u = middle + side * min_distance * pt.exp(log_growth * rank)
        return pt.clip(transform.backward(pt.minimum(u, _MAX_COORDINATE)) - 1, lower, upper)

    ranks: np.ndarray = np.arange(_PROBE_COUNT, dtype="float64")
    sides = np.r_[0, -np.ones(_PROBE_COUNT), np.ones(_PROBE_COUNT)]
    k = locate_probe(np.r_[0, ranks, ranks], sides)
    log_q = log_pmf(k)
    log_ratio = log_q - log_q[..., :1]
    log_jacobian = pt.log(transform.build_jacobian(k + 1) / jacobian)
    log_term = pt.maximum(log_ratio, (1 + gamma) * log_ratio) + log_jacobian
    rank_below, rank_above = (
        pt.max((side > -_MAX_LOG_DROP) * (ranks + 1), axis=-1, keepdims=True)
        for side in (log_term[..., 1 : _PROBE_COUNT + 1], log_term[..., _PROBE_COUNT + 1 :])
    )
    first = pt.maximum(pt.floor(locate_probe(rank_below, -1.0)) - 1, lower)
    last = pt.minimum(pt.ceil(locate_probe(rank_above, 1.0)) + 1, upper)
    return Window(first, centre, last)


def is_summable(count: Tensor, window: Window) -> Tensor:
    """Return whether the rule is accurate for integers as large as ``count`` in ``window``."""
    limit = _MAX_COUNT_PER_WIDTH * (window.last - window.first)
    return count <= pt.clip(limit, _MAX_NARROW_COUNT, MAX_SUMMED_COUNT)


def _compute_end_weights() -> np.ndarray:
    """Return the weights of the first terms, which are exact for polynomials across the join."""
    offsets = np.arange(-_STENCIL_RADIUS, _STENCIL_RADIUS) + 0.5
    order = np.arange(1, offsets.size + 1)
    # For x**(order - 1), the midpoint sum exceeds the integral by -B_order(1/2) / order.
    excess = (1 - 2.0 ** (1 - order)) * scipy.special.bernoulli(offsets.size)[1:] / order
    weights = np.r_[np.ones(_END_TERM_COUNT), np.zeros(_STENCIL_RADIUS)]
    weights[-offsets.size :] += np.linalg.solve(offsets ** (order[:, None] - 1), excess)
    return weights


def build_summation_rule(
    first: Tensor, last: Tensor, support_end: Tensor, split: Tensor | None = None
) -> SummationRule:
    """Return the rule for the sum from ``first`` to ``last``, which may be empty.

    It has four sections: the lower end's terms, two panels that meet at ``split`` or else halfway,
    and the upper end's terms.
    """
    end_weights = _compute_end_weights()
    end_offsets: np.ndarray = np.arange(end_weights.size, dtype="float64")
    roots, panel_weights = scipy.special.roots_legendre(_PANEL_NODE_COUNT)
    uniform, crowding = (roots + 1) / 2, 0 if split is None else _CROWDING
    panel_offsets = uniform * (1 + crowding * (uniform - 1))
    panel_weights = panel_weights / 2 * (1 + crowding * roots)
    offsets = np.r_[end_offsets, 1 - panel_offsets, panel_offsets, end_offsets]
    weights = np.r_[end_weights, panel_weights, panel_weights, end_weights]
    section = np.repeat(np.arange(4), [end_weights.size, roots.size, roots.size, end_weights.size])

    origin = pt.minimum(first, 0) - 1
    transform = _Transform(1 / (support_end - pt.minimum(first, 0) + 2))
    margin = pt.minimum(_END_TERM_COUNT - 0.5, (last - first) / 2)
    start, stop = first + margin, last - margin
    left, right = transform.forward(start - origin), transform.forward(stop - origin)
    if split is None:
        middle = (left + right) / 2
    else:
        middle = transform.forward(pt.clip(split, start, stop) - origin)
    width = pt.switch(section == 1, middle - left, right - middle)
    x = transform.backward(pt.switch(section == 1, left, middle) + width * offsets)

    is_end = (section == 0) | (section == 3)
    nodes = pt.switch(is_end, pt.switch(section == 0, first + offsets, last - offsets), x + origin)
    weights = weights * pt.switch(is_end, 1, width * transform.build_jacobian(x))

    is_short = last - first < section.size
    consecutive = first + np.arange(section.size, dtype="float64")
    nodes = pt.switch(is_short, pt.minimum(consecutive, last), nodes)
    weights = pt.switch(is_short, consecutive <= last, weights)
    return SummationRule(disconnected_grad(nodes), disconnected_grad(weights))


def build_log_power_sum(log_q: Tensor, weights: Tensor | float, gamma: float) -> Tensor:
    """Return ``log(sum(q**(1 + gamma)) / sum(q)**(1 + gamma))``, weighted, along the last axis."""
    log_q = log_q - disconnected_grad(log_q.max(axis=-1, keepdims=True))
    mass = weights * pt.exp(log_q)
    return build_log_normalised_power(mass, log_q, pt.exp(gamma * log_q), gamma, axis=-1)
