"""The sentences of `summary` on the Lomax priors. They reweight the draws and sample nothing."""

from dataclasses import dataclass

import numpy as np
import scipy

from pymc_scoreprior.results.fit import Fit
from pymc_scoreprior.results.lomax_priors import find_lomax_priors, find_unsupported_names
from pymc_scoreprior.results.posterior_tails import find_names_without_mean
from pymc_scoreprior.results.reweighting import (
    FLAT_EXPONENT,
    Reweighting,
    compute_quantiles,
    compute_shifts,
)
from pymc_scoreprior.results.sampled_posterior import extract_draws, select_partition

# A median that moves by more standard deviations than this is driven by the scale. A Normal
# posterior's 95% interval covers 94% after such a shift.
_MAX_SHIFT = 0.3
# The probability that Monte Carlo error alone makes the shift of one of the elements significant.
_FALSE_ALARM_RATE = 0.01
_FACTOR_PHRASES = {1: "ten times", -1: "a tenth of"}


@dataclass(frozen=True)
class _ScaleCheck:
    """Whether the scale drives a variable's medians. `None` means that the draws cannot tell."""

    drives_result: bool | None
    description: str = ""


def _check_scale(reweighting: Reweighting) -> _ScaleCheck:
    """Reweight to each scale in the data's range, nearest first, until a median moves."""
    values = reweighting.values
    exponents = range(reweighting.find_lowest_exponent(), reweighting.find_highest_exponent() + 1)
    critical_value = -scipy.special.ndtri(_FALSE_ALARM_RATE / 2 / values[0].size)
    is_conclusive = True
    for exponent in sorted(exponents, key=lambda exponent: (abs(exponent), -exponent)):
        if not reweighting.has_overlap(exponent):
            is_conclusive = False
            continue
        medians = compute_quantiles(values, 0.5, reweighting.compute_weights(exponent))
        shift = abs(compute_shifts(values, medians)).max()
        if shift <= _MAX_SHIFT:
            continue
        if shift > critical_value * reweighting.compute_shift_mcse(exponent):
            factor = _FACTOR_PHRASES.get(exponent, f"{10.0**exponent:g} times")
            change = f"moves {reweighting.prior.name} by {shift:.1f} standard deviations"
            return _ScaleCheck(drives_result=True, description=f"{factor} the scale {change}")
        is_conclusive = False
    return _ScaleCheck(drives_result=False if is_conclusive else None)


def _suggest_scale(reweighting: Reweighting, has_mean: bool) -> str:
    """Return a sentence on how the scale compares with the size that the data give."""
    prior = reweighting.prior
    flat_weights = reweighting.compute_weights(FLAT_EXPONENT)
    flat_distance = np.median(compute_quantiles(reweighting.distances, 0.5, flat_weights))
    lowest = reweighting.find_lowest_exponent()
    if has_mean and lowest < -1:
        verdict, factor = "too large", 10.0**lowest
    elif has_mean and flat_distance > np.sqrt(10):
        verdict, factor = "too small", 10.0 ** np.round(np.log10(flat_distance))
    else:
        return (
            f"The data do not overrule the prior of {prior.name}: set `scale` from what you know."
        )
    scale = np.median(prior.scale)
    return (
        f"The scale of {prior.name}, {scale:.3g}, is {verdict} for these data. Unless it states "
        f"what you know, try `scale={scale * factor:.3g}`."
    )


def _describe_scales(reweightings: dict[str, Reweighting], heavy_names: list[str]) -> list[str]:
    checks = {name: _check_scale(each) for name, each in reweightings.items()}
    driven_names = [name for name, check in checks.items() if check.drives_result]
    undecided_names = [name for name, check in checks.items() if check.drives_result is None]
    notes = []
    if driven_names:
        clauses = "; ".join(checks[name].description for name in driven_names)
        advice = [_suggest_scale(reweightings[x], x not in heavy_names) for x in driven_names]
        notes.append(" ".join([f"The priors' scale drives the result: {clauses}.", *advice]))
    if undecided_names:
        notes.append(
            f"The scale may matter for {', '.join(undecided_names)}: the draws do not cover the "
            "posterior at other scales. `compute_prior_sensitivity` samples it."
        )
    return notes


def build_prior_notes(fit: Fit) -> list[str]:
    """Return sentences on whether the priors' scale matters, and on which means do not exist."""
    priors, notes = find_lomax_priors(fit.model), []
    heavy_names: list[str] = []
    if priors:
        free_names = [str(rv.name) for rv in fit.model.free_RVs]
        draws = extract_draws(fit, free_names, select_partition(fit))
        heavy_names = find_names_without_mean(fit, priors, draws)
        reweightings = {prior.name: Reweighting(prior, draws[prior.name]) for prior in priors}
        notes = _describe_scales(reweightings, heavy_names)
    if unsupported_names := find_unsupported_names(fit.model):
        notes.append(
            f"The prior's scale was not checked for {', '.join(unsupported_names)}. Refit with "
            "another `scale` to see whether it matters."
        )
    if priors and not notes:
        notes.append("The priors' scale does not drive the result.")
    if heavy_names:
        notes.append(
            f"The posterior keeps the prior's tail for {', '.join(heavy_names)}, so the mean and "
            "sd do not exist. Use the median and an interval."
        )
    return notes
