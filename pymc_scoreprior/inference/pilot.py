"""Short NUTS runs, for posteriors that a Normal approximation does not describe."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pymc as pm
from pymc.blocking import RaveledVars

from pymc_scoreprior.estimation.objective import Target
from pymc_scoreprior.estimation.optimise import compute_curvature
from pymc_scoreprior.inference.mode_jumping import build_kernel
from pymc_scoreprior.inference.modes import Mode
from pymc_scoreprior.inference.target_model import build_initvals, build_target_model

PILOT_DRAW_COUNT = 150
# The scales are re-estimated after each window of warm-up iterations.
_COLD_WINDOWS, _WARM_WINDOWS = (15, 25, 40), (15, 25)
# Iterations that adapt the step size before the draws are kept.
_STEP_SIZE_TUNE = 20
_MAX_TREE_DEPTH = 7
_COMPOUND_TUNE = 250
_UNIT_NORMAL_ENTROPY = (1 + np.log(2 * np.pi)) / 2
# Up to this many parameters, the entropy comes from the full Hessian.
_MAX_HESSIAN_SIZE = 1500


def _run_nuts(mode: Mode, tune: int, draw_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the positions of `tune + draw_count` iterations from the mode's last draw."""
    kernel = build_kernel(mode, max_treedepth=_MAX_TREE_DEPTH, early_max_treedepth=_MAX_TREE_DEPTH)
    kernel.setup_chain(rng.spawn(1)[0], tune, draw_count)
    position = RaveledVars(mode.standardise_point(mode.draws[-1]), mode.target.objective.layout)
    positions = []
    for iteration in range(tune + draw_count):
        kernel.tune = iteration < tune
        position, _ = kernel.astep(position)
        positions.append(position.data)
    return mode.unstandardise_point(np.array(positions))


def _rescale(mode: Mode, draws: np.ndarray) -> Mode:
    """Return `mode` centred on `draws`, with scales from the draws and their gradients.

    `sqrt(sd(x) / sd(gradient))` is exact for a Normal however few or correlated the draws are.
    """
    if mode.factor.ndim == 2:
        weights = np.full(len(draws), 1 / len(draws))
        return replace(mode.refit_moments(draws, weights), draws=draws)
    gradients = np.array([mode.target(x)[1] for x in draws])
    scales = np.sqrt(draws.std(axis=0) / gradients.std(axis=0))
    scales = np.where((scales > 0) & (scales < np.inf), scales, mode.factor)
    return replace(mode, mean=draws.mean(axis=0), factor=scales, draws=draws)


def _run_compound_step(mode: Mode, rng: np.random.Generator) -> Mode:
    """Return `mode` refitted to a short `pm.sample`, which also moves discrete variables."""
    objective, points = mode.target.objective, []
    pm.sample(
        PILOT_DRAW_COUNT,
        tune=_COMPOUND_TUNE,
        chains=1,
        model=build_target_model(mode.target),
        initvals=build_initvals(objective, mode.draws[-1:]),
        random_seed=rng,
        quiet=True,
        callback=lambda trace, draw: points.append(objective.ravel(draw.point)),
        compute_convergence_checks=False,
    )
    if len(points) < _COMPOUND_TUNE + PILOT_DRAW_COUNT:
        raise KeyboardInterrupt  # `pm.sample` has caught it.
    draws = np.array(points[_COMPOUND_TUNE:])
    # The added variance gives a discrete variable that never moves an entropy of zero.
    variances = draws.var(axis=0) + np.where(
        objective.is_continuous, 0, np.exp(-2 * _UNIT_NORMAL_ENTROPY)
    )
    return replace(mode, mean=draws.mean(axis=0), factor=np.sqrt(variances), draws=draws)


def _run_windows(mode: Mode, windows: Sequence[int], rng: np.random.Generator) -> Mode:
    if not mode.target.objective.has_gradient:
        return _run_compound_step(mode, rng)
    for length in windows:
        mode = _rescale(mode, _run_nuts(mode, length, 0, rng)[length // 3 :])
    draws = _run_nuts(mode, _STEP_SIZE_TUNE, PILOT_DRAW_COUNT, rng)[_STEP_SIZE_TUNE:]
    return replace(_rescale(mode, draws), is_near_normal=False)


def start_pilot(target: Target, x: np.ndarray, rng: np.random.Generator) -> Mode:
    """Return the mode that a short run reaches from `x`, with a diagonal covariance."""
    scales = 1 / np.sqrt(1 + abs(target(x)[1]))
    return _run_windows(Mode(target, x, scales, x[None]), _COLD_WINDOWS, rng)


def continue_pilot(mode: Mode, rng: np.random.Generator) -> Mode:
    """Return `mode` refitted to a short run from its last draw."""
    return _run_windows(mode, _WARM_WINDOWS, rng)


def estimate_entropy(mode: Mode) -> float:
    """Return the entropy of a Normal approximation of the posterior that `mode.draws` follow.

    With too few draws for a covariance, the Hessian is used where it is affordable: a diagonal
    approximation would favour whichever fit has the more strongly correlated parameters.
    """
    objective, size = mode.target.objective, len(mode.mean)
    log_volume = mode.compute_log_jacobian(mode.draws).mean()
    if mode.factor.ndim == 1 and objective.has_gradient and size <= _MAX_HESSIAN_SIZE:
        curvature = compute_curvature(mode.target, mode.mean, np.diag(mode.factor), 0.5)
        if np.isfinite(curvature).all():
            log_volume -= np.linalg.slogdet(curvature).logabsdet / 2
    return log_volume + size * _UNIT_NORMAL_ENTROPY


def estimate_log_mass(mode: Mode) -> Mode:
    """Return `mode` with a `log_mass` equal to its mean log density plus its entropy."""
    log_mass = mode.target.compute_logp(mode.draws).mean() + estimate_entropy(mode)
    return replace(mode, log_mass=log_mass if np.isfinite(log_mass) else -np.inf)
