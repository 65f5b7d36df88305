"""`compute_bayes_factor`: the evidence for a parameter against a point null."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.distributions.transforms import _default_transform
from pymc.exceptions import SamplingError
from pymc.model.core import BaseModel

from pymc_scoreprior.compat.random_variables import get_core_op
from pymc_scoreprior.contamination.two_groups import Contamination, Partition
from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.likelihood.labels import build_coords
from pymc_scoreprior.priors.transforms import StandardisingTransform
from pymc_scoreprior.results.bridge_sampling import LogEvidence, estimate_log_evidence
from pymc_scoreprior.results.fit import Fit
from pymc_scoreprior.results.refitting import MAX_RHAT, build_step, choose_starts, run_refit
from pymc_scoreprior.results.sampled_posterior import (
    CHAIN_COUNT,
    Draws,
    build_sampled_model,
    compute_max_rhat,
    extract_draws,
    read_partition,
    select_partition,
    validate_scores,
)

# Modes with other outliers are ignored if they hold at most this fraction of the draws.
_MAX_MINOR_FRACTION = 0.02


@dataclass(frozen=True)
class BayesFactor:
    """The result of `compute_bayes_factor`.

    Attributes
    ----------
    bf10, mcse : float
        The Bayes factor of the fitted model against the null, and its Monte Carlo standard error.
    log_bf10, log_mcse : float
        Its logarithm and the error of that, which stay finite where ``bf10`` overflows.
    """

    bf10: float
    mcse: float
    log_bf10: float
    log_mcse: float


def _validate_likelihoods(fit: Fit) -> None:
    """Raise an error unless every likelihood that was sampled is a density of the data."""
    for likelihood in fit.find_likelihoods():
        if likelihood.is_robust and fit.get_contamination(likelihood) is None:
            raise ValueError(
                f"The draws for `{likelihood.name}` are from a score's own posterior, which has no "
                "marginal likelihood. Use the refined fit of `sample`, with `refine=True`."
            )
        if (learning_rate := float(likelihood.learning_rate.get_value())) != 1:
            raise ValueError(
                f"The likelihood of `{likelihood.name}` has weight {learning_rate:.3g}, and only "
                "weight 1 gives a marginal likelihood. If `sample` lowered it, the data are "
                "overdispersed: choose a family that fits them."
            )
    validate_scores(fit)


def _validate_variable(model: BaseModel, var_name: str) -> None:
    """Raise an error unless `var_name` has a normalised prior and `model` is continuous."""
    if var_name not in (names := [rv.name for rv in model.free_RVs]):
        raise ValueError(f"`var_name` must be one of the free variables {names}, not {var_name!r}.")
    if model.discrete_value_vars:
        raise ValueError(
            f"Bridge sampling needs continuous variables, but {model.discrete_value_vars} are "
            "discrete. Marginalise them."
        )
    rv = model[var_name]
    if type(get_core_op(rv)) in (pm.Flat.rv_type, pm.HalfFlat.rv_type):
        raise ValueError(
            f"The prior of `{var_name}` is improper, so the Bayes factor is undefined. Use a "
            "proper prior, such as `SymmetricLomax` or `Lomax`."
        )
    transform = model.rvs_to_transforms[rv]
    keeps_support = (
        transform is None
        or isinstance(transform, StandardisingTransform)
        or hasattr(rv.type, "dims")
        or type(transform) is type(_default_transform(rv.owner.op, rv))
    )
    if not keeps_support:
        raise ValueError(
            f"The transform '{transform.name}' of `{var_name}` may restrict its prior without "
            "normalising it. Remove `transform`, and use `pm.Truncated` for bounds."
        )


def _select_draws(fit: Fit, mode: int | None) -> Draws:
    """Return the draws of the free variables that share the outliers of `mode`."""
    is_selected = select_partition(fit, mode)
    if mode is None and 1 - is_selected.mean() > _MAX_MINOR_FRACTION:
        raise ValueError(
            "The modes of this fit have different outliers, and a Bayes factor is conditional on "
            f"them. Pass one of {np.unique(fit.mode_labels).tolist()} as `mode`."
        )
    draws = extract_draws(fit, [str(rv.name) for rv in fit.model.free_RVs], is_selected)
    if not (max_rhat := compute_max_rhat(draws)) <= MAX_RHAT:
        raise ValueError(
            f"The fit has not converged: the largest R-hat is {max_rhat:.2f}, above {MAX_RHAT}. "
            "Take more draws or reparametrise the model."
        )
    return draws


def _build_null_model(
    model: pm.Model, var_name: str, shape: tuple[int, ...], ref_val: Any, coords: Mapping[str, Any]
) -> pm.Model:
    """Return a copy of `model` in which the elements of `var_name` at `coords` equal `ref_val`."""
    axes = build_coords(model, var_name, shape)
    null_values = xr.DataArray(np.full(shape, np.nan), axes, list(axes))
    try:
        null_values.loc[dict(coords)] = ref_val
    except (KeyError, ValueError) as error:
        raise ValueError(
            f"`ref_val` and `coords` must select values for `{var_name}`, whose dimensions are "
            f"{dict(null_values.sizes)}: {error}"
        ) from error
    variable = model[var_name]
    values = null_values.values.astype(variable.dtype)
    if not np.isnan(values).any():
        return pm.do(model, {variable: values})
    # The fixed elements keep a prior that nothing depends on, and that integrates to 1.
    tensor = pt.as_tensor(variable, allow_xtensor_conversion=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Intervention expression references the variable")
        return pm.do(model, {variable: pt.where(np.isnan(values), tensor, np.nan_to_num(values))})


def _round_partition(fit: Fit, partition: Partition) -> Partition:
    """Return `partition` with each row either excluded or an inlier, whichever is more probable.

    A finite contamination density was estimated under the fitted model. Kept under a distant null,
    it would explain every row as an outlier, and so bound the evidence against that null.
    """
    rounded = dict(partition)
    for likelihood in fit.find_likelihoods():
        # In a series a finite value marks a shock, which is already left out.
        if likelihood.name in partition and likelihood.series is None:
            is_outlier = partition[likelihood.name].is_outlier
            rounded[likelihood.name] = Contamination.from_exclusion(is_outlier)
    return rounded


def _sample_log_evidence(
    model: pm.Model, label: str, fitted: Draws, draw_count: int, rng: np.random.Generator
) -> LogEvidence:
    """Sample `model`, starting from the `fitted` draws, and return its log marginal likelihood."""
    zero_density_message = (
        f"The {label} model has zero density. Choose another `ref_val`, or to test a group-level "
        "scale against 0, write the effects non-centred: `scale * pm.Normal(...)`."
    )
    if not model.free_RVs:
        with np.errstate(all="ignore"):
            logp = float(model.compile_logp(mode=INTERPRET_WITH_REWRITES)({}))
        if not math.isfinite(logp):
            raise ValueError(zero_density_message)
        return LogEvidence(logp, mcse=0.0)
    starts = choose_starts(fitted, CHAIN_COUNT, rng)
    try:
        refit = run_refit(model, build_step(model), starts, draw_count, rng)
    except SamplingError as error:
        raise ValueError(zero_density_message) from error
    if not refit.has_converged:
        raise ValueError(
            f"The {label} model did not converge ({refit.describe_diagnostics()}). Raise `draws` "
            "or reparametrise the model."
        )
    return estimate_log_evidence(model, refit.draws, rng)


def compute_bayes_factor(
    idata: xr.DataTree,
    model: BaseModel | None,
    var_name: str,
    ref_val: Any = 0,
    *,
    coords: Mapping[str, Any] | None = None,
    mode: int | None = None,
    draws: int = 1000,
    random_seed: Any = 0,
) -> BayesFactor:
    """Return the Bayes factor of the fitted model against the null ``var_name = ref_val``.

    The null model fixes the variable as `pm.do` does, and keeps every other prior. It is sampled,
    and both marginal likelihoods come from bridge sampling, so ``ref_val`` may lie far in the tail
    of the posterior or on the boundary of the prior. For a refined fit, both are ordinary models of
    the inliers: the rows whose outlier probability is at most one half.

    Parameters
    ----------
    idata, model
        A result of `sample` or `pm.sample`, and the model that it came from.
    var_name
        A free variable with a proper prior. The result depends strongly on that prior's scale.
    ref_val
        Its value under the null: a number, or an array for the selected elements.
    coords
        The labels of the elements that the null fixes, by dimension. The default is all of them.
    mode
        For a refined fit whose modes have different outliers, the mode whose outliers are used.
    draws, random_seed
        The number of draws in each of four chains, where a model is sampled, and the seed.

    Raises
    ------
    ValueError
        For a score's own posterior, an improper prior on ``var_name``, discrete free variables, or
        draws that have not converged.
    """
    fit, rng = Fit(idata, model), np.random.default_rng(random_seed)
    _validate_variable(fit.model, var_name)
    _validate_likelihoods(fit)
    if not np.isfinite(np.asarray(ref_val, float)).all():
        raise ValueError(f"`ref_val` must be finite, but is {ref_val}.")
    fitted = _select_draws(fit, mode)
    partition = read_partition(fit, mode)
    full_model = build_sampled_model(fit, _round_partition(fit, partition))
    shape = fitted[var_name].shape[1:]
    null_model = _build_null_model(full_model, var_name, shape, ref_val, coords or {})

    null = _sample_log_evidence(null_model, "null", fitted, draws, rng)
    has_uncertain_rows = any(np.isfinite(each.log_density).any() for each in partition.values())
    if has_uncertain_rows or fitted.keys() != {rv.name for rv in full_model.free_RVs}:
        full = _sample_log_evidence(full_model, "alternative", fitted, draws, rng)
    else:
        full = estimate_log_evidence(full_model, fitted, rng)
    log_bf10, log_mcse = full.value - null.value, math.hypot(full.mcse, null.mcse)
    with np.errstate(over="ignore"):
        bf10 = float(np.exp(log_bf10))
    return BayesFactor(bf10=bf10, mcse=bf10 * log_mcse, log_bf10=log_bf10, log_mcse=log_mcse)
