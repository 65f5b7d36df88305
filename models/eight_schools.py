"""Random-effects meta-analysis: Rubin's (1981) model of the eight schools, with moderators.

::

    y[j]     ~ Normal(theta[j], standard_errors[j])
    theta[j] ~ Normal(mu + (moderators[j] - their mean) @ beta, tau)

A prior is a function that takes a name and creates the variable, so a distribution class is one::

    sample(build_model())                                   # Lomax on the variance
    sample(build_model(sd_prior=pm.HalfFlat))
    sample(build_model(sd_prior=lambda name: pm.HalfCauchy(name, 5)))
    sample(build_model(robust=True))                        # an outlying school is set aside
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import scipy
import xarray as xr
from numpy.typing import ArrayLike
from pymc.util import get_random_generator
from pytensor.tensor import TensorVariable

import pymc_scoreprior as sp

from .direct_sampling import (
    ReadyModel,
    build_result,
    get_specification,
    read_sampler_options,
    select_variables,
)
from .meta_analysis.exact import draw_posterior, read_conjugate_model
from .meta_analysis.forest import plot_forest
from .meta_analysis.leave_one_out import compute_leave_one_out
from .meta_analysis.results import predict_effects
from .meta_analysis.studies import Studies, compute_typical_variance, read_studies

__all__ = [
    "SCHOOLS",
    "build_model",
    "compute_leave_one_out",
    "plot_forest",
    "predict_effects",
    "sample",
]

type Prior = Callable[..., TensorVariable]

# Effects of coaching on SAT-V scores: Rubin (1981), "Estimation in parallel randomized
# experiments", Journal of Educational Statistics 6(4).
SCHOOLS = pd.DataFrame(
    {
        "effect": [28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0],
        "standard_error": [15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0],
    },
    index=pd.Index(list("ABCDEFGH"), name="school"),
)
# The deterministics of the marginal form that `sample` replaces by `theta`.
_CONDITIONAL_NAMES = ["theta_mean", "theta_sd", "inlier_logp", "population_mean"]
# The posterior of `mu` widens with `tau`, so one step size has to serve several scales.
_TARGET_ACCEPT = 0.95


def build_model(
    effects: ArrayLike | None = None,
    standard_errors: ArrayLike | None = None,
    *,
    moderators: Any = None,
    variance_prior: Prior | None = None,
    sd_prior: Prior | None = None,
    mean_prior: Prior = pm.Flat,
    slope_prior: Prior = pm.Flat,
    form: Literal["marginal", "non_centred"] = "marginal",
    labels: Iterable[Any] | None = None,
    robust: bool = False,
) -> pm.Model:
    """Build the model, with ``mu``, ``tau``, ``tau2``, ``i2`` and the dimension ``school``.

    Parameters
    ----------
    effects, standard_errors
        One value for each study. Without either, Rubin's data. Series are matched by index.
    moderators
        A vector, a table or a dictionary of columns. Each numeric column gets one ``beta``. A
        column of text or categories gets one for each level but its first. ``mu`` is the effect at
        the mean of the moderators, and ``intercept`` that at zero and the first levels.
    variance_prior, sd_prior
        The prior on ``tau2`` or on ``tau``; give at most one. The default is ``Lomax`` on the
        variance. Its scale is the median squared standard error, which makes it the uniform
        shrinkage prior. Without data it is 1, as in Walker and Villa's paper.
    mean_prior, slope_prior
        The priors on ``mu`` and ``beta``. The second is called with ``dims="moderator"``.
    form
        ``"marginal"`` integrates ``theta`` out, and :func:`sample` then draws it exactly from the
        model's ``theta_mean`` and ``theta_sd``. ``"non_centred"`` leaves ``theta`` to the sampler.
    labels
        The names of the studies. The default is the index of a Series, or else 0, 1, 2, ...
    robust
        Wrap the likelihood in ``Holder``. The marginal form then judges each study against the
        population, and the non-centred form against its own ``theta``. An outlier says nothing
        about its ``theta``, which gets the population's distribution.
    """
    if form not in ("marginal", "non_centred"):
        raise ValueError(f"`form` must be 'marginal' or 'non_centred', not {form!r}.")
    if variance_prior is not None and sd_prior is not None:
        raise ValueError("Give `variance_prior` or `sd_prior`, not both.")
    if effects is None and standard_errors is None:
        studies = read_studies(SCHOOLS["effect"], SCHOOLS["standard_error"], moderators, labels)
        variance_scale = 1.0
    else:
        studies = read_studies(effects, standard_errors, moderators, labels)
        variance_scale = float(np.median(studies.standard_errors**2))

    with ReadyModel(coords={"school": studies.labels}) as model:
        population_mean = mu = mean_prior("mu")
        if studies.levels:
            model.add_coord("moderator", list(studies.moderators))
            beta = slope_prior("beta", dims="moderator")
            pm.Deterministic("intercept", mu - (studies.centre * beta).sum())
            population_mean = mu + pm.math.dot(studies.design[:, 1:], beta)
        if sd_prior is None:
            spread = (variance_prior or partial(sp.Lomax, scale=variance_scale))("tau2")
            pm.Deterministic("tau", pm.math.sqrt(spread))
        else:
            spread = sd_prior("tau")
            pm.Deterministic("tau2", spread**2)
        _validate_support(model, spread)
        _validate_propriety(model, spread, studies, robust)
        typical_variance = compute_typical_variance(studies.design, studies.standard_errors)
        pm.Deterministic("i2", model["tau2"] / (model["tau2"] + typical_variance))

        if form == "marginal":
            mean, sd = population_mean, _add_conditionals(model, studies, population_mean, robust)
        else:
            theta = population_mean + model["tau"] * pm.Normal("offset", dims="school")
            mean, sd = pm.Deterministic("theta", theta, dims="school"), studies.standard_errors
        if robust:
            sp.Holder("y", pm.Normal.dist(mean, sd), observed=studies.effects, dims="school")
        else:
            pm.Normal("y", mean, sd, observed=studies.effects, dims="school")
    model.store_specification(studies)
    return model


def _add_conditionals(
    model: pm.Model, studies: Studies, population_mean: TensorVariable, robust: bool
) -> Any:
    """Add the deterministics from which `theta` is drawn, and return the marginal sd of `y`."""
    effects, errors = studies.effects, studies.standard_errors
    total_variance = model["tau2"] + errors**2
    marginal_sd = pm.math.sqrt(total_variance)
    reliability = model["tau2"] / total_variance
    theta_mean = population_mean + reliability * (effects - population_mean)
    pm.Deterministic("theta_mean", theta_mean, dims="school")
    pm.Deterministic("theta_sd", errors * pm.math.sqrt(reliability), dims="school")
    if robust:
        inlier_logp = pm.logp(pm.Normal.dist(population_mean, marginal_sd), effects)
        pm.Deterministic("inlier_logp", inlier_logp, dims="school")
        pm.Deterministic("population_mean", population_mean + 0 * effects, dims="school")
    return marginal_sd


def sample(
    model: pm.Model,
    *,
    random_seed: Any = None,
    var_names: list[str] | None = None,
    **kwargs: Any,
) -> xr.DataTree:
    """Sample a model from :func:`build_model`, and add ``theta`` and ``theta_new`` to its draws.

    ``theta_new`` is the true effect of a new study, at the mean of the moderators.

    The ordinary marginal model with flat or Normal priors on ``mu`` and ``beta`` gets exact,
    independent draws. Any other model goes to ``sp.sample`` with the keywords, as does a call that
    names a ``step`` or a ``nuts_sampler``.
    """
    rng = get_random_generator(random_seed, copy=False)
    studies, options, conjugate = get_specification(model), read_sampler_options(kwargs), None
    is_ordinary_marginal = (
        "theta_mean" in model.named_vars and "inlier_logp" not in model.named_vars
    )
    if studies is not None and is_ordinary_marginal:
        conjugate = read_conjugate_model(model, studies)
    if conjugate is not None and options is not None:
        draws = draw_posterior(model, conjugate, (options.chains, options.draws), rng)
        result = build_result(draws, model, options)
    else:
        result = _sample_with_nuts(model, random_seed=rng, **kwargs)

    posterior = result["posterior"].to_dataset()
    if "theta_mean" in posterior:
        mean, sd = posterior["theta_mean"], posterior["theta_sd"]
        if "inlier_logp" in posterior:
            is_inlier = rng.random(mean.shape) >= _compute_outlier_probability(result, model)
            mean = mean.where(is_inlier, posterior["population_mean"])
            sd = sd.where(is_inlier, posterior["tau"])
        posterior["theta"] = mean + sd * rng.standard_normal(sd.shape)
    offset = rng.standard_normal(posterior["tau"].shape)
    posterior["theta_new"] = posterior["mu"] + posterior["tau"] * offset
    result["posterior"] = posterior.drop_vars(_CONDITIONAL_NAMES, errors="ignore")
    return select_variables(result, var_names)


def _sample_with_nuts(model: pm.Model, **kwargs: Any) -> xr.DataTree:
    if kwargs.get("step") is None and "target_accept" not in (kwargs.get("nuts") or {}):
        kwargs.setdefault("target_accept", _TARGET_ACCEPT)
    if isinstance(model["mu"].owner.op, pm.Flat):
        # A flat prior starts at 0, which has no relation to the effects.
        effects = model.rvs_to_values[model["y"]].data
        kwargs.setdefault("initvals", {"mu": np.median(effects)})
    return sp.sample(model=model, **kwargs)


def _compute_outlier_probability(result: xr.DataTree, model: pm.Model) -> np.ndarray:
    """Return the probability that each study is an outlier, given each draw of a refined fit.

    The score's own posterior has no such conditional, so it gets one probability for each study.
    """
    if "contamination" not in result.children:
        return sp.outliers(result, model)["p_outlier"].to_numpy()
    mode = np.asarray(result["sample_stats"].to_dataset().get("mode", 0))
    log_contamination = result["contamination"]["y"].to_numpy()[mode]
    return scipy.special.expit(log_contamination - result["posterior"]["inlier_logp"].to_numpy())


def _validate_support(model: pm.Model, spread: TensorVariable) -> None:
    """Raise an error unless `mu` is a scalar, and `spread` (`tau` or `tau2`) a positive one."""
    for variable in (model["mu"], spread):
        if variable.ndim != 0:
            raise ValueError(f"The prior on {variable.name} must be a scalar. Remove its shape.")
    if spread not in model.free_RVs:
        return
    # The sampler reaches whatever the transform maps the real line to.
    transform = model.rvs_to_transforms[spread]
    extremes = pm.math.constant([-100.0, 100.0], dtype="float64")
    limits = extremes if transform is None else transform.backward(extremes, *spread.owner.inputs)
    if limits.eval(mode="FAST_COMPILE").min() < 0:
        raise ValueError(
            f"The prior on {spread.name} lets the sampler reach negative values. Use a positive "
            "distribution with its default transform; the flat one is pm.HalfFlat."
        )


def _validate_propriety(
    model: pm.Model, spread: TensorVariable, studies: Studies, robust: bool
) -> None:
    """Raise an error for a flat prior on `spread` whose tail the likelihood leaves divergent.

    The likelihood falls by one power of ``tau`` for each study, less one for each flat coefficient.
    """
    if not isinstance(spread.owner.op, pm.HalfFlat):
        return
    if robust:
        raise ValueError(
            f"With a flat prior on {spread.name}, a robust posterior is improper if too few "
            "studies are inliers. Use a proper prior, such as Lomax."
        )
    required_count = (3 if spread.name == "tau2" else 2) + isinstance(model["mu"].owner.op, pm.Flat)
    if studies.levels and isinstance(model["beta"].owner.op, pm.Flat):
        required_count += studies.moderators.shape[1]
    if len(studies.effects) < required_count:
        raise ValueError(
            f"A flat prior on {spread.name} gives an improper posterior with fewer than "
            f"{required_count} studies. Use a proper prior, such as Lomax."
        )
