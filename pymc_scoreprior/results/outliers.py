"""``outliers``: a residual, a probability and a flag for each observation."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import scipy
from pymc.model.core import BaseModel

from pymc_scoreprior.contamination.misfit import randomise_scores
from pymc_scoreprior.contamination.normal_scores import thin_draws
from pymc_scoreprior.contamination.series_scores import create_scorer
from pymc_scoreprior.contamination.vague_density import get_rows
from pymc_scoreprior.estimation.compilation import select_compile_mode
from pymc_scoreprior.graph.distributions import build_typical_value
from pymc_scoreprior.groups.effects import resolve_effect_name
from pymc_scoreprior.likelihood.discovery import Likelihood, select_likelihood
from pymc_scoreprior.likelihood.labels import build_coords, build_index
from pymc_scoreprior.results.fit import Fit
from pymc_scoreprior.results.record import CONTAMINATION_GROUP, GROUP_EFFECTS_GROUP, read_group

# A Normal value is three standard deviations out this often.
THRESHOLD = 0.0027
# In a refined fit of clean data, some row that was kept is flagged with at most this probability.
_FAMILYWISE_THRESHOLD = 0.05
_DRAW_COUNT, _REPLICATE_COUNT = 1000, 12


def _compute_score_weights(
    likelihood: Likelihood, compile_function: Callable, draws: Sequence, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Return each row's robustness weight in the score, and the fraction that is unexplained."""

    pseudo = likelihood.build_pseudo_likelihood()
    simulated = likelihood.build_log_q(likelihood.build_replicates(rng, _REPLICATE_COUNT))
    # The peak of a symmetric density is at its typical value. Draws come close to any other.
    peak = pt.maximum(
        simulated.max(axis=0), likelihood.build_log_q(build_typical_value(likelihood.dist))
    )
    weight = pt.exp(likelihood.score.gamma * pt.minimum(pseudo.log_q - peak, 0))
    evaluate = compile_function([weight.ravel(), pseudo.inlier_fraction])
    weights, inlier_fractions = zip(*map(evaluate, draws), strict=True)
    return np.mean(weights, axis=0), max(1 - float(np.median(inlier_fractions)), 0)


def _convert_to_column(rows: np.ndarray) -> Any:
    """Return a matrix as one value for each row: a number, or a tuple if it is multivariate."""
    return rows[:, 0] if rows.shape[1] == 1 else list(map(tuple, rows.tolist()))


@np.errstate(all="ignore")
def _build_table(fit: Fit, likelihood: Likelihood, seed: int, mode: int) -> pd.DataFrame:
    compile_function = partial(
        fit.compile_function, mode=select_compile_mode([likelihood]), seed=seed
    )
    rng, observed_mask = np.random.default_rng(seed), likelihood.get_observed_mask().ravel()
    mode_draws = list(fit.iterate_draws(_DRAW_COUNT, np.flatnonzero(fit.mode_labels == mode)))
    draws = thin_draws(mode_draws, len(observed_mask))
    contamination = fit.get_contamination(likelihood)
    if contamination is None:
        # A score is not a sum over rows, so none is left out: all count as excluded already.
        log_contamination = np.full(len(observed_mask), np.inf if likelihood.is_robust else -np.inf)
    else:
        log_contamination = contamination[mode]
    scorer = create_scorer(likelihood, compile_function, rng)
    scores = scorer.compute_scores(draws, log_contamination)
    probability = 2 * scipy.special.ndtr(-abs(scores.z))

    if contamination is None:
        estimated = scorer.estimate_contamination(scores)
        p_outlier, is_outlier = estimated.outlier_probability, probability < THRESHOLD
        weight, outlier_fraction = np.ones(len(observed_mask)), 0.0
        if likelihood.is_robust:
            weight, outlier_fraction = _compute_score_weights(
                likelihood, compile_function, draws, rng
            )
    else:
        stored = read_group(fit.tree, CONTAMINATION_GROUP).get(f"{likelihood.name}_p_outlier")
        if stored is None:  # A result of release 0.4.0.
            p_outlier = np.nan_to_num(scipy.special.expit(log_contamination - scores.log_density))
        else:
            p_outlier = stored.sel(mode=mode).values
        threshold = min(THRESHOLD, _FAMILYWISE_THRESHOLD / observed_mask.sum())
        is_outlier = (p_outlier > 0.5) | (probability < threshold)
        weight, outlier_fraction = 1 - p_outlier, float(p_outlier[observed_mask].mean())

    rows = get_rows(likelihood)
    expected = scorer.compute_expected(draws)
    columns = {
        "weight": np.where(observed_mask, weight, np.nan),
        "probability": probability,
        "outlier": is_outlier & observed_mask,
        "observed": _convert_to_column(rows),
        "expected": _convert_to_column(expected),
        "residual": scores.z,
        "p_outlier": np.where(observed_mask, p_outlier, np.nan),
        "randomised_residual": np.where(observed_mask, randomise_scores(scores, rng), np.nan),
    }
    table = pd.DataFrame(
        columns, build_index(fit.model, likelihood.name, likelihood.get_observed_mask().shape)
    )
    table.attrs["share"] = outlier_fraction
    return table


def build_group_table(fit: Fit, name: str) -> pd.DataFrame:
    """Return the table of `outliers` for the group effect `name`, from what `sample` stored."""
    entry, stored = fit.record["groups"][name], read_group(fit.tree, GROUP_EFFECTS_GROUP)
    observed, expected = stored[f"{name}_observed"].values, stored[f"{name}_expected"].values
    probability = stored[f"{name}_probability"].values
    is_outlier = np.isin(np.arange(len(observed)), entry["outliers"])
    # Against a diffuse alternative, the odds are about inversely proportional to the probability.
    p_outlier = entry["threshold"] / (entry["threshold"] + probability)
    p_outlier = np.where(is_outlier, np.maximum(p_outlier, 0.5), np.minimum(p_outlier, 0.5))
    sign = np.sign(observed - expected)[:, 0] if observed.shape[1] == 1 else 1
    residual = -sign * scipy.special.ndtri(probability / 2)
    columns = {
        "weight": 1.0 - is_outlier,
        "probability": probability,
        "outlier": is_outlier,
        "observed": _convert_to_column(observed),
        "expected": _convert_to_column(expected),
        "residual": residual,
        "p_outlier": p_outlier,
        "randomised_residual": residual,
    }
    coords = build_coords(fit.model, name, fit.posterior[name].shape[2:])
    dim, labels = list(coords.items())[entry["axis"]]
    table = pd.DataFrame(columns, pd.Index(labels, name=dim, tupleize_cols=False))
    table.attrs["share"] = float(is_outlier.mean())
    return table


def outliers(
    idata: Any,
    model: BaseModel | None = None,
    *,
    var_name: str | None = None,
    mode: int | None = None,
    random_seed: int = 0,
) -> pd.DataFrame:
    """Return one row for each observation of a likelihood, labelled by its coords.

    Parameters
    ----------
    idata, model
        A result of `sample` or `pm.sample`, and the model that it came from.
    var_name
        The likelihood to describe, or a group effect that `sample` searched, which gives one row
        for each group. If the model has several likelihoods and none is named, their tables are
        stacked under their names, and ``attrs["share"]`` is a dictionary.
    mode
        Modes disagree on which points are outliers, so the table describes one: this value of
        ``sample_stats["mode"]``. The default is the mode with the most draws.
    random_seed
        The seed of ``randomised_residual``, and of the simulations that stand in for the CDF where
        a family has none.

    Returns
    -------
    pandas.DataFrame
        ``observed`` is the value, and ``expected`` its predicted mean. ``residual`` is its normal
        score: standard Normal for a sound row, whatever the family. ``probability`` is the
        two-sided predictive probability of such a residual, and ``p_outlier`` the probability that
        the row is contamination. A count or a rounded value spans an interval of normal scores:
        ``residual`` is its end nearer 0, and ``randomised_residual`` a random point in it, for QQ
        plots. ``attrs["share"]`` is the fraction of outliers. Missing rows get NaN and are not
        flagged.

        In a refined fit, ``weight`` is ``1 - p_outlier``. ``outlier`` marks the rows that were set
        aside, and any other whose ``probability`` is below both 0.0027 and 0.05 divided by the
        number of rows. Otherwise ``weight`` is ``q**gamma`` over its value at the peak of ``q``,
        and ``outlier`` says that ``probability`` is below 0.0027: three standard deviations.
    """
    fit = Fit(idata, model)
    mode = fit.select_mode(mode)
    if var_name is not None:
        effect_name = resolve_effect_name(fit.model, var_name, fit.group_names)
        if effect_name in fit.group_names:
            return build_group_table(fit, effect_name)
    likelihoods = fit.find_likelihoods() or fit.find_likelihoods(ordinary=True)
    if var_name is not None or len(likelihoods) < 2:
        return _build_table(fit, select_likelihood(likelihoods, var_name), random_seed, mode)
    tables = {each.name: _build_table(fit, each, random_seed, mode) for each in likelihoods}
    flat = {name: table.set_axis(table.index.to_flat_index()) for name, table in tables.items()}
    stacked = pd.concat(flat, names=["variable", "observation"])
    stacked.attrs["share"] = {name: table.attrs["share"] for name, table in tables.items()}
    return stacked
