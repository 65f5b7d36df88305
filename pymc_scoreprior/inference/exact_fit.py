"""Reject data that a model fits exactly apart from a few rows."""

from collections.abc import Mapping

import numpy as np

from pymc_scoreprior.contamination.row_scorer import RowScorer
from pymc_scoreprior.contamination.vague_density import get_rows, standardise_rows
from pymc_scoreprior.estimation.objective import Objective
from pymc_scoreprior.estimation.optimise import maximise_with_whitening
from pymc_scoreprior.inference.candidates import build_settings, exclude_rows

# Residuals below this fraction of the data's spread are examined, and below the second they are
# rounding error.
_SUSPECT_PRECISION, _EXACT_PRECISION = 1e-3, 1e-11
# An exact fit to a smaller fraction of the rows is a degenerate candidate, not the data's nature.
_MIN_EXACT_FRACTION = 0.75
_MAX_NAMED_ROWS = 10


def _find_exact_rows(scorer: RowScorer, x: np.ndarray, precision: float) -> np.ndarray:
    _, spreads = standardise_rows(get_rows(scorer.likelihood))
    return scorer.compute_log_q([x])[0] + np.log(precision * spreads).sum() > 0


def _is_improper(scorer: RowScorer, is_exact: np.ndarray, parameter_count: int) -> bool:
    """Return whether the exact rows are too many, and too varied, to be ties or a coincidence."""
    distinct_count = len(np.unique(get_rows(scorer.likelihood)[is_exact], axis=0))
    min_count = _MIN_EXACT_FRACTION * scorer.likelihood.get_observed_mask().sum()
    return bool(is_exact.sum() >= min_count and distinct_count >= 2 * parameter_count)


def validate_no_exact_fit(
    objective: Objective, scorers: Mapping[str, RowScorer], x: np.ndarray
) -> None:
    """Raise an error if most rows of a likelihood have no residual variation near `x`."""
    for name, scorer in scorers.items() if objective.is_dense else ():
        is_suspect = _find_exact_rows(scorer, x, _SUSPECT_PRECISION)
        if not _is_improper(scorer, is_suspect, len(x)):
            continue
        linearisation = objective.linearisation
        target = objective.bind(build_settings(exclude_rows(scorers, {}, {name: ~is_suspect})))
        maximum = maximise_with_whitening(linearisation.compose(target), linearisation.forward(x))
        is_exact = _find_exact_rows(scorer, linearisation.backward(maximum.x), _EXACT_PRECISION)
        if _is_improper(scorer, is_exact, len(x)):
            others = np.flatnonzero(scorer.likelihood.get_observed_mask().ravel() & ~is_exact)
            raise ValueError(
                f"The model fits '{name}' exactly, apart from the rows at indices "
                f"{others[:_MAX_NAMED_ROWS].tolist()}, so the posterior of its scale is improper. "
                "Check that the data are measurements and not computed from the predictors, or "
                "give the scale a positive lower bound."
            )
