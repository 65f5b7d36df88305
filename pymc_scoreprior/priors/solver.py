"""`solve_score`: solve `S(q) = 0` for a normalised density on the half line."""

import itertools
import math

import scipy

from pymc_scoreprior.priors.convex import Conjugate, Convex, validate_log_weight
from pymc_scoreprior.priors.first_integral import (
    FirstIntegral,
    InfiniteMassError,
    InfiniteSlopeError,
)
from pymc_scoreprior.priors.tabulation import ScoreSolution, tabulate_solution

# The root of the log mass is bracketed between neighbours among these absolute log heights.
_LOG_HEIGHT_BRACKETS = (0, 1, 3, 9, 27, 81)
# A larger log mass at the root marks a jump from one kind of failure to another.
_LOG_MASS_TOLERANCE = 1e-9


def solve_score(
    convex: Convex, *, log_weight: float = 0.0, slope: float = 1.0, height: float | None = None
) -> ScoreSolution:
    """Find the decreasing density on the half line whose `local_score` is zero.

    Parameters
    ----------
    convex : callable
        A function of a tensor ``v = q'/q`` that is strictly convex for ``v < 0``.
    log_weight : float, default 0
        The weight of the log score.
    slope : float, default 1
        ``-q'/q`` at zero, which picks one of the solutions. 0 gives a smooth mode.
    height : float, optional
        Start from this ``q(0)`` and normalise afterwards, which leaves the score constant but
        not zero. It matters only with a positive ``log_weight``. The default is the height
        from which the mass is one.

    Raises
    ------
    ValueError
        If the function is not convex, or the solution cannot be normalised.

    Examples
    --------
    >>> round(solve_score(lambda v: v**2, slope=0.5).upper, 8)
    4.0
    """
    validate_log_weight(log_weight)
    if not 0 <= slope < math.inf:
        raise ValueError(
            f"`slope` is -q'/q at zero. It must be finite and not negative, but is {slope}."
        )
    if height is not None and not 0 < height < math.inf:
        raise ValueError(f"`height` must be positive and finite, but is {height}.")
    conjugate = Conjugate(convex, slope)
    if log_weight and height is None:
        log_height = _find_log_height(conjugate, slope, log_weight)
    else:
        log_height = math.log(height or 1)
    return tabulate_solution(FirstIntegral(conjugate, slope, log_weight, log_height))


def _find_log_height(conjugate: Conjugate, slope: float, log_weight: float) -> float:
    """Return the `log q(0)` at which the mass is one. The mass increases with the height."""

    def compute_excess_mass(log_height: float) -> float:
        """Return `tanh(log(mass))`, with its limits where there is no solution."""
        try:
            solution = tabulate_solution(FirstIntegral(conjugate, slope, log_weight, log_height))
        except InfiniteMassError:
            return 1.0
        except InfiniteSlopeError:
            return -1.0
        return math.tanh(log_height - math.log(solution.height))

    message = (
        "No solution with this `slope` and `log_weight` could be found whose mass is one. "
        "Change either, or give a `height`, to normalise the solution that starts there."
    )
    try:
        direction = -math.copysign(1, compute_excess_mass(0))
        for near, far in itertools.pairwise(direction * each for each in _LOG_HEIGHT_BRACKETS):
            if direction * compute_excess_mass(far) >= 0:
                log_height = scipy.optimize.brentq(compute_excess_mass, near, far, xtol=1e-13)
                if abs(compute_excess_mass(log_height)) < _LOG_MASS_TOLERANCE:
                    return log_height
                break
    except ValueError as error:
        raise ValueError(message) from error
    raise ValueError(message)
