"""Find the local maxima of a target from many starts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pymc_scoreprior.estimation.coordinates import IDENTITY, Linearisation
from pymc_scoreprior.estimation.objective import Objective, Target
from pymc_scoreprior.estimation.optimise import (
    LocalMaximum,
    compute_whitening_basis,
    maximise_objective,
    maximise_with_whitening,
    run_coordinate_search,
)

type Subset = Mapping[str, np.ndarray]
"""For each likelihood, whether each row is in the subset. One that is not named has all rows."""

# A coordinate search costs several evaluations a coordinate, and the first ones set the level.
_MAX_SEARCHED_COORDINATES = 120
# Twice PyMC's jitter, so that the search covers every start of `pm.sample`.
_MAX_JITTER = 2.0
# The prior weight in the last step of a fit to all rows, and in a fit to a subset. Both only keep
# the parameters that the rows do not determine finite.
_FULL_FIT_PRIOR_WEIGHT, _SUBSET_PRIOR_WEIGHT = 1e-3, 0.1


def _bind_subset(target: Target, subset: Subset, prior_weight: float) -> Target:
    """Return the ordinary likelihood of `subset`, with a weakened prior."""
    log_contamination = dict(target.settings.log_contamination)
    for name, is_member in subset.items():
        log_contamination[name] = np.where(is_member, -np.inf, np.inf)
    settings = replace(
        target.settings,
        log_contamination=log_contamination,
        learning_rates={},
        score_form=None,
        prior_weight=prior_weight,
        ignores_impossible_rows=True,
    )
    return target.objective.bind(settings)


def _get_linearisation(objective: Objective) -> Linearisation:
    return objective.linearisation if objective.is_dense else IDENTITY


def fit_likelihood(target: Target, start: np.ndarray) -> np.ndarray:
    """Return the maximum likelihood fit from `start`, however far it is from the priors' scale.

    The joint density of a hierarchy is unbounded as a group-level scale shrinks. So each
    hyperparameter is then fitted to the groups' separate estimates, which stay fixed.
    """
    objective = target.objective
    # On a plateau of the likelihood, the cusp of a prior would stop the search at any weight.
    likelihood = _bind_subset(target, {}, 0)
    x = start
    for _ in range(4):
        maximum = maximise_objective(likelihood, x, np.ones_like(x), max_iterations=100)
        x = maximum.x
        further = run_coordinate_search(lambda x: likelihood(x)[0], x, _MAX_SEARCHED_COORDINATES)
        if not further.logp > maximum.logp + 1e-7:
            break
        x = further.x
    if objective.is_dense:
        linearisation = objective.linearisation
        logp = linearisation.compose(_bind_subset(target, {}, _FULL_FIT_PRIOR_WEIGHT))
        return linearisation.backward(maximise_with_whitening(logp, linearisation.forward(x)).x)
    settings = replace(likelihood.settings, prior_weight=1, root_prior_weight=0)
    hierarchy = objective.bind(settings)
    for _ in range(2):
        for mask in objective.hyperparameter_masks:
            x = maximise_objective(hierarchy, x, mask.astype(float), tolerance=1e-9).x
    return x


def draw_subsets(objective: Objective, count: int, rng: np.random.Generator) -> list[Subset]:
    """Return random subsets of the rows.

    Those with one row a parameter are the likeliest to be free of outliers. Every third one is
    larger, as discrete data need.
    """
    if not objective.row_count:
        return []
    parameter_count = max(len(objective.start), 2)
    half = max(objective.row_count // 2, 2)
    size_cycle = [parameter_count] * 2 + [3 * parameter_count] + [parameter_count] * 2 + [half]
    subsets: list[Subset] = []
    for size in np.minimum(np.resize(size_cycle, count), half):
        subset = {}
        for name, observed_mask in objective.observed_masks.items():
            rows = np.flatnonzero(observed_mask)
            subset[name] = np.zeros_like(observed_mask)
            subset[name][rng.choice(rows, min(size, len(rows)), replace=False)] = True
        subsets.append(subset)
    return subsets


def find_local_maxima(
    target: Target,
    likelihood_fit: np.ndarray,
    subsets: Sequence[Subset],
    rng: np.random.Generator,
    jitter_count: int = 1,
    is_valid: Callable[[np.ndarray], bool] = lambda x: True,
) -> list[LocalMaximum]:
    """Return the maxima reached from each start, highest first, with repeats.

    The starts are `likelihood_fit`, the model's initial point and `jitter_count` jittered copies
    of it, and the ordinary fit to each of `subsets`. Hyperparameters keep their values in
    `likelihood_fit`. Maxima that fail `is_valid` are dropped, and start no subset's fit.
    """
    objective = target.objective
    size = len(objective.start)
    is_fixed = np.any([np.zeros(size, bool), *objective.hyperparameter_masks], axis=0)
    basis = np.where(is_fixed, 0.0, 1.0)
    # Jitters come in opposite pairs, which find both modes of a sign symmetry.
    jitters = rng.uniform(-_MAX_JITTER, _MAX_JITTER, (jitter_count, size))
    jitters[1::2] = -jitters[:-1:2]
    starts = [likelihood_fit, objective.start, *(objective.start + jitters)]
    maxima = [
        maximise_objective(target, np.where(is_fixed, likelihood_fit, x), basis) for x in starts
    ]
    maxima = [maximum for maximum in maxima if is_valid(maximum.x)]
    fallback = LocalMaximum(target(likelihood_fit)[0], likelihood_fit)
    highest = max(maxima, key=lambda maximum: maximum.logp, default=fallback)
    if highest.logp == -np.inf:
        return []

    linearisation = _get_linearisation(objective)
    logp, centre = linearisation.compose(target), linearisation.forward(highest.x)
    if objective.is_dense and subsets:
        basis = compute_whitening_basis(logp, centre)
    for subset in subsets:
        subset_size = sum(is_member.sum() for is_member in subset.values())
        subset_logp = linearisation.compose(_bind_subset(target, subset, _SUBSET_PRIOR_WEIGHT))
        u = centre
        subset_basis = basis
        if objective.is_dense:
            # Jitter of one row's standard deviation separates the components of a mixture.
            jitter = basis @ rng.uniform(-1, 1, size) * np.sqrt(objective.row_count)
            largest_move = abs(jitter * linearisation.compute_slopes(highest.x)).max()
            u = centre + jitter / max(largest_move, 1)
            subset_basis = basis * np.sqrt(objective.row_count / subset_size)
        u = maximise_objective(subset_logp, u, subset_basis, max_iterations=25, tolerance=1e-2).x
        maximum = maximise_objective(logp, u, basis, tolerance=1e-3)
        x = linearisation.backward(maximum.x)
        if is_valid(x):
            maxima.append(LocalMaximum(maximum.logp, x))
    finite_maxima = [maximum for maximum in maxima if maximum.logp > -np.inf]
    return sorted(finite_maxima, key=lambda maximum: -maximum.logp)


def drop_repeated_maxima(maxima: Sequence[LocalMaximum]) -> list[LocalMaximum]:
    """Return one of each run of sorted maxima whose log densities are within 0.02."""
    drops = -np.diff([maximum.logp for maximum in maxima], prepend=np.inf)
    return [maximum for maximum, drop in zip(maxima, drops, strict=True) if drop > 0.02]
