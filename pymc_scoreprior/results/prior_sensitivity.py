"""`compute_prior_sensitivity`: posterior quantiles at other scales of the Lomax priors."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pymc.model.core import BaseModel

from pymc_scoreprior.estimation.labelling import build_element_labels
from pymc_scoreprior.results.fit import Fit
from pymc_scoreprior.results.lomax_priors import (
    LomaxPrior,
    find_lomax_priors,
    find_unsupported_names,
)
from pymc_scoreprior.results.refitting import Refit, build_step, choose_starts, run_refit
from pymc_scoreprior.results.reweighting import (
    FLAT_EXPONENT,
    Reweighting,
    compute_quantiles,
    compute_shifts,
    find_flat_exponent,
)
from pymc_scoreprior.results.sampled_posterior import (
    CHAIN_COUNT,
    Draws,
    build_sampled_model,
    compute_ess,
    extract_draws,
    read_partition,
    select_partition,
    validate_scores,
)

_PROBABILITIES = {"5%": 0.05, "50%": 0.5, "95%": 0.95}
_INDEX = ["prior", "factor", "variable"]
_COLUMNS = ["scale", *_PROBABILITIES, "shift", "ess", "method"]
# Each scale may need a refit, so a wider range is covered in steps of several decades.
_MAX_STEP_COUNT = 4
# Where the likelihood sets no upper limit, the scale is raised by this many decades.
_UNBOUNDED_EXPONENT = 3
# With fewer effective draws, the error of a reweighted median exceeds 0.1 standard deviations.
_MIN_ESS = 150
# By default, a larger variable is reported only under its own prior.
_MAX_DEFAULT_SIZE = 20
# The refit under a flat prior only has to find an order of magnitude.
_FLAT_DRAW_COUNT = 100


@dataclass(frozen=True)
class _WeightedDraws:
    """The posterior at one scale. `failure` gives the diagnostics of a refit that failed."""

    draws: Draws
    weights: np.ndarray
    method: Literal["fit", "reweighted", "refit", "failed"]
    failure: str = ""


class _ScaleRefitter:
    """Refits the model with the scale of one prior multiplied by a power of ten.

    The change of prior is a potential, so every scale shares one compiled step.
    """

    def __init__(
        self,
        fit: Fit,
        mode: int | None,
        prior: LomaxPrior,
        fitted: Draws,
        rng: np.random.Generator,
    ) -> None:
        validate_scores(fit)
        self._prior, self._fitted, self._rng = prior, fitted, rng
        self._factor = pytensor.shared(np.array(1.0))
        self._model = build_sampled_model(fit, read_partition(fit, mode))
        variable = pt.as_tensor(self._model[prior.name], allow_xtensor_conversion=True)
        log_ratios = prior.compute_log_ratios(prior.compute_distances(variable), self._factor, pt)
        pm.Potential("scoreprior_scale_change", log_ratios.sum(), model=self._model)
        self._step = build_step(self._model)

    def _run(self, exponent: int, starts: list[Draws], draw_count: int) -> Refit:
        self._factor.set_value(np.array(10.0**exponent))
        return run_refit(self._model, self._step, starts, draw_count, self._rng, list(self._fitted))

    @cached_property
    def _flat_draws(self) -> Draws:
        starts = choose_starts(self._fitted, CHAIN_COUNT // 2, self._rng)
        return self._run(FLAT_EXPONENT, starts, _FLAT_DRAW_COUNT).draws

    def find_highest_exponent(self) -> int:
        """Return `find_flat_exponent` of a refit under a flat prior."""
        distances = self._prior.compute_distances(self._flat_draws[self._prior.name])
        return find_flat_exponent(distances, np.ones(len(distances)))

    def refit(self, exponent: int, draw_count: int, *, uses_flat_starts: bool) -> _WeightedDraws:
        """Sample at one scale.

        With `uses_flat_starts`, half of the chains start in the posterior under a flat prior. If
        that is another mode, R-hat shows whether the chains move between the two.
        """
        other_draws = self._flat_draws if uses_flat_starts else self._fitted
        starts = choose_starts(self._fitted, CHAIN_COUNT // 2, self._rng)
        starts += choose_starts(other_draws, CHAIN_COUNT // 2, self._rng)
        refit = self._run(exponent, starts, draw_count)
        weights = np.ones(CHAIN_COUNT * draw_count)
        if refit.has_converged:
            return _WeightedDraws(refit.draws, weights, "refit")
        return _WeightedDraws(refit.draws, weights, "failed", refit.describe_diagnostics())


def _space_exponents(last: int) -> list[int]:
    """Return at most `_MAX_STEP_COUNT` evenly spaced integers from `sign(last)` to `last`."""
    spaced = np.linspace(np.sign(last), last, min(abs(last), _MAX_STEP_COUNT))
    return np.unique(spaced.round()).astype(int).tolist()


def _vary_scale(
    fit: Fit,
    mode: int | None,
    prior: LomaxPrior,
    fitted: Draws,
    draw_count: int,
    rng: np.random.Generator,
) -> dict[int, _WeightedDraws]:
    """Return the posterior by exponent, from the lowest scale of `prior` to the highest."""
    reweighting = Reweighting(prior, fitted[prior.name])

    def can_reweight(exponent: int) -> bool:
        ess = reweighting.compute_efficiency(exponent) * reweighting.fitted_ess
        return reweighting.has_overlap(exponent) and ess >= _MIN_ESS

    refitter = None
    highest = reweighting.find_highest_exponent()
    uses_flat_starts = not reweighting.has_overlap(FLAT_EXPONENT)
    if uses_flat_starts:
        refitter = _ScaleRefitter(fit, mode, prior, fitted, rng)
        highest = refitter.find_highest_exponent()
    if highest == FLAT_EXPONENT:
        highest, uses_flat_starts = _UNBOUNDED_EXPONENT, False

    posteriors = {}
    lowest = reweighting.find_lowest_exponent()
    for exponent in [*_space_exponents(lowest), 0, *_space_exponents(highest)]:
        weights = reweighting.compute_weights(exponent)
        if exponent == 0:
            posteriors[exponent] = _WeightedDraws(fitted, weights, "fit")
        elif can_reweight(exponent):
            posteriors[exponent] = _WeightedDraws(fitted, weights, "reweighted")
        else:
            refitter = refitter or _ScaleRefitter(fit, mode, prior, fitted, rng)
            posteriors[exponent] = refitter.refit(
                exponent, draw_count, uses_flat_starts=uses_flat_starts and exponent > 0
            )
    return posteriors


def _summarise_variable(
    model: BaseModel, name: str, posterior: _WeightedDraws, fitted: np.ndarray
) -> pd.DataFrame:
    """Return the quantiles, shift and effective sample size of each element of one variable."""
    values, weights = posterior.draws[name], posterior.weights
    quantiles = {
        label: compute_quantiles(values.astype(float), probability, weights)
        for label, probability in _PROBABILITIES.items()
    }
    efficiency = weights.mean() ** 2 / np.mean(weights**2)
    columns = quantiles | {
        "shift": compute_shifts(fitted, quantiles["50%"]),
        "ess": efficiency * compute_ess(values),
    }
    table = pd.DataFrame({label: np.ravel(column) for label, column in columns.items()})
    if posterior.method == "failed":
        table[:] = np.nan
    labels = build_element_labels(model, name, values.shape[1:])
    return table.assign(variable=labels, method=posterior.method)


def _select_names(fit: Fit, var_names: str | Sequence[str] | None, prior_name: str) -> list[str]:
    """Return the names of the variables to report under one prior."""
    free_names = [str(rv.name) for rv in fit.model.free_RVs]
    if var_names is None:
        sizes = {name: fit.posterior[name].size // fit.size for name in free_names}
        return [name for name in sizes if name == prior_name or sizes[name] <= _MAX_DEFAULT_SIZE]
    names = [var_names] if isinstance(var_names, str) else list(var_names)
    stored = [str(each.name) for each in fit.model.deterministics if each.name in fit.posterior]
    if not names or not set(names) <= {*free_names, *stored}:
        raise ValueError(f"`var_names` is {names}, but must name some of {free_names + stored}.")
    return names


def compute_prior_sensitivity(
    idata: xr.DataTree,
    model: BaseModel | None = None,
    *,
    var_names: str | Sequence[str] | None = None,
    mode: int | None = None,
    draws: int = 1000,
    random_seed: Any = 0,
) -> pd.DataFrame:
    """Return posterior quantiles as the scale of each Lomax prior moves down and up.

    One prior changes at a time, by powers of ten: down to the size of its variable, and up until
    it is flat over the values that the data allow. The draws are reweighted where they cover the
    new posterior. Elsewhere the model is sampled again, with the same outliers.

    Parameters
    ----------
    idata, model
        A result of `sample` or `pm.sample`, and the model that it came from.
    var_names
        The free variables and deterministics to report. The default is the prior's own variable
        and each free variable with at most 20 elements.
    mode
        For a refined fit whose modes have different outliers, the mode whose outliers are used.
        The default is the one with the most draws.
    draws, random_seed
        The number of draws in each of a refit's four chains, and their seed.

    Returns
    -------
    pandas.DataFrame
        Indexed by ``prior``, ``factor`` (the multiple of its scale) and ``variable``, with the
        columns ``scale``, ``5%``, ``50%``, ``95%``, ``shift`` (of the median, in standard
        deviations of the fit), ``ess`` and ``method``. The method is "fit", "reweighted", "refit"
        or, with NaN values and a warning, "failed". It has no rows if there is no such prior.
    """
    fit, rng = Fit(idata, model), np.random.default_rng(random_seed)
    if unsupported_names := find_unsupported_names(fit.model):
        warnings.warn(
            f"The table omits the priors of {unsupported_names}, in which a Lomax is one part or "
            "has random parameters. Refit the model with another `scale` to check them.",
            stacklevel=2,
        )
    is_selected = select_partition(fit, mode)
    free_names = [str(rv.name) for rv in fit.model.free_RVs]
    tables = []
    for prior in find_lomax_priors(fit.model):
        names = _select_names(fit, var_names, prior.name)
        fitted = extract_draws(fit, [*free_names, *names], is_selected)
        for exponent, posterior in _vary_scale(fit, mode, prior, fitted, draws, rng).items():
            factor = 10.0**exponent
            if posterior.failure:
                warnings.warn(
                    f"The refit with {factor:g} times the scale of `{prior.name}` did not converge "
                    f"({posterior.failure}), so its rows are NaN. Raise `draws`, or fit the model "
                    "at that scale with `sample`.",
                    stacklevel=2,
                )
            scale = factor * prior.scale.flat[0] if np.ptp(prior.scale) == 0 else np.nan
            for name in names:
                table = _summarise_variable(fit.model, name, posterior, fitted[name])
                tables.append(table.assign(prior=prior.name, factor=factor, scale=scale))
    table = pd.concat(tables) if tables else pd.DataFrame(columns=_INDEX + _COLUMNS)
    return table.set_index(_INDEX)[_COLUMNS]
