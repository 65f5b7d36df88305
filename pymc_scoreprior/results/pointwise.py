"""Each row's predictive score, and its term in the log posterior that was sampled."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_scoreprior.contamination.likelihood import compute_row_logp
from pymc_scoreprior.estimation.compilation import select_compile_mode
from pymc_scoreprior.graph.distributions import has_atoms
from pymc_scoreprior.likelihood.discovery import Likelihood
from pymc_scoreprior.likelihood.pseudo_likelihood import build_log_densities
from pymc_scoreprior.likelihood.rows import find_partial_rows
from pymc_scoreprior.results.fit import Fit
from pymc_scoreprior.results.transposition import RowBlock, iterate_row_blocks
from pymc_scoreprior.scores.terms import build_masked_logp

# With more draws than this, compiling takes less time than interpreting, whatever the data's size.
_MAX_INTERPRETED_DRAW_COUNT = 500


@dataclass(frozen=True)
class PointwiseBlock:
    """Values for some rows (first axis) at all draws (second axis)."""

    terms: np.ndarray
    """What each row adds to the log posterior, up to a constant for the row."""
    score_offsets: np.ndarray
    score_deviations: np.ndarray
    """A row's predictive score is its offset plus its deviation. Higher is better."""


def is_score_posterior(fit: Fit, likelihood: Likelihood) -> bool:
    """Return whether the Hölder score itself was sampled, which is not a sum over rows."""
    return likelihood.is_robust and fit.get_contamination(likelihood) is None


def select_pointwise_mode(fit: Fit, likelihood: Likelihood) -> Any:
    """Return the compilation mode of a function that is called at every draw."""
    return None if fit.size > _MAX_INTERPRETED_DRAW_COUNT else select_compile_mode([likelihood])


def find_scored_rows(likelihood: Likelihood, gamma: float) -> np.ndarray:
    """Return whether each row has a predictive score. The density power score needs whole rows."""
    is_counted = likelihood.get_counted_mask()
    if gamma:
        return is_counted & ~find_partial_rows(likelihood.dist, likelihood.get_values())
    return is_counted


def compute_row_factors(likelihood: Likelihood) -> np.ndarray:
    """Return the factor on each row's term: the learning rate times its case weight."""
    return likelihood.learning_rate.get_value() * likelihood.get_case_weights()


def _build_density_power_score(likelihood: Likelihood, gamma: float) -> TensorVariable:
    """Return the score in the unit of the data's shortest half. It tends to `log q` at gamma 0."""
    resolution = likelihood.data_resolution
    log_q, log_integral = build_log_densities(likelihood.dist, likelihood.data, gamma, resolution)
    log_unit = 0 if resolution is None else gamma * resolution.log_shorth_length
    power, integral = pt.exp(gamma * log_q + log_unit), pt.exp(log_integral + log_unit)
    return (((1 + gamma) * power - gamma * integral - 1) / gamma).ravel()


def _build_outputs(fit: Fit, likelihood: Likelihood, gamma: float) -> list[TensorVariable]:
    """Return the vector that gives the terms, and then the scores unless they are the same."""
    uses_score = is_score_posterior(fit, likelihood)
    if uses_score:
        pseudo = likelihood.build_pseudo_likelihood()
        outputs = [pseudo.penalised_logp - replace(pseudo, case_weight_change=-1).penalised_logp]
    else:
        outputs = [likelihood.build_log_q().ravel()]
    if gamma:
        outputs.append(_build_density_power_score(likelihood, gamma))
    elif uses_score or has_atoms(likelihood.dist):
        # At width 1, a point mass has its log probability, as in PyMC's logp.
        logp = build_masked_logp(likelihood.dist, likelihood.data, atom_width=pt.ones(()))
        outputs.append(logp.ravel())
    return outputs


def _compute_contaminated_terms(
    block: RowBlock, contamination: np.ndarray, mode_labels: np.ndarray
) -> np.ndarray:
    """Return the terms of a refined fit, from a block whose first quantity is `log q`."""
    terms = block.deviations[0].copy()
    rows = np.flatnonzero((contamination > -np.inf).any(axis=0))
    log_q = block.offsets[0, rows] + block.deviations[0, rows].T
    row_logp = np.empty_like(log_q)
    for mode in np.unique(mode_labels):
        is_member = mode_labels == mode
        row_logp[is_member] = compute_row_logp(log_q[is_member], contamination[mode, rows])
    terms[rows] = (row_logp - row_logp.max(axis=0)).T
    return terms


def iterate_pointwise_blocks(
    fit: Fit, likelihood: Likelihood, gamma: float, row_mask: np.ndarray
) -> Iterator[PointwiseBlock]:
    """Yield blocks that cover the rows of `row_mask`, in order.

    The predictive score is the log density at `gamma` 0, and otherwise the density power score.
    """
    rows = np.flatnonzero(row_mask)
    outputs = _build_outputs(fit, likelihood, gamma)
    if not row_mask.all():
        outputs = [output[rows] for output in outputs]
    evaluate = fit.compile_function(outputs, mode=select_pointwise_mode(fit, likelihood))
    contamination = fit.get_contamination(likelihood)
    if contamination is not None:
        contamination = contamination[:, rows]
    factors = compute_row_factors(likelihood)[rows, None]

    shape = (fit.size, len(outputs), len(rows))
    for block in iterate_row_blocks(map(evaluate, fit.iterate_draws()), shape):
        if contamination is None:
            terms = block.deviations[0]
        else:
            terms = _compute_contaminated_terms(
                block, contamination[:, block.rows], fit.mode_labels
            )
        weighted_terms = factors[block.rows].astype(terms.dtype) * terms
        yield PointwiseBlock(weighted_terms, block.offsets[-1], block.deviations[-1])
