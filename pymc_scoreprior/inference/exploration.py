"""Turn starting points into modes: their shapes, their masses and approximate draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy
from pymc.distributions.mixture import MixtureRV
from pytensor.graph import ancestors

from pymc_scoreprior.estimation.objective import Objective, Target, TargetSettings
from pymc_scoreprior.estimation.optimise import WhitenedMaximum, maximise_with_whitening
from pymc_scoreprior.estimation.search import draw_subsets, find_local_maxima, fit_likelihood
from pymc_scoreprior.inference.modes import Mode, compute_mode_probabilities
from pymc_scoreprior.inference.pilot import (
    PILOT_DRAW_COUNT,
    continue_pilot,
    estimate_log_mass,
    start_pilot,
)

# Maxima this far below the highest, in log density, are ignored. Volume can make up part of it.
_MAX_LOGP_DEFICIT = 30.0
# A difference in log mass of this size is decisive.
_MAX_MASS_DEFICIT = 12.0
_MIN_MODE_PROBABILITY = 1e-3
_MAX_MODE_COUNT = 12
_MAX_PILOT_COUNT = 3
_JITTER_COUNT = 6
# Chains may not reach a mode that is farther than this from their start, in any coordinate.
_MAX_START_DISTANCE = 5.0
# A coordinate is linearised if the log density falls by this much within this many standard
# deviations. A Normal falls by 32; a tail that is still the prior's falls by about 3.
_LIGHT_TAIL_DROP, _LIGHT_TAIL_DISTANCE = 12.0, 8.0
# Importance sampling confirms a Normal approximation if it keeps this fraction of its draws.
_MIN_IMPORTANCE_EFFICIENCY = 0.2
# A larger change of precision in one variational step shows that the mode is far from Normal.
_MAX_PRECISION_RATIO = 10.0


def _approximate_maximum(target: Target, maximum: WhitenedMaximum) -> Mode:
    """Return the Laplace approximation at a maximum that is given in linearised coordinates.

    Only light-tailed coordinates stay linearised. The others keep the transform, which suits them.
    """
    linearisation = target.objective.linearisation
    logp = linearisation.compose(target, jacobian=True)
    threshold = logp(maximum.x)[0] - _LIGHT_TAIL_DROP
    is_light_tailed = np.zeros(len(linearisation.indices), bool)
    for position, row in enumerate(maximum.basis[linearisation.indices]):
        step = _LIGHT_TAIL_DISTANCE * maximum.basis @ row / np.linalg.norm(row)
        is_light_tailed[position] = max(logp(maximum.x + step)[0], logp(maximum.x - step)[0]) < (
            threshold
        )
    x = linearisation.backward(maximum.x)
    slopes = linearisation.select(~is_light_tailed).compute_slopes(x)
    kept = linearisation.select(is_light_tailed)
    return Mode(target, kept.forward(x), slopes[:, None] * maximum.basis, x[None], kept)


def _has_mixture_likelihood(objective: Objective) -> bool:
    variables = ancestors(objective.model.observed_RVs, blockers=objective.model.free_RVs)
    unobserved = set(objective.model.free_RVs)
    return any(
        v.owner and isinstance(v.owner.op, MixtureRV) and v not in unobserved for v in variables
    )


def find_laplace_modes(target: Target, starts: Sequence[np.ndarray]) -> list[Mode]:
    """Return a Laplace approximation at each distinct maximum that `starts` lead to.

    In a mixture, maxima of equal density are permutations of the labels, and count as one.
    """
    linearisation = target.objective.linearisation
    logp = linearisation.compose(target)
    maxima: list[WhitenedMaximum] = []

    def is_known(u: np.ndarray) -> bool:
        distances = (np.linalg.solve(each.basis, u - each.x) for each in maxima)
        return any(np.linalg.norm(distance) < 1 for distance in distances)

    def is_permutation(new: WhitenedMaximum) -> bool:
        has_equal_logp = any(abs(new.logp - each.logp) < 0.01 for each in maxima)
        return has_equal_logp and _has_mixture_likelihood(target.objective)

    for x in starts:
        u = linearisation.forward(x)
        if len(maxima) == _MAX_MODE_COUNT or logp(u)[0] == -np.inf or is_known(u):
            continue
        maximum = maximise_with_whitening(logp, u)
        is_regular = np.isfinite(np.linalg.slogdet(maximum.basis).logabsdet)
        if is_regular and not is_known(maximum.x) and not is_permutation(maximum):
            maxima.append(maximum)
    threshold = max((each.logp for each in maxima), default=0) - _MAX_LOGP_DEFICIT
    return [_approximate_maximum(target, each) for each in maxima if each.logp > threshold]


def _refit_by_gradients(mode: Mode, rng: np.random.Generator) -> Mode:
    """Return `mode` after a Newton step on the mean gradient and Hessian over its Normal draws.

    This is a step of Gaussian variational inference. It corrects the joint maximum's bias in a
    scale parameter, which with many coefficients would defeat importance sampling.
    """
    size = len(mode.mean)
    half = rng.normal(size=(20 + 2 * size, size))
    z = np.vstack([half, -half])
    values, gradients = zip(*map(mode.build_standardised_logp(), z), strict=True)
    if min(values) == -np.inf:
        return mode
    precision = -np.linalg.lstsq(z, np.array(gradients))[0]
    eigenvalues, eigenvectors = np.linalg.eigh((precision + precision.T) / 2)
    if abs(np.log(eigenvalues)).max() < np.log(_MAX_PRECISION_RATIO):
        factor = eigenvectors / np.sqrt(eigenvalues)
        shift = factor @ factor.T @ np.mean(gradients, axis=0)
        return replace(mode, mean=mode.mean + mode.factor @ shift, factor=mode.factor @ factor)
    return mode


def _refit_by_importance(modes: list[Mode], count: int, rng: np.random.Generator) -> list[Mode]:
    """Refit the modes of one target to `count` proposals from each."""
    points = np.concatenate([mode.draw_proposals(count, rng) for mode in modes])
    proposal_logp = np.array([mode.compute_proposal_logp(points) for mode in modes])
    mixture_logp = np.logaddexp.reduce(proposal_logp)
    log_ratios = modes[0].target.compute_logp(points) - mixture_logp - np.log(count)
    refitted = []
    for mode, log_membership in zip(modes, proposal_logp - mixture_logp, strict=True):
        log_weights = np.nan_to_num(log_ratios + log_membership, nan=-np.inf, neginf=-np.inf)
        if log_weights.max() == -np.inf:
            continue
        weights = scipy.special.softmax(log_weights)
        refitted.append(
            replace(
                mode.refit_moments(points, weights),
                draws=points[rng.choice(len(points), PILOT_DRAW_COUNT, p=weights)],
                log_mass=np.logaddexp.reduce(log_weights),
                is_near_normal=bool(1 / (weights @ weights) > _MIN_IMPORTANCE_EFFICIENCY * count),
            )
        )
    return refitted


def filter_modes_by_probability(modes: Sequence[Mode]) -> list[Mode]:
    """Return the modes that hold mass, heaviest first."""
    pairs = zip(modes, compute_mode_probabilities(modes), strict=True)
    kept = [mode for mode, probability in pairs if not probability < _MIN_MODE_PROBABILITY]
    return sorted(kept, key=lambda mode: -mode.log_mass)


def weigh_modes(modes: list[Mode], rng: np.random.Generator) -> list[Mode]:
    """Return the Laplace `modes` that hold mass, refitted and heaviest first."""
    for _ in range(2):
        modes = [_refit_by_gradients(mode, rng) for mode in modes]
    modes = _refit_by_importance(modes, 200 + 30 * len(modes[0].mean), rng) if modes else []
    if not modes:
        return []
    modes = filter_modes_by_probability(modes)
    probabilities = compute_mode_probabilities(modes)
    for index, mode in enumerate(modes[:_MAX_PILOT_COUNT]):
        if not mode.is_near_normal and probabilities[index] > 0.1:
            modes[index] = estimate_log_mass(continue_pilot(mode, rng))
    return filter_modes_by_probability(modes)


@dataclass(frozen=True)
class Exploration:
    modes: list[Mode]
    """Heaviest first."""
    is_start_sufficient: bool
    """Whether PyMC's own initial points lead to all of the mass."""
    maxima: Sequence[np.ndarray] = ()
    """The local maxima, including those that hold no mass."""


def _explore_dense(
    target: Target,
    start: np.ndarray,
    other_starts: Sequence[np.ndarray],
    subset_count: int,
    rng: np.random.Generator,
) -> Exploration:
    subsets = draw_subsets(target.objective, subset_count, rng)
    found = find_local_maxima(target, fit_likelihood(target, start), subsets, rng, _JITTER_COUNT)
    starts = [each.x for each in found if each.logp > found[0].logp - _MAX_LOGP_DEFICIT]
    laplace_modes = find_laplace_modes(target, [*starts, *other_starts])
    maxima = [mode.centre for mode in laplace_modes]
    is_unimodal = len(maxima) == 1 and len(starts) == len(found)
    is_start_sufficient = is_unimodal and abs(maxima[0] - start).max() < _MAX_START_DISTANCE
    return Exploration(weigh_modes(laplace_modes, rng), is_start_sufficient, maxima)


def _explore_hierarchy(target: Target, start: np.ndarray, rng: np.random.Generator) -> Exploration:
    """Run a pilot from `start`, and another from the likelihood's maximum if the first is trapped.

    No joint maximum is used: in a hierarchy or a funnel it is a spike without mass. A pilot may be
    trapped if it falls short of the likelihood's maximum by more than its parameters account for.
    """
    objective = target.objective
    jittered = start + rng.uniform(-1, 1, len(start)) * objective.is_continuous
    mode = start_pilot(target, jittered if target(jittered)[0] > -np.inf else start, rng)
    untrapped = Exploration([mode], is_start_sufficient=True)
    if not objective.has_gradient:
        return untrapped
    likelihood_fit = fit_likelihood(target, start)
    likelihood = objective.bind(replace(target.settings, prior_weight=0))
    deficit = likelihood(likelihood_fit)[0] - likelihood.compute_logp(mode.draws).mean()
    if deficit < 2 * len(start) + _MAX_MASS_DEFICIT or target(likelihood_fit)[0] == -np.inf:
        return untrapped
    other = start_pilot(target, likelihood_fit, rng)
    margin = _MAX_MASS_DEFICIT + estimate_log_mass_error(mode)
    if estimate_log_mass(other).log_mass < estimate_log_mass(mode).log_mass + margin:
        return untrapped
    return Exploration([other], is_start_sufficient=False)


def explore_target(
    target: Target,
    start: np.ndarray,
    rng: np.random.Generator,
    *,
    other_starts: Sequence[np.ndarray] = (),
    subset_count: int = 0,
) -> Exploration:
    """Return the modes of `target` that hold mass, searching from the initial point `start`.

    A small model is also searched from `other_starts` and from fits to random subsets of its rows.
    """
    objective = target.objective
    if target(start)[0] == -np.inf:
        start = fit_likelihood(target, start)
    exploration = None
    if objective.is_dense:
        exploration = _explore_dense(target, start, other_starts, subset_count, rng)
    if exploration is None or not exploration.modes:
        if target(start)[0] == -np.inf:
            objective.model.check_start_vals(objective.unravel(objective.start))
            raise ValueError("The model's gradient is not finite at its start. Set `initval`s.")
        exploration = _explore_hierarchy(target, start, rng)
    if np.array_equal(start, objective.start):
        return exploration
    return replace(exploration, is_start_sufficient=False)


def estimate_log_mass_error(mode: Mode) -> float:
    """Return about two standard errors of the difference between two pilots' log masses.

    The log density has standard deviation `sqrt(size / 2)`, and a pilot about 25 effective draws.
    """
    return 0.0 if mode.is_near_normal else 0.4 * np.sqrt(len(mode.mean))


def move_mode(mode: Mode, settings: TargetSettings, rng: np.random.Generator) -> Mode | None:
    """Return the mode that `mode` continues into under `settings`, if it has a finite density."""
    objective = mode.target.objective
    target = objective.bind(settings)
    if objective.is_dense:
        modes = weigh_modes(find_laplace_modes(target, [mode.centre]), rng)
        return modes[0] if modes else None
    draws = mode.draws[target.compute_logp(mode.draws) > -np.inf]
    return continue_pilot(replace(mode, target=target, draws=draws), rng) if len(draws) else None


def move_or_rebind_mode(mode: Mode, settings: TargetSettings, rng: np.random.Generator) -> Mode:
    """Return `move_mode`, or failing that `mode` as a rough approximation under `settings`."""
    target = mode.target.objective.bind(settings)
    return move_mode(mode, settings, rng) or replace(mode, target=target, is_near_normal=False)
