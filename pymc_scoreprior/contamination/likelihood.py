"""The contaminated likelihood, in which row `i` contributes `logaddexp(log_q[i], c[i])`.

The log contamination density `c` is data. `-inf` marks an inlier and `+inf` an excluded row, which
contributes nothing. Only the remaining, uncertain rows need the `logaddexp`.
"""

from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable


class RowSplit(NamedTuple):
    """The arguments of `sum_contaminated_logp` that describe the rows."""

    is_inlier: np.ndarray
    uncertain_rows: np.ndarray
    log_contamination: np.ndarray
    """The values at `uncertain_rows`."""


def split_rows(log_contamination: np.ndarray) -> RowSplit:
    uncertain_rows = np.flatnonzero(np.isfinite(log_contamination))
    return RowSplit(log_contamination == -np.inf, uncertain_rows, log_contamination[uncertain_rows])


def sum_contaminated_logp(
    log_q: TensorVariable,
    is_inlier: Any,
    uncertain_rows: Any,
    log_contamination: Any,
    case_weights: np.ndarray | None = None,
) -> TensorVariable:
    """Return the log-likelihood, from the vector of log densities and the fields of `RowSplit`."""
    inlier_logp = pt.switch(is_inlier, log_q, 0)
    uncertain_logp = log_contamination + pt.softplus(log_q[uncertain_rows] - log_contamination)
    if case_weights is not None:
        inlier_logp *= case_weights
        uncertain_logp *= pt.constant(case_weights)[uncertain_rows]
    return inlier_logp.sum() + uncertain_logp.sum()


def compute_row_logp(log_q: np.ndarray, log_contamination: np.ndarray) -> np.ndarray:
    """Return the terms of `sum_contaminated_logp`, with the rows on the last axis."""
    rows = split_rows(log_contamination)
    logp = np.where(rows.is_inlier, log_q, 0)
    uncertain_log_q = log_q[..., rows.uncertain_rows]
    logp[..., rows.uncertain_rows] = np.logaddexp(uncertain_log_q, rows.log_contamination)
    return logp
