"""Normalise a solution of `S(q) = 0` on the half line, and tabulate it.

The distance is the integral of `1 / s` over the decay `t`, and the mass that of `exp(-t) / s`. The
tables use a coordinate in which a power-law tail or edge is a straight line: `log1p(x / unit)`, or
`-log1p(-x / upper)` if the support is bounded.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import scipy

from pymc_scoreprior.priors.convex import Array
from pymc_scoreprior.priors.first_integral import (
    GROWTH_TOLERANCE,
    FirstIntegral,
    InfiniteMassError,
    InfiniteSlopeError,
)
from pymc_scoreprior.priors.piecewise import NODES, PiecewisePolynomial, fit_polynomials

# The relative error of the tables. Their derivatives then hold to about 1e-8.
_TOLERANCE = 1e-11
_INITIAL_PANEL_COUNT, _MAX_PANEL_COUNT = 32, 1000
# The number of times that the first panel is halved at the start, and any panel at most.
_INITIAL_BISECTION_COUNT, _MAX_BISECTION_COUNT = 4, 80
# The order of the Gauss-Legendre rule between two nodes.
_QUADRATURE_ORDER = 8
# Beyond this hazard the mass is about `_TOLERANCE`, so the form of the tail does not matter.
_NEGLIGIBLE_HAZARD = 25
# The support is bounded if the tables cover this many times the distance that remains.
_MIN_COVERED_RATIO = 1e6


@dataclass(frozen=True, eq=False)
class ScoreSolution:
    """A decreasing density on ``(0, upper)``, from `solve_score`.

    Attributes
    ----------
    upper : float
        The end of the support, or ``inf``.
    height : float
        The density at zero.
    """

    upper: float
    height: float
    # A length near the median.
    unit: float = field(repr=False)
    # `log(height / density)` and the cumulative hazard as functions of the coordinate, and the
    # coordinate as a function of the cumulative hazard.
    decay_table: PiecewisePolynomial = field(repr=False)
    hazard_table: PiecewisePolynomial = field(repr=False)
    coordinate_table: PiecewisePolynomial = field(repr=False)

    @property
    def bounded(self) -> bool:
        """Whether ``upper`` is finite."""
        return self.upper < math.inf


@dataclass(frozen=True)
class _Panels:
    """Intervals of `decay**(1 / power)`, each with the integrals between its neighbouring nodes."""

    bounds: Array
    log_lengths: Array
    log_masses: Array


@dataclass(frozen=True)
class _CumulativeSum:
    """`-log` of the fraction of a total that lies beyond each node, and the log of that total."""

    hazard: Array
    log_total: float


def tabulate_solution(integral: FirstIntegral) -> ScoreSolution:
    """Return the normalised solution. Panels are bisected until each table meets the tolerance."""
    # From a smooth mode the decay grows as x**2, so the panels are laid out in its square root.
    power = 2 if integral.has_smooth_mode else 1
    edges = np.linspace(0, integral.max_decay, _INITIAL_PANEL_COUNT + 1)
    first_edges = edges[1] / 2.0 ** np.arange(1, _INITIAL_BISECTION_COUNT + 1)
    edges = np.union1d(edges, first_edges) ** (1 / power)
    panels = _integrate_panels(integral, np.column_stack([edges[:-1], edges[1:]]), power)
    for _ in range(_MAX_BISECTION_COUNT):
        is_finite = np.isfinite([panels.log_lengths, panels.log_masses]).all()
        if len(panels.bounds) > _MAX_PANEL_COUNT or not is_finite:
            break
        solution = _fit_tables(integral, panels, power)
        tables = [solution.decay_table, solution.hazard_table, solution.coordinate_table]
        is_accurate = np.all([table.errors < _TOLERANCE for table in tables], axis=0)
        if is_accurate.all():
            return solution
        panels = _bisect_panels(integral, panels, ~is_accurate, power)
    raise ValueError(
        "The solution cannot be computed accurately: it nearly levels off, or `convex` is not "
        "smooth or loses digits to rounding. Use a greater `slope` or a lower `height`, or "
        "simplify the function."
    )


def _compute_nodes(bounds: Array) -> Array:
    return bounds[:, :1] * (1 - NODES) + bounds[:, 1:] * NODES


def _integrate_panels(integral: FirstIntegral, bounds: Array, power: int) -> _Panels:
    points, weights = scipy.special.roots_sh_legendre(_QUADRATURE_ORDER)
    nodes = _compute_nodes(bounds)[..., None]
    steps = np.diff(nodes, axis=1)
    roots = nodes[:, :-1] + steps * points
    decays = roots**power
    with np.errstate(all="ignore"):
        decay_steps = steps * weights * power * roots ** (power - 1)
        log_steps = np.log(decay_steps / integral.compute_slopes(decays))
        log_lengths = scipy.special.logsumexp(log_steps, axis=-1)
        log_masses = scipy.special.logsumexp(log_steps - decays, axis=-1)
    return _Panels(bounds, log_lengths, log_masses)


def _bisect_panels(
    integral: FirstIntegral, panels: _Panels, is_bisected: np.ndarray, power: int
) -> _Panels:
    left, right = panels.bounds[is_bisected].T
    middle = (left + right) / 2
    half_bounds = np.column_stack([np.append(left, middle), np.append(middle, right)])
    halves = _integrate_panels(integral, half_bounds, power)
    order = np.append(panels.bounds[~is_bisected, 0], half_bounds[:, 0]).argsort()

    def merge_rows(old: Array, new: Array) -> Array:
        return np.concatenate([old[~is_bisected], new])[order]

    return _Panels(
        bounds=merge_rows(panels.bounds, halves.bounds),
        log_lengths=merge_rows(panels.log_lengths, halves.log_lengths),
        log_masses=merge_rows(panels.log_masses, halves.log_masses),
    )


def _fit_tables(integral: FirstIntegral, panels: _Panels, power: int) -> ScoreSolution:
    """Accumulate `panels` into tables, with a power law beyond the last one."""
    growth_rate = integral.growth_rate
    (final_slope,) = integral.compute_slopes(np.array([integral.max_decay]))
    log_tail_mass = -integral.max_decay - math.log(final_slope * (1 + growth_rate))
    mass = _accumulate_logs(panels.log_masses, log_tail_mass)
    if mass.hazard[-1, -1] < _NEGLIGIBLE_HAZARD and not integral.is_power_law:
        if growth_rate > 0:
            raise InfiniteSlopeError
        raise InfiniteMassError(
            "The solution cannot be normalised accurately: its tail is too close to 1/x. "
            "Choose a function that grows faster as v tends to zero, such as `v**-2`."
        )

    x = _group_by_panel(np.append(0, np.exp(panels.log_lengths).cumsum()))
    unit = x.flat[np.abs(mass.hazard - math.log(2)).argmin()]
    is_near_end = final_slope * growth_rate * x[-1, -1] > _MIN_COVERED_RATIO
    # `decay_slope` is the derivative of the decay in the coordinate, beyond the tables.
    if growth_rate > GROWTH_TOLERANCE and (integral.is_power_law or is_near_end):
        length = _accumulate_logs(panels.log_lengths, -math.log(final_slope * growth_rate))
        coordinate, upper = length.hazard, math.exp(length.log_total)
        decay_slope = 1 / growth_rate
    else:
        coordinate, upper = np.log1p(x / unit), math.inf
        has_power_tail = integral.is_power_law and growth_rate < -GROWTH_TOLERANCE
        decay_slope = -1 / growth_rate if has_power_tail else final_slope * (x[-1, -1] + unit)
    hazard_slope = decay_slope * (1 + growth_rate)

    decays = _compute_nodes(panels.bounds) ** power
    return ScoreSolution(
        upper=upper,
        height=math.exp(-mass.log_total),
        unit=unit,
        decay_table=fit_polynomials(coordinate, decays, decay_slope),
        hazard_table=fit_polynomials(coordinate, mass.hazard, hazard_slope),
        coordinate_table=fit_polynomials(mass.hazard, coordinate, 1 / hazard_slope),
    )


def _accumulate_logs(log_parts: Array, log_tail: float) -> _CumulativeSum:
    """Sum `exp(log_parts)` and `exp(log_tail)`, at each node from the nearer end for accuracy."""
    log_beyond = np.logaddexp.accumulate(np.append(log_parts, log_tail)[::-1])[::-1]
    log_total = log_beyond[0]
    fraction_before: Array = np.append(0, np.exp(log_parts - log_total).cumsum())
    forward_hazard = -np.log1p(-np.minimum(fraction_before, 0.5))
    hazard = np.where(fraction_before < 0.5, forward_hazard, log_total - log_beyond)
    return _CumulativeSum(_group_by_panel(hazard), log_total)


def _group_by_panel(values: Array) -> Array:
    """Return one row for each panel. The node that two panels share is in both rows."""
    return np.lib.stride_tricks.sliding_window_view(values, NODES.size)[:: NODES.size - 1]
