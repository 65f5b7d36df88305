"""``loo``: leave-one-out cross-validation of refined, score and ordinary posteriors."""

import warnings
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import xarray as xr
from pymc.model.core import BaseModel

from pymc_scoreprior.likelihood.discovery import Likelihood, select_likelihood
from pymc_scoreprior.likelihood.labels import build_coords, build_index
from pymc_scoreprior.results import transposition
from pymc_scoreprior.results.elements import SAMPLE_DIMS
from pymc_scoreprior.results.fit import Fit
from pymc_scoreprior.results.pointwise import (
    PointwiseBlock,
    find_scored_rows,
    iterate_pointwise_blocks,
)
from pymc_scoreprior.results.psis import (
    MIN_TAIL_LENGTH,
    compute_pareto_k_threshold,
    compute_row_log_mean,
    smooth_log_ratios,
)
from pymc_scoreprior.scores.holder_scores import validate_number

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLOO

# A finite substitute for log(0), so that a row in which every ratio is zero gets equal weights.
_LOG_ZERO = -1e30


class _RowResults(NamedTuple):
    """Arrays with the rows on the first axis."""

    elpd: np.ndarray
    parameter_count: np.ndarray
    pareto_k: np.ndarray
    log_weights: np.ndarray


def _compute_relative_ess(fit: Fit) -> float:
    """Return the mean effective sample size of the free variables, over the number of draws."""
    import arviz_stats  # Slow to import.

    free = fit.posterior[[rv.name for rv in fit.model.free_RVs]]
    sizes = arviz_stats.ess(free, method="mean").values()
    return np.nanmean(np.concatenate([np.ravel(size) for size in sizes])) / fit.size


def _find_partition_masks(fit: Fit, likelihood: Likelihood) -> list[np.ndarray]:
    """Return a mask of each mode's draws if the modes differ in their outliers, or else none."""
    contamination = fit.get_contamination(likelihood)
    if contamination is None or (contamination == contamination[0]).all():
        return []
    return [fit.mode_labels == mode for mode in np.unique(fit.mode_labels)]


def _compute_log_ratios(terms: np.ndarray, partition_masks: list[np.ndarray]) -> np.ndarray:
    """Return the log importance ratios that remove each row from the posterior."""
    # A term is not finite where the score is -inf without the row, which rules that draw out.
    log_ratios = -terms
    log_ratios[~np.isfinite(terms)] = _LOG_ZERO
    # Each partition has a likelihood of its own, so it keeps its total weight.
    for mask in partition_masks:
        log_ratios[:, mask] -= compute_row_log_mean(log_ratios[:, mask])[:, None]
    return log_ratios


def _compute_block(
    block: PointwiseBlock, gamma: float, relative_ess: float, partition_masks: list[np.ndarray]
) -> _RowResults:
    weights = smooth_log_ratios(_compute_log_ratios(block.terms, partition_masks), relative_ess)
    scores = block.score_deviations
    if gamma:
        held_out = np.vecdot(np.exp(weights.log_weights), scores)
        in_sample = scores.mean(axis=1)
    else:
        held_out = compute_row_log_mean(scores, weights.log_weights)
        in_sample = compute_row_log_mean(scores)
    return _RowResults(
        elpd=block.score_offsets + held_out,
        parameter_count=np.where(held_out > -np.inf, in_sample - held_out, 0).astype(float),
        pareto_k=weights.pareto_k,
        log_weights=weights.log_weights,
    )


@np.errstate(all="ignore")
def _compute_rows(
    fit: Fit, likelihood: Likelihood, gamma: float, row_mask: np.ndarray
) -> _RowResults:
    """Return the results of all rows. Above the memory limit, `log_weights` is empty."""
    relative_ess = _compute_relative_ess(fit)
    partition_masks = _find_partition_masks(fit, likelihood)
    value_count = row_mask.sum() * fit.size
    parts = []
    for block in iterate_pointwise_blocks(fit, likelihood, gamma, row_mask):
        part = _compute_block(block, gamma, relative_ess, partition_masks)
        if value_count > transposition.MAX_VALUES_IN_MEMORY:
            part = part._replace(log_weights=np.empty((len(part.elpd), 0)))
        parts.append(part)
    rows = _RowResults(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
    case_weights = likelihood.get_case_weights()[row_mask.ravel()]
    return rows._replace(
        elpd=case_weights * rows.elpd, parameter_count=case_weights * rows.parameter_count
    )


def _label_rows(values: np.ndarray, fit: Fit, name: str, row_mask: np.ndarray) -> xr.DataArray:
    """Give `values`, with axes row and optionally draw, the dims and coords of the data.

    Unless `row_mask` is all true, its rows form a single dimension.
    """
    sample_shape, sample_dims = (fit.shape, SAMPLE_DIMS) if values.ndim > 1 else ((), ())
    if row_mask.all() and row_mask.ndim > 1:
        coords = build_coords(fit.model, name, row_mask.shape)
        shaped = values.T.reshape(*sample_shape, *row_mask.shape)
        return xr.DataArray(shaped, coords, [*sample_dims, *coords])
    index = build_index(fit.model, name, row_mask.shape)[row_mask.ravel()]
    flat = xr.DataArray(values.T.reshape(*sample_shape, -1), dims=[*sample_dims, "i"])
    if index.nlevels == 1:
        return flat.assign_coords(i=index.values).rename(i=index.name)
    return flat.assign_coords(xr.Coordinates.from_pandas_multiindex(index, "i"))


def compute_loo(
    fit: Fit, likelihood: Likelihood, gamma: float, row_mask: np.ndarray
) -> ELPDDataLOO:
    """Return the result of `loo` for the rows of `row_mask` in one likelihood of `fit`."""
    from arviz_stats.utils import ELPDDataLOO  # Slow to import.

    gamma = validate_number("gamma", gamma, 0)
    if fit.size <= MIN_TAIL_LENGTH:
        raise ValueError(f"Importance sampling needs hundreds of draws, not {fit.size}.")
    rows = _compute_rows(fit, likelihood, gamma, row_mask)
    row_count = len(rows.elpd)
    good_k = compute_pareto_k_threshold(fit.size)
    unreliable_count = int((rows.pareto_k > good_k).sum())
    if unreliable_count:
        warnings.warn(
            f"Estimated shape parameter of the Pareto tail is above {good_k:.2f} for "
            f"{unreliable_count} of {row_count} observations, so their scores are unreliable. "
            "Each has a large effect on the fit; `pareto_k` names them.",
            stacklevel=3,
        )
    with np.errstate(all="ignore"):
        standard_error = np.sqrt(row_count * rows.elpd.var(ddof=1))
    label_rows = partial(_label_rows, fit=fit, name=likelihood.name, row_mask=row_mask)
    log_weights = label_rows(rows.log_weights) if rows.log_weights.size else None
    return ELPDDataLOO(
        n_samples=fit.size,
        scale="log",
        good_k=good_k,
        elpd=float(rows.elpd.sum()),
        se=float(standard_error),
        p=float(rows.parameter_count.sum()),
        n_data_points=row_count,
        warning=bool(unreliable_count),
        elpd_i=label_rows(rows.elpd),
        pareto_k=label_rows(rows.pareto_k),
        log_weights=log_weights,  # type: ignore[arg-type]
    )


def loo(
    idata: xr.DataTree,
    model: BaseModel | None = None,
    *,
    var_name: str | None = None,
    gamma: float = 0,
) -> ELPDDataLOO:
    """Return ArviZ's pointwise leave-one-out result, for a robust or an ordinary model.

    The importance weights remove each row from the likelihood that was sampled: the refined one,
    the score or the ordinary one. The predictive densities are those of the wrapped distribution.
    Missing rows are left out, and with a positive ``gamma`` so are partly missing ones. A row with
    a case weight is removed whole, and its score is multiplied by that weight. A value of a series
    is predicted from the earlier ones, so those without all their lags are left out.

    Parameters
    ----------
    idata, model
        A result of `sample` or `pm.sample`, and the model that it came from.
    var_name
        The observed variable, if there are several.
    gamma
        0 scores by the log predictive density, which one gross outlier can dominate. A positive
        value, such as 0.5, scores by the density power score, averaged over the leave-one-out
        posterior. That score is bounded below, and does not depend on the unit of the data.

    Notes
    -----
    Above 8 million values, draws times rows, the work passes through a temporary file of 4 or 8
    bytes a value, and the result has no ``log_weights``. If the disk has no room for that file,
    the call raises an error.
    """
    fit = Fit(idata, model)
    likelihood = select_likelihood(fit.find_likelihoods(ordinary=True), var_name)
    return compute_loo(fit, likelihood, gamma, find_scored_rows(likelihood, gamma))
