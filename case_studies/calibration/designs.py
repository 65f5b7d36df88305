"""The simulated data and the models fitted to them."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import expit

import pymc_scoreprior as sp

type Data = dict[str, Any]

_PREDICTOR_COUNT = 20
_RATING_PROBABILITIES = np.array([0.03, 0.05, 0.12, 0.2, 0.6])


@dataclass(frozen=True)
class Design:
    simulate: Callable[[np.random.Generator, np.ndarray], Data]
    """From a mask of the outliers to named arrays, among them ``y``."""
    build: Callable[[Data, bool], Any]
    """From data to a likelihood: the ordinary one, or if asked its heavy-tailed rival."""
    truth: dict[str, float]
    """The parameters reported."""
    outlier_fractions: tuple[float, ...]
    row_count: int = 300
    replicate_count: int = 500
    draw_count: int = 200


def _build_line(data: Data) -> Any:
    return sp.SymmetricLomax("intercept") + sp.SymmetricLomax("slope") * data["x"]


def _build_normal(mu: Any, sigma: Any, is_heavy: bool) -> Any:
    return pm.StudentT.dist(4, mu=mu, sigma=sigma) if is_heavy else pm.Normal.dist(mu, sigma)


def _build_regression(data: Data, is_heavy: bool) -> Any:
    return _build_normal(_build_line(data), sp.Lomax("sigma"), is_heavy)


def _build_multiple_regression(data: Data, is_heavy: bool) -> Any:
    others = data["others"] @ sp.SymmetricLomax("other_slopes", shape=_PREDICTOR_COUNT - 1)
    return _build_normal(_build_line(data) + others, sp.Lomax("sigma"), is_heavy)


def _build_mean(data: Data, is_heavy: bool) -> Any:
    return _build_normal(sp.SymmetricLomax("mean"), sp.Lomax("sigma"), is_heavy)


def _build_counts(data: Data, is_heavy: bool) -> Any:
    mu = pt.exp(_build_line(data))
    return pm.NegativeBinomial.dist(mu, sp.Lomax("alpha")) if is_heavy else pm.Poisson.dist(mu)


def _build_binary(data: Data, is_heavy: bool) -> Any:
    if not is_heavy:
        return pm.Bernoulli.dist(logit_p=_build_line(data))
    # The link is the CDF of Student's t with 4 degrees of freedom, at the logistic's slope.
    t = 2 / 3 * _build_line(data)
    u = t / pt.sqrt(4 + t**2)
    return pm.Bernoulli.dist(0.5 + u * (3 - u**2) / 4)


def _build_gamma(data: Data, is_heavy: bool) -> Any:
    mean = sp.Lomax("mean")
    if is_heavy:  # The Lomax distribution is a Gamma mixture of exponentials.
        return sp.Lomax.dist(scale=3 * mean, alpha=4)
    shape = sp.Lomax("shape")
    return pm.Gamma.dist(shape, shape / mean)


def _build_meta_analysis(data: Data, is_heavy: bool) -> Any:
    sigma = pt.sqrt(sp.Lomax("tau") ** 2 + data["se"] ** 2)
    return _build_normal(sp.SymmetricLomax("mean"), sigma, is_heavy)


def _build_groups(data: Data, is_heavy: bool) -> Any:
    offsets = pm.Normal("offset", shape=data["y"].type.shape[1])
    mu = sp.SymmetricLomax("mean") + sp.Lomax("tau") * offsets
    return _build_normal(mu, sp.Lomax("sigma"), is_heavy)


def _build_population(data: Data, is_heavy: bool) -> Any:
    """The heavy-tailed rival has Student-t effects, and a Normal likelihood as the others do."""
    shape = data["y"].type.shape[1]
    offsets = (
        pm.StudentT("offset", 4, shape=shape) if is_heavy else pm.Normal("offset", shape=shape)
    )
    mu = sp.SymmetricLomax("mean") + sp.Lomax("tau") * offsets
    return pm.Normal.dist(mu, sp.Lomax("sigma"))


def _simulate_regression(
    draw_errors: Callable, rng: np.random.Generator, is_outlier: np.ndarray
) -> Data:
    """`draw_errors` gives the outliers' errors, in standard deviations."""
    x, errors = rng.normal(size=(2, len(is_outlier)))
    errors[is_outlier] = draw_errors(rng, is_outlier.sum())
    return {"x": x, "y": 1 + 2 * x + 0.5 * errors}


_simulate_shifted = partial(_simulate_regression, lambda rng, size: rng.normal(8, 1, size))
_simulate_near = partial(_simulate_regression, lambda rng, size: rng.normal(4.5, 1, size))
_simulate_wide = partial(_simulate_regression, lambda rng, size: rng.normal(0, 8, size))
_simulate_uniform = partial(_simulate_regression, lambda rng, size: rng.uniform(3, 20, size))


def _simulate_leverage(rng: np.random.Generator, is_outlier: np.ndarray) -> Data:
    x = rng.normal(6 * is_outlier)
    return {"x": x, "y": rng.normal(np.where(is_outlier, 0, 1 + 2 * x), 0.5)}


def _simulate_predictors(rng: np.random.Generator, is_outlier: np.ndarray) -> Data:
    data = _simulate_shifted(rng, is_outlier)
    others = rng.normal(size=(len(is_outlier), _PREDICTOR_COUNT - 1))
    slopes = np.linspace(-1, 1, _PREDICTOR_COUNT - 1)
    return data | {"others": others, "y": data["y"] + others @ slopes}


def _simulate_poisson(rng: np.random.Generator, is_outlier: np.ndarray) -> Data:
    x = rng.normal(size=len(is_outlier))
    return {"x": x, "y": rng.poisson(np.exp(1.5 + 0.5 * x) + 40 * is_outlier)}


def _simulate_logistic(rng: np.random.Generator, is_outlier: np.ndarray) -> Data:
    x = rng.normal(5 * is_outlier)
    return {"x": x, "y": rng.binomial(1, expit(2 * x) * ~is_outlier)}


def _simulate_gamma(rng: np.random.Generator, is_outlier: np.ndarray) -> Data:
    return {"y": rng.gamma(0.5, 2, len(is_outlier)) + is_outlier * rng.uniform(60, 90)}


def _simulate_studies(rng: np.random.Generator, is_outlier: np.ndarray) -> Data:
    se = 0.03 * 100 ** rng.uniform(size=len(is_outlier))
    return {"se": se, "y": 1 + np.hypot(se, 0.3) * rng.normal(8 * is_outlier)}


def _simulate_groups(group_size: int, rng: np.random.Generator, is_outlier: np.ndarray) -> Data:
    errors = np.reshape(rng.normal(10 * is_outlier), (group_size, -1))
    return {"y": rng.normal(1, 1, errors.shape[1]) + errors}


def _simulate_population(rng: np.random.Generator, is_outlier: np.ndarray) -> Data:
    """Each of `is_outlier` is a group of 5 rows."""
    return {"y": rng.normal(1 + 10 * is_outlier) + rng.normal(size=(5, len(is_outlier)))}


def _simulate_overdispersed(rng: np.random.Generator, is_outlier: np.ndarray) -> Data:
    x = rng.normal(size=len(is_outlier))
    return {"x": x, "y": rng.poisson(np.exp(3 + 0.3 * x) * rng.gamma(4, 1 / 4, len(x)))}


def _simulate_ratings(rng: np.random.Generator, is_outlier: np.ndarray) -> Data:
    return {"y": rng.choice(np.arange(1.0, 6), len(is_outlier), p=_RATING_PROBABILITIES)}


_LINE = {"intercept": 1, "slope": 2, "sigma": 0.5}
_HIERARCHY = {"mean": 1.0, "tau": 1, "sigma": 1}
DESIGNS = {
    "regression": Design(_simulate_shifted, _build_regression, _LINE, (0, 0.1, 0.45)),
    "leverage": Design(_simulate_leverage, _build_regression, _LINE, (0.1, 0.45)),
    "small": Design(_simulate_shifted, _build_regression, _LINE, (0, 0.1), 30),
    "near": Design(_simulate_near, _build_regression, _LINE, (0.15,)),
    "wide": Design(_simulate_wide, _build_regression, _LINE, (0.15,)),
    "uniform": Design(_simulate_uniform, _build_regression, _LINE, (0.2,)),
    "predictors": Design(
        _simulate_predictors, _build_multiple_regression, _LINE, (0, 0.1), 100, 200
    ),
    "poisson": Design(_simulate_poisson, _build_counts, {"intercept": 1.5, "slope": 0.5}, (0, 0.3)),
    "logistic": Design(_simulate_logistic, _build_binary, {"slope": 2}, (0, 0.05, 0.15)),
    "overdispersed": Design(
        _simulate_overdispersed, _build_counts, {"intercept": 3, "slope": 0.3}, (0,)
    ),
    "ratings": Design(
        _simulate_ratings,
        _build_mean,
        {"mean": _RATING_PROBABILITIES @ range(1, 6)},
        (0,),
        300,
        200,
    ),
    "skewed": Design(_simulate_gamma, _build_gamma, {"mean": 1, "shape": 0.5}, (0, 0.1), 300, 200),
    "meta-analysis": Design(
        _simulate_studies, _build_meta_analysis, {"mean": 1, "tau": 0.3}, (0, 0.1), 100, 200
    ),
    "pairs": Design(partial(_simulate_groups, 2), _build_groups, _HIERARCHY, (0,), 120, 200, 500),
    "groups": Design(
        partial(_simulate_groups, 5), _build_groups, _HIERARCHY, (0.1,), 200, 200, 500
    ),
} | {
    f"{count}-groups": Design(
        _simulate_population, _build_population, _HIERARCHY, (0, 0.05, 0.15), count, 30, 300
    )
    for count in (8, 30, 200)
}


def simulate(design: str, outlier_fraction: float, seed: int, replicate: int) -> Data:
    """Return one data set, with its mask ``is_inlier``. Every method sees the same one."""
    row_count = DESIGNS[design].row_count
    keys = [seed, zlib.crc32(design.encode()), round(100 * outlier_fraction), replicate]
    rng = np.random.default_rng(keys)
    is_outlier = rng.permutation(row_count) < math.ceil(round(outlier_fraction * row_count, 6))
    data = DESIGNS[design].simulate(rng, is_outlier)
    return data | {"is_inlier": ~np.resize(is_outlier, data["y"].shape)}
