"""The refined fit: initialise candidates, refine each, and select by evidence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pymc_scoreprior.contamination.row_scorer import RowScorer
from pymc_scoreprior.contamination.two_groups import Partition
from pymc_scoreprior.estimation.objective import Objective
from pymc_scoreprior.inference.candidates import (
    Candidate,
    build_settings,
    compute_scores,
    estimate_partition,
    exclude_rows,
    has_same_outliers,
    is_degenerate,
    refine_candidate,
    restart_mode,
)
from pymc_scoreprior.inference.exact_fit import validate_no_exact_fit
from pymc_scoreprior.inference.exploration import (
    Exploration,
    explore_target,
    find_laplace_modes,
    move_or_rebind_mode,
    weigh_modes,
)
from pymc_scoreprior.inference.initialisation import (
    build_vague_partition,
    find_possible_start,
    find_remote_rows,
    find_score_maxima,
)
from pymc_scoreprior.inference.modes import Mode
from pymc_scoreprior.inference.quasi_likelihood import (
    estimate_learning_rate,
    find_separated_outliers,
    has_misfit,
)
from pymc_scoreprior.inference.selection import select_candidates

_MAX_SCORE_CANDIDATES = 3
# Each round can expose the outliers that larger ones masked.
_MAX_MISFIT_ROUND_COUNT = 3


@dataclass(frozen=True)
class Refinement:
    """The result of `Refiner.refine`."""

    exploration: Exploration
    """The modes of the selected partitions. Each mode's target holds its contamination."""
    candidates: Sequence[Candidate]
    """The selected candidates, highest evidence first. Several have one mode each."""
    ordinary_mode: Mode
    """The posterior of all rows."""
    misfit_names: Sequence[str] = ()
    """The likelihoods whose family does not fit."""


@dataclass(frozen=True)
class Refiner:
    """The compiled functions of a refined fit. They read the model's present data."""

    objective: Objective
    scorers: Mapping[str, RowScorer]
    """One for each likelihood that is refined."""
    search_objective: Objective | None
    """Holds the unpenalised scores. `None` means that no search is possible."""

    def refine(
        self, start: np.ndarray, rng: np.random.Generator, report: Callable[[str], None]
    ) -> Refinement:
        """Run every stage from the initial point `start`, and `report` each as it begins."""
        start, impossible_rows = find_possible_start(self.scorers, start)
        partition = exclude_rows(self.scorers, {}, impossible_rows)
        remote_rows = {
            name: impossible_rows[name] | find_remote_rows(scorer.likelihood)
            for name, scorer in self.scorers.items()
        }
        trimmed = exclude_rows(self.scorers, {}, remote_rows)

        report("Searching for the inliers")
        maxima = self._search(trimmed, start, rng)
        report("Fitting all rows")
        exploration = self._explore(partition, start, maxima, rng)
        ordinary = self._describe("ordinary", partition, exploration.modes[0])
        reference = ordinary
        if not has_same_outliers(trimmed, partition):
            trimmed_mode = self._explore(trimmed, start, maxima, rng).modes[0]
            reference = self._describe("trimmed", trimmed, trimmed_mode)

        candidates = self._refine_candidates(ordinary, reference, maxima, rng, report)
        selected = select_candidates(candidates, self.scorers)
        best = selected[0][0]
        misfits = [
            name for name, each in self.scorers.items() if has_misfit(best, each.likelihood, rng)
        ]
        if misfits:
            report(f"The family does not fit {', '.join(misfits)}; keeping the rows in its tails")
            return self._fit_misfit(best, ordinary, misfits, rng)
        if len(selected) > 1:
            exploration = Exploration([_weigh_by_evidence(*pair) for pair in selected], False)
        elif best is not ordinary and best.outlier_count > ordinary.outlier_count:
            exploration = Exploration(self._find_final_modes(best, exploration.maxima, rng), False)
        return Refinement(exploration, [candidate for candidate, _ in selected], ordinary.mode)

    def _search(
        self, trimmed: Partition, start: np.ndarray, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """Return the maxima of the score. The vague likelihood stands in for a costly score."""
        if self.search_objective is None:
            return []
        vague = build_vague_partition([each.likelihood for each in self.scorers.values()])
        score = self.search_objective.bind(
            replace(build_settings(vague), score_form="unpenalised_logp")
        )
        likelihood = self.objective.bind(build_settings(trimmed))
        return find_score_maxima(score, likelihood, self.scorers, start, rng)

    def _explore(
        self,
        partition: Partition,
        start: np.ndarray,
        maxima: Sequence[np.ndarray],
        rng: np.random.Generator,
    ) -> Exploration:
        target = self.objective.bind(build_settings(partition))
        return explore_target(target, start, rng, other_starts=maxima)

    def _describe(self, name: str, partition: Partition, mode: Mode) -> Candidate:
        return Candidate(name, partition, mode, compute_scores(self.scorers, mode.draws, partition))

    def _refine_candidates(
        self,
        ordinary: Candidate,
        reference: Candidate,
        maxima: Sequence[np.ndarray],
        rng: np.random.Generator,
        report: Callable[[str], None],
    ) -> list[Candidate]:
        """Return `ordinary` and the distinct refined candidates. `reference` has no remote rows."""
        candidates = [ordinary]

        def is_known(partition: Partition) -> bool:
            return any(has_same_outliers(partition, each.partition) for each in candidates)

        for name, partition, mode in self._list_starts(reference, maxima):
            # The vague partition names no outliers until it has been refined.
            if name != "vague" and is_known(partition):
                continue
            report(f"Refining the {name} candidate")
            if candidate := refine_candidate(name, partition, mode, self.scorers, candidates, rng):
                candidates.append(candidate)
        if not is_known(reference.partition):
            # Under the wrong family every refinement can degenerate, and remote rows must still go.
            candidates.append(reference)
        return candidates

    def _list_starts(
        self, reference: Candidate, maxima: Sequence[np.ndarray]
    ) -> list[tuple[str, Partition, Mode]]:
        """Return the name, initial partition and initial mode of each candidate to refine."""
        score_starts = []
        for x in maxima:
            scores = compute_scores(self.scorers, x[None], reference.partition)
            partition = estimate_partition(self.scorers, scores)
            validate_no_exact_fit(self.objective, self.scorers, x)
            if not is_degenerate(self.scorers, partition, scores):
                # In a hierarchy the joint maximum is a spike, so only its partition is used.
                is_dense = self.objective.is_dense
                mode = restart_mode(reference.mode, x) if is_dense else reference.mode
                score_starts.append(("score", partition, mode))
        vague = build_vague_partition([each.likelihood for each in self.scorers.values()])
        return [
            *score_starts[:_MAX_SCORE_CANDIDATES],
            ("vague", vague, reference.mode),
            (reference.name, estimate_partition(self.scorers, reference.scores), reference.mode),
        ]

    def _find_final_modes(
        self, candidate: Candidate, maxima: Sequence[np.ndarray], rng: np.random.Generator
    ) -> list[Mode]:
        """Return the candidate's mode, and any that the ordinary posterior's `maxima` lead to."""
        target = self.objective.bind(build_settings(candidate.partition))
        modes = []
        if self.objective.is_dense:
            modes = weigh_modes(find_laplace_modes(target, [candidate.mode.centre, *maxima]), rng)
        return modes or [replace(candidate.mode, target=target)]

    def _fit_misfit(
        self,
        candidate: Candidate,
        ordinary: Candidate,
        names: Sequence[str],
        rng: np.random.Generator,
    ) -> Refinement:
        """Fit all but the separated rows, and widen the posterior if they are overdispersed."""
        for round_index in range(_MAX_MISFIT_ROUND_COUNT):
            separated_rows = {
                name: find_separated_outliers(candidate, self.scorers[name].likelihood)
                for name in names
            }
            partition = exclude_rows(self.scorers, candidate.partition, separated_rows)
            if round_index and has_same_outliers(partition, candidate.partition):
                break
            settings = build_settings(partition)
            mode = move_or_rebind_mode(candidate.mode, settings, rng)
            candidate = self._describe(candidate.name, partition, mode)
        rates = {name: estimate_learning_rate(candidate, self.scorers[name], rng) for name in names}
        if min(rates.values()) < 1:
            mode = move_or_rebind_mode(mode, replace(settings, learning_rates=rates), rng)
        exploration = Exploration([mode], is_start_sufficient=False)
        return Refinement(exploration, [candidate], ordinary.mode, names)


def _weigh_by_evidence(candidate: Candidate, evidence: float) -> Mode:
    """Return the candidate's mode, with its target scaled so that its mass is the evidence."""
    mode = candidate.mode
    return replace(mode, log_mass=evidence, log_offset=evidence - mode.log_mass)
