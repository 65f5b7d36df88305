"""``build_diagnostic_data``: the groups that ArviZ's LOO-PIT and power-scaling functions read."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import xarray as xr
from pymc.model.core import BaseModel

from pymc_scoreprior.contamination.likelihood import compute_row_logp
from pymc_scoreprior.likelihood.discovery import Likelihood, get_user_name
from pymc_scoreprior.likelihood.labels import build_index
from pymc_scoreprior.results.elements import SAMPLE_DIMS, format_labels
from pymc_scoreprior.results.fit import Fit
from pymc_scoreprior.results.pointwise import (
    compute_row_factors,
    is_score_posterior,
    select_pointwise_mode,
)
from pymc_scoreprior.results.sampled_posterior import (
    build_sampled_model,
    read_partition,
    select_partition,
)

# Two groups of this many float64 values take 1.6 GB, and building them takes twice as much.
_MAX_VALUE_COUNT = 100_000_000


class _Groups(NamedTuple):
    """One likelihood's variables in each of these groups."""

    log_likelihood: xr.Dataset
    posterior_predictive: xr.Dataset
    observed_data: xr.Dataset


def _select_draws(fit: Fit, indices: np.ndarray) -> xr.Dataset:
    """Return the posterior at `indices`. Unless they are all the draws, they form one chain."""
    posterior = fit.posterior.drop_attrs()
    if len(indices) == fit.size:
        return posterior
    chains, draws = np.divmod(indices, fit.shape[1])
    selected = posterior.drop_vars(SAMPLE_DIMS, errors="ignore").isel(
        chain=xr.Variable("draw", chains), draw=xr.Variable("draw", draws)
    )
    return selected.expand_dims(chain=[0]).assign_coords(draw=np.arange(len(indices)))


def _build_groups(
    fit: Fit, likelihood: Likelihood, mode: int, indices: np.ndarray, rng: np.random.Generator
) -> _Groups:
    """Evaluate `likelihood` at the draws `indices`. The arrays have one dimension `sample`."""
    counted_mask = likelihood.get_counted_mask()
    row_shape = (counted_mask.size, *likelihood.get_values().shape[counted_mask.ndim :])
    evaluate = fit.compile_function(
        [likelihood.build_log_q().ravel(), likelihood.build_replicates(rng, 1).reshape(row_shape)],
        mode=select_pointwise_mode(fit, likelihood),
        seed=int(rng.integers(2**31)),
    )
    log_q = np.empty((len(indices), counted_mask.size))
    replicates = np.empty((len(indices), *row_shape))
    for index, draw in enumerate(fit.iterate_draws(rows=indices)):
        log_q[index], replicates[index] = evaluate(draw)

    contamination = fit.get_contamination(likelihood)
    log_contamination = np.full(counted_mask.size, -np.inf)
    if contamination is not None:
        log_contamination = contamination[mode]
    log_contamination = np.where(counted_mask.ravel(), log_contamination, np.inf)
    terms = compute_row_factors(likelihood) * compute_row_logp(log_q, log_contamination)
    # These are the rows whose outlier probability is below a half, or that have none.
    is_inlier = np.median(log_q, axis=0) > log_contamination
    is_partial_outlier = ~is_inlier & np.isfinite(log_contamination)

    name = get_user_name(fit.model, likelihood.name)
    row_dim = f"{name}_row"
    dims = [row_dim, f"{name}_component"][: len(row_shape)]
    labels = build_index(fit.model, likelihood.name, counted_mask.shape)[is_inlier]
    coords = {row_dim: labels.values if labels.nlevels == 1 else format_labels(labels)}
    log_likelihood = xr.Dataset({name: (["sample", row_dim], terms[:, is_inlier])}, coords)
    if is_partial_outlier.any():
        log_likelihood[f"{name}_outliers"] = "sample", terms[:, is_partial_outlier].sum(axis=1)
    observed = likelihood.get_values().reshape(row_shape)
    return _Groups(
        log_likelihood,
        xr.Dataset({name: (["sample", *dims], replicates[:, is_inlier])}, coords),
        xr.Dataset({name: (dims, observed[is_inlier])}, coords),
    )


def _unstack_samples(group: xr.Dataset, posterior: xr.Dataset) -> xr.Dataset:
    """Replace the dimension `sample`, if `group` has it, by the posterior's chains and draws."""
    if "sample" not in group.dims:
        return group
    shape = [posterior.sizes[dim] for dim in SAMPLE_DIMS]
    variables = {
        name: ([*SAMPLE_DIMS, *array.dims[1:]], array.values.reshape(*shape, *array.shape[1:]))
        for name, array in group.data_vars.items()
    }
    coords = {dim: posterior[dim].values for dim in SAMPLE_DIMS}
    return xr.Dataset(variables, group.coords).assign_coords(coords)


def _compute_log_prior(fit: Fit, posterior: xr.Dataset) -> xr.Dataset:
    # A group effect's own density is not the prior that was sampled if a group is outlying, and
    # the density of values that PyMC imputes is no prior at all.
    names = [str(rv.name) for rv in fit.model.free_RVs if rv.name not in fit.group_names]
    names = [name for name in names if not name.endswith("_unobserved")]
    return pm.stats.compute_log_prior(
        xr.DataTree.from_dict({"posterior": posterior}),
        var_names=names,
        # PyMC builds every logp, and a `Holder` with case weights has none until it is refined.
        model=build_sampled_model(fit, read_partition(fit), keeps_variables=True),
        extend_inferencedata=False,
        progressbar=False,
    )


def _validate_likelihoods(fit: Fit, likelihoods: list[Likelihood]) -> None:
    if not likelihoods:
        raise ValueError("The model has no observed variable.")
    if names := [each.name for each in likelihoods if is_score_posterior(fit, each)]:
        raise ValueError(
            f"{names} were sampled with the score's own posterior, which has no pointwise "
            "log-likelihood. Make a refined fit with `sample(refine=True)`."
        )
    value_count = fit.size * sum(each.get_values().size for each in likelihoods)
    if value_count > _MAX_VALUE_COUNT:
        raise ValueError(
            f"The draws times the observed values are {value_count:,}, and the limit is "
            f"{_MAX_VALUE_COUNT:,}. Thin the draws, as in `idata.isel(draw=slice(0, None, 10))`."
        )


def build_diagnostic_data(
    idata: xr.DataTree,
    model: BaseModel | None = None,
    *,
    mode: int | None = None,
    random_seed: int = 0,
) -> xr.DataTree:
    """Return a new result for ArviZ's LOO-PIT, power-scaling and predictive checks.

    Parameters
    ----------
    idata, model
        A refined or an ordinary fit, and the model that it came from. They are not changed.
    mode
        If the modes differ in their outliers, only the draws with the outliers of this mode are
        kept, as one chain. The default is the mode with the most draws.
    random_seed
        The seed of the predictive draws.

    Returns
    -------
    xarray.DataTree
        It has the groups ``posterior``, ``log_prior``, ``log_likelihood``, ``observed_data`` and
        ``posterior_predictive``. The last three hold the inliers of each likelihood ``y``, along a
        dimension ``y_row``. The log-likelihood is the one that was sampled; if outliers still
        contribute to it, their sum is the variable ``y_outliers``. ``log_prior`` leaves out
        imputed values, and the group effects that were searched for outlying groups.

    Notes
    -----
    Different fits keep different rows, so rank models with `compare`, not with this result. The
    draws times the observed values may be at most 100 million.
    """
    fit = Fit(idata, model)
    likelihoods = fit.find_likelihoods(ordinary=True)
    _validate_likelihoods(fit, likelihoods)
    mode = fit.select_mode(mode)
    indices = np.flatnonzero(select_partition(fit, mode))
    posterior = _select_draws(fit, indices)

    rng = np.random.default_rng(random_seed)
    parts = [_build_groups(fit, likelihood, mode, indices, rng) for likelihood in likelihoods]
    groups = {"posterior": posterior, "log_prior": _compute_log_prior(fit, posterior)}
    for name in _Groups._fields:
        merged = xr.merge([getattr(part, name) for part in parts])
        groups[name] = _unstack_samples(merged, posterior)
    return xr.DataTree.from_dict(groups)
