"""Maximise a log density locally, and measure its curvature."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

type LogDensity = Callable[[np.ndarray], tuple[float, np.ndarray]]

# One whitening iteration lengthens a direction by at most this factor.
_MAX_STRETCH = 30.0


class LocalMaximum(NamedTuple):
    logp: float
    x: np.ndarray


def maximise_objective(
    logp: LogDensity,
    x: np.ndarray,
    basis: np.ndarray,
    max_iterations: int = 200,
    tolerance: float = 1e-5,
) -> LocalMaximum:
    """Maximise over `x + basis @ u`, until an iteration gains less than `tolerance`.

    A vector stands for a diagonal `basis`, in which a zero fixes that coordinate.
    """
    maximum = LocalMaximum(logp(x)[0], x)
    if maximum.logp == -np.inf:
        return maximum
    multiply = np.multiply if basis.ndim == 1 else np.matmul
    # The line search stops at an infinite or huge loss, but backtracks from a large one.
    lower_bound = maximum.logp - 1e3 * (1 + abs(maximum.logp))
    previous_logp = -np.inf

    def compute_loss(u: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal maximum
        point = x + multiply(basis, u)
        value, gradient = logp(point)
        if value > maximum.logp:
            maximum = LocalMaximum(value, point)
        return -max(value, lower_bound), -multiply(gradient, basis)

    def check_convergence(intermediate_result: object) -> None:
        # SciPy's own test is relative to the value, so it would depend on the data's unit.
        nonlocal previous_logp
        if maximum.logp - previous_logp < tolerance:
            raise StopIteration
        previous_logp = maximum.logp

    scipy.optimize.minimize(
        compute_loss,
        np.zeros(basis.shape[-1]),
        jac=True,
        method="L-BFGS-B",
        callback=check_convergence,
        options={"maxiter": max_iterations, "ftol": 0, "gtol": tolerance},
    )
    return maximum


def run_coordinate_search(
    compute_value: Callable[[np.ndarray], float],
    x: np.ndarray,
    coordinate_count: int,
    max_step: float = 2.0**59,
) -> LocalMaximum:
    """Move the leading coordinates by doubling steps, which cross plateaus of the objective."""
    maximum = LocalMaximum(compute_value(x), x)
    for index in range(min(len(x), coordinate_count)):
        for sign in (1, -1):
            origin = maximum.x
            for step in sign * 2.0 ** np.arange(np.log2(max_step) + 1):
                point = origin.copy()
                point[index] += step
                value = compute_value(point)
                if value > maximum.logp:
                    maximum = LocalMaximum(value, point)
                elif not value > maximum.logp - 1e-9 * (1 + abs(maximum.logp)):
                    break
    return maximum


def compute_curvature(
    logp: LogDensity, x: np.ndarray, basis: np.ndarray, step: float
) -> np.ndarray:
    """Return minus the Hessian in the coordinates of `basis`, by central differences."""
    differences = np.empty(basis.T.shape)
    for index, direction in enumerate(step * basis.T):
        logp_behind, gradient_behind = logp(x - direction)
        logp_ahead, gradient_ahead = logp(x + direction)
        is_finite = min(logp_behind, logp_ahead) > -np.inf
        differences[index] = gradient_behind - gradient_ahead if is_finite else np.nan
    curvature = differences @ basis / (2 * step)
    return (curvature + curvature.T) / 2


def compute_whitening_basis(
    logp: LogDensity, x: np.ndarray, basis: np.ndarray | None = None
) -> np.ndarray:
    """Return a square root of the inverse curvature near `x`, starting from `basis`.

    Differences are taken over half a standard deviation, which smooths the cusp of a prior.
    """
    basis = 1e-4 * np.eye(len(x)) if basis is None else basis
    for _ in range(10):
        curvature = compute_curvature(logp, x, basis, 0.5)
        if not np.isfinite(curvature).all():
            basis = basis * np.where(np.isnan(np.diag(curvature)), 0.01, 1)
            continue
        eigenvalues, eigenvectors = np.linalg.eigh(curvature)
        stretch = np.maximum(abs(eigenvalues), _MAX_STRETCH**-2) ** -0.5
        basis = basis @ eigenvectors * stretch
        if (abs(np.log(stretch)) < 0.3).all():
            break
    return basis


class WhitenedMaximum(NamedTuple):
    logp: float
    x: np.ndarray
    basis: np.ndarray


def maximise_with_whitening(
    logp: LogDensity, x: np.ndarray, basis: np.ndarray | None = None
) -> WhitenedMaximum:
    """Alternate whitening and maximisation, which converges whatever the coordinates' scales."""
    maximum = LocalMaximum(logp(x)[0], x)
    for _ in range(8):
        previous_logp = maximum.logp
        basis = compute_whitening_basis(logp, maximum.x, basis)
        maximum = maximise_objective(logp, maximum.x, basis)
        # After a smaller gain, the point has moved by less than one standard deviation.
        if not maximum.logp > previous_logp + 0.5:
            break
    return WhitenedMaximum(maximum.logp, maximum.x, np.asarray(basis))
