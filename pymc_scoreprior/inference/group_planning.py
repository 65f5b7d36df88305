"""Plan a hierarchical model: find its outlying groups, and standardise its centred effects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pytensor
from pymc.model.core import BaseModel
from pytensor.compile import SharedVariable

from pymc_scoreprior.groups.detection import GroupTest, detect_outlying_groups
from pymc_scoreprior.groups.effects import find_effects, resolve_effect_name
from pymc_scoreprior.groups.estimates import GroupEstimates, GroupEstimator
from pymc_scoreprior.groups.grouping import Grouping, find_grouping
from pymc_scoreprior.groups.model import EffectSettings, reparametrise_effects
from pymc_scoreprior.inference.planning import Plan, Planner
from pymc_scoreprior.likelihood.discovery import find_likelihoods

# The probability that a model whose effects are Normal has any group found to be outlying.
_SIGNIFICANCE = 0.01
_MAX_REFIT_COUNT = 3
# The prior of an outlying group spans its distance from the population, and at least this many of
# the population's standard deviations.
_MIN_OUTLIER_SD = 3.0
# A group whose precision falls by this factor under its wide prior has data that bound its effect
# on one side only, as counts that are all zero do.
_MAX_PRECISION_LOSS = 4.0


@dataclass(frozen=True)
class Assessment:
    """What one plan shows about the groups of one effect."""

    grouping: Grouping
    estimates: GroupEstimates
    test: GroupTest
    is_outlier: np.ndarray
    is_ruled_out: np.ndarray
    """Whether an effect of its own has failed to explain a group's outlying rows."""
    applied: Assessment | None = None
    """The assessment whose outliers had their own priors in the plan."""

    def compute_settings(self) -> EffectSettings:
        residual = self.estimates.residual - self.test.mean
        # The mean of a non-centred effect is another variable, which the outliers have moved.
        offset = self.estimates.location + self.test.mean if self.grouping.effect.is_centred else 0
        matrices = EffectSettings(
            estimate=residual + offset,
            precision=1 / np.linalg.diagonal(self.estimates.covariance),
            is_outlier=self.is_outlier[:, None],
            outlier_sd=np.hypot(residual, _MIN_OUTLIER_SD * self.test.sd),
        )
        return EffectSettings(*map(self.grouping.unflatten, matrices))

    def create_shared_settings(self) -> EffectSettings:
        arrays = self.compute_settings()
        return EffectSettings(*(pytensor.shared(np.array(x), shape=x.shape) for x in arrays))


@dataclass(frozen=True)
class GroupPlan:
    """The result of `GroupPlanner.plan`."""

    plan: Plan
    assessments: Sequence[Assessment] = ()
    """One for each effect that was searched for outlying groups."""
    centred: Sequence[Assessment] = ()
    """The effects that `standardise_effects` has yet to standardise."""

    def standardise_effects(self, model: BaseModel) -> BaseModel:
        """Return `model`, a copy of the plan's, with the same posterior but without funnels."""
        if not self.centred:
            return model
        effects = [each.grouping.effect for each in self.centred]
        settings = [each.create_shared_settings() for each in self.centred]
        return reparametrise_effects(model, effects, settings)


class GroupPlanner:
    """Runs a `Planner`, and again with a wide prior for each outlying group until none changes.

    Parameters
    ----------
    groupings
        The model's group effects.
    searched_names
        The names of those that may have outlying groups.
    create_planner
        Returns the `Planner` of a model.
    """

    def __init__(
        self,
        model: BaseModel,
        groupings: Sequence[Grouping],
        searched_names: Sequence[str],
        create_planner: Callable[[BaseModel], Planner],
    ) -> None:
        self._model, self._groupings, self._searched_names = model, groupings, searched_names
        self._create_planner = create_planner
        self._planner = create_planner(model)
        self._estimators = [GroupEstimator(self._planner.objective, each) for each in groupings]
        self._refitter: _Refitter | None = None

    def plan(self, rng: np.random.Generator, report: Callable[[str], None]) -> GroupPlan:
        """Return the plan to sample, and `report` each stage as it begins."""
        first_plan = self._planner.plan(rng, report)
        first = [self._assess(first_plan, each, None) for each in self._estimators]
        plan, assessments = first_plan, first
        for _ in range(_MAX_REFIT_COUNT):
            if not (outlier_count := sum(each.is_outlier.sum() for each in assessments)):
                break
            report(f"Refitting with a prior of its own for each outlying group: {outlier_count}")
            if self._refitter is None:
                self._refitter = _Refitter(self._model, assessments, self._create_planner)
            plan = self._refitter.plan(assessments, rng, report)
            pairs = zip(self._refitter.estimators, assessments, strict=True)
            applied, assessments = assessments, [self._assess(plan, *pair) for pair in pairs]
            changes = zip(assessments, applied, strict=True)
            if all(np.array_equal(new.is_outlier, old.is_outlier) for new, old in changes):
                break

        if any(each.is_outlier.any() for each in assessments):
            # If the outliers have not settled, those of the last plan are the ones sampled.
            changes = zip(assessments, applied, strict=True)
            sampled = [replace(new, is_outlier=old.is_outlier) for new, old in changes]
            return GroupPlan(plan, self._select_searched(sampled))
        centred = [each for each in first if each.grouping.effect.is_centred]
        return GroupPlan(first_plan, self._select_searched(assessments), centred)

    def _select_searched(self, assessments: Sequence[Assessment]) -> list[Assessment]:
        return [each for each in assessments if each.grouping.effect.name in self._searched_names]

    def _assess(
        self, plan: Plan, estimator: GroupEstimator, applied: Assessment | None
    ) -> Assessment:
        """Return the assessment of a plan that was made with the outliers of `applied`."""
        grouping, mode = estimator.grouping, plan.modes[0]
        estimates = estimator.estimate(mode.target, mode.draws)
        excluded_counts, row_counts = _count_outlying_rows(plan, grouping)
        was_outlier = is_ruled_out = np.zeros(grouping.group_count, bool)
        if applied is not None:
            was_outlier = applied.is_outlier
            is_unexplained = (excluded_counts > 0) & (2 * excluded_counts >= row_counts)
            is_ruled_out = applied.is_ruled_out | (was_outlier & is_unexplained)
            is_one_sided = _MAX_PRECISION_LOSS * estimates.precision < applied.estimates.precision
            is_kept = was_outlier & is_one_sided & ~is_ruled_out
            estimates = estimates.replace_groups(is_kept, applied.estimates)

        is_searched = grouping.effect.name in self._searched_names
        # The rows of a small outlying group may have been set aside one by one.
        is_hidden = (excluded_counts > 1) & (2 * excluded_counts > row_counts)
        is_hidden &= is_searched & ~is_ruled_out
        if plan.refinement is not None and is_hidden.any():
            ordinary = plan.refinement.ordinary_mode
            all_rows = estimator.estimate(ordinary.target, ordinary.draws)
            estimates = estimates.replace_groups(is_hidden, all_rows)

        significance = _SIGNIFICANCE / len(self._searched_names) if is_searched else 0
        is_correlated = grouping.effect.matrix_axis is not None
        test = detect_outlying_groups(
            estimates.residual, estimates.covariance, significance, is_correlated=is_correlated
        )
        is_outlier = (test.is_outlier | is_hidden) & ~is_ruled_out
        return Assessment(grouping, estimates, test, is_outlier, is_ruled_out, applied)


class _Refitter:
    """A `Planner` for a copy of the model whose outlying groups can change without compilation."""

    def __init__(
        self,
        model: BaseModel,
        assessments: Sequence[Assessment],
        create_planner: Callable[[BaseModel], Planner],
    ) -> None:
        self._settings = [each.create_shared_settings() for each in assessments]
        groupings = [each.grouping for each in assessments]
        effects = [each.effect for each in groupings]
        copy = reparametrise_effects(model, effects, self._settings)
        self._data_pairs = [(variable, copy[variable.name]) for variable in model.data_vars]
        self._planner = create_planner(copy)
        self.estimators = [GroupEstimator(self._planner.objective, each) for each in groupings]

    def plan(
        self,
        assessments: Sequence[Assessment],
        rng: np.random.Generator,
        report: Callable[[str], None],
    ) -> Plan:
        # The copy has data of its own, and the model's may have changed since it was made.
        for variable, copied in self._data_pairs:
            if isinstance(variable, SharedVariable):
                copied.set_value(variable.get_value())
        for settings, assessment in zip(self._settings, assessments, strict=True):
            for variable, value in zip(settings, assessment.compute_settings(), strict=True):
                variable.set_value(np.array(value))
        return self._planner.plan(rng, report)


def _count_outlying_rows(plan: Plan, grouping: Grouping) -> tuple[np.ndarray, np.ndarray]:
    """Return the number of each group's rows that were set aside, and of all its rows."""
    is_outlier = {name: each.is_outlier for name, each in plan.partition.items()}
    observed_masks = plan.modes[0].target.objective.observed_masks
    return grouping.count_rows(is_outlier), grouping.count_rows(observed_masks)


def create_group_planner(
    model: BaseModel,
    start: dict[str, np.ndarray],
    groups: str | Sequence[str] | None,
    create_planner: Callable[[BaseModel], Planner],
) -> GroupPlanner:
    """Return the planner that searches `groups`, or by default each effect that rows share."""
    effects, likelihoods = find_effects(model), find_likelihoods(model)
    effect_names = [each.name for each in effects]
    names = [groups] if isinstance(groups, str) else groups
    if names is not None:
        names = [resolve_effect_name(model, name, effect_names) for name in names]
        effects = [each for each in effects if each.is_centred or each.name in names]
    found = (find_grouping(model, effect, likelihoods, start) for effect in effects)
    groupings = {each.effect.name: each for each in found if each is not None}
    searchable = [name for name, each in groupings.items() if each.has_common_scale]
    if names is None:
        names = [name for name in searchable if groupings[name].is_shared]
    elif unknown := [name for name in names if name not in searchable]:
        raise ValueError(
            f"`groups` names {unknown}, which cannot be searched for outlying groups. A group "
            "effect is a Normal or MvNormal variable with one free scale for all groups, or a "
            "standard Normal times such a scale, and each row must depend on one group. The "
            f"model's candidates are {effect_names}."
        )
    used = [each for name, each in groupings.items() if name in names or each.effect.is_centred]
    return GroupPlanner(model, used, names, create_planner)
