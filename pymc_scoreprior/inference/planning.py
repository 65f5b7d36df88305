"""Everything that `sample` does before the chains run."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from pymc.model.core import BaseModel

from pymc_scoreprior.contamination.series_scores import create_scorer
from pymc_scoreprior.contamination.two_groups import Partition
from pymc_scoreprior.estimation.compilation import compile_flat_function, select_compile_mode
from pymc_scoreprior.estimation.objective import Objective, TargetSettings
from pymc_scoreprior.inference.calibration import (
    CalibratedRate,
    Calibrator,
    Probes,
    calibrate_learning_rates,
    draw_probes,
)
from pymc_scoreprior.inference.exploration import (
    Exploration,
    explore_target,
    find_laplace_modes,
    move_or_rebind_mode,
    weigh_modes,
)
from pymc_scoreprior.inference.modes import Mode
from pymc_scoreprior.inference.refinement import Refinement, Refiner
from pymc_scoreprior.integrals.dispatch import has_costly_integral
from pymc_scoreprior.likelihood.discovery import Likelihood, find_likelihoods
from pymc_scoreprior.scores.holder_scores import GammaScore

_SUBSET_COUNT = 30
# Up to this many rows, the search's thousand interpreted gradients cost less than compilation.
_MAX_INTERPRETED_SEARCH_SIZE = 10_000
# At a smaller gamma, mislabelled leverage points leave a logistic regression's score no maximum
# near the truth. A probability is bounded, so a large gamma risks no collapse.
_DISCRETE_SEARCH_SCORE = GammaScore(1.0)


def _build_search_objective(
    objective: Objective,
    likelihoods: Sequence[Likelihood],
    start: dict[str, np.ndarray],
    compile_mode: Any,
) -> Objective | None:
    """Return the objective whose maxima start a refined fit. It holds each inexpensive score."""
    # With half as many parameters as rows, the score's maxima fit half of the rows exactly.
    if not objective.has_gradient or 2 * len(objective.start) >= objective.row_count:
        return None
    scored_names = [each.name for each in likelihoods if not has_costly_integral(each.dist)]
    if not scored_names:
        return objective
    searched = [
        replace(each, score=_DISCRETE_SEARCH_SCORE if each.data_resolution is None else each.score)
        for each in likelihoods
    ]
    return Objective(
        objective.model,
        searched,
        start,
        scored_names=scored_names,
        score_forms=["unpenalised_logp"],
        mode=compile_mode,
    )


@dataclass(frozen=True)
class Plan:
    """The result of `Planner.plan`."""

    exploration: Exploration
    refinement: Refinement | None
    calibrated_rates: Mapping[str, CalibratedRate]

    @property
    def modes(self) -> list[Mode]:
        return self.exploration.modes

    @property
    def partition(self) -> Partition:
        """The contamination of each refined likelihood in the heaviest mode."""
        return self.refinement.candidates[0].partition if self.refinement else {}

    def keep_first_partition(self) -> Plan:
        """Return the plan for the best partition alone, whose modes share one target."""
        if self.refinement is None or len(self.refinement.candidates) == 1:
            return self
        exploration = replace(self.exploration, modes=self.modes[:1])
        refinement = replace(self.refinement, candidates=self.refinement.candidates[:1])
        return replace(self, exploration=exploration, refinement=refinement)


class Planner:
    """Compiles a model's stages once. `plan` runs them on the model's present data.

    Parameters
    ----------
    model, start
        The model and its initial point.
    refined_names
        The `Holder` terms that are refined. The others keep their score.
    has_gradient
        Whether NUTS can sample every variable.
    compiles_helpers
        Whether functions of small data are compiled too, which pays over many data sets.
    """

    def __init__(
        self,
        model: BaseModel,
        start: dict[str, np.ndarray],
        refined_names: Collection[str],
        rng: np.random.Generator,
        *,
        has_gradient: bool = True,
        compiles_helpers: bool = False,
        **compile_kwargs: Any,
    ) -> None:
        def get_helper_mode(used: Sequence[Likelihood]) -> Any:
            return None if compiles_helpers else select_compile_mode(used)

        def get_compiler(likelihood: Likelihood) -> Callable:
            options = {"mode": get_helper_mode([likelihood]), "random_seed": rng.integers(2**30)}
            return partial(compile_flat_function, model, start, **options)

        likelihoods = [each.substitute_value_vars(model) for each in find_likelihoods(model)]
        refined = [each for each in likelihoods if each.name in refined_names]
        scored = [each for each in likelihoods if each.name not in refined_names]
        self.objective = Objective(
            model,
            likelihoods,
            start,
            scored_names=[each.name for each in scored],
            has_gradient=has_gradient,
            **compile_kwargs,
        )
        # With many latent effects, a lower rate widens their draws, which calls for a lower rate.
        self._calibrators = {
            each.name: Calibrator(each, get_compiler(each), rng)
            for each in scored
            if each.is_robust and not (each.is_learning_rate_fixed or each.has_many_latent_effects)
        }
        self._refiner = None
        if refined:
            scorers = {each.name: create_scorer(each, get_compiler(each), rng) for each in refined}
            is_small = self.objective.row_count <= _MAX_INTERPRETED_SEARCH_SIZE
            search_mode = get_helper_mode(likelihoods) if is_small else None
            search_objective = _build_search_objective(
                self.objective, likelihoods, start, search_mode
            )
            self._refiner = Refiner(self.objective, scorers, search_objective)

    def plan(self, rng: np.random.Generator, report: Callable[[str], None]) -> Plan:
        """Return the modes to sample, and `report` each stage as it begins."""
        start, refinement = self.objective.start, None
        with np.errstate(all="ignore"):
            if self._refiner is None:
                report("Searching for modes")
                target = self.objective.bind(TargetSettings())
                exploration = explore_target(target, start, rng, subset_count=_SUBSET_COUNT)
            else:
                refinement = self._refiner.refine(start, rng, report)
                exploration = refinement.exploration
            plan = Plan(exploration, refinement, {})
            if not self._calibrators:
                return plan
            report("Calibrating the weight")
            return self._calibrate(plan.keep_first_partition(), rng)

    def _calibrate(self, plan: Plan, rng: np.random.Generator) -> Plan:
        exploration = plan.exploration
        heaviest = exploration.modes[0]
        settings = heaviest.target.settings

        def find_modes(rates: Mapping[str, float]) -> list[Mode]:
            changed = replace(settings, learning_rates={**settings.learning_rates, **rates})
            modes = []
            if self.objective.is_dense:
                # A mode that was too light at one rate may not be at the next.
                starts = [heaviest.centre, *exploration.maxima]
                modes = weigh_modes(find_laplace_modes(self.objective.bind(changed), starts), rng)
            return modes or [move_or_rebind_mode(heaviest, changed, rng)]

        def get_probes(rates: Mapping[str, float]) -> Probes:
            is_initial = all(rates[k] == each.default_rate for k, each in self._calibrators.items())
            return draw_probes(exploration.modes if is_initial else find_modes(rates), rng)

        rates = calibrate_learning_rates(self._calibrators, get_probes)
        modes = find_modes({name: rate.value for name, rate in rates.items()})
        return Plan(Exploration(modes, is_start_sufficient=False), plan.refinement, rates)
