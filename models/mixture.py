"""A finite Normal mixture with Walker and Villa's priors, which are proper as a mixture needs.

::

    y[i]        ~ sum over k of weight[k] * Normal(mu[k], sigma[k])
    weight      ~ Dirichlet(1, ..., 1)
    mu[k]       ~ SymmetricLomax(centre, scale)
    variance[k] ~ Lomax(scale**2)                 sigma[k]**2 = variance[k] + (step / 2)**2

With several columns, each has these priors, and each component's correlation matrix is uniform::

    print(compare_components(values, range(1, 5)))
    model = build_model(values, components=2)
    result = sample(model)
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import scipy
import xarray as xr
from numpy.typing import ArrayLike
from pymc.util import get_random_generator
from pytensor.tensor import TensorVariable

import pymc_scoreprior as sp

from .direct_sampling import (
    ReadyModel,
    SamplerOptions,
    build_result,
    get_specification,
    read_sampler_options,
    select_variables,
)
from .inputs import validate_count
from .normal_mixture.components import density, relabel
from .normal_mixture.outliers import find_outliers
from .normal_mixture.plot import plot_density
from .normal_mixture.results import compute_membership, read_fit
from .normal_mixture.sampling import draw_posterior, estimate_log_marginal_likelihood
from .normal_mixture.specification import Specification, read_specification

__all__ = [
    "build_model",
    "compare_components",
    "compute_membership",
    "density",
    "plot_density",
    "relabel",
    "sample",
]

# The independent chains behind each marginal likelihood and its Monte Carlo error.
_COMPARISON_CHAIN_COUNT = 8


def build_model(
    values: ArrayLike,
    components: int,
    *,
    robust: bool = False,
    centre: ArrayLike | None = None,
    scale: ArrayLike | None = None,
    step: ArrayLike | None = None,
) -> pm.Model:
    """Build the model, with ``weight``, ``mu``, ``variance`` and ``sigma`` along ``component``.

    Parameters
    ----------
    values
        A vector of finite numbers, or a table with up to 10 columns. Columns add the dimension
        ``feature`` and the variables ``covariance`` and ``correlation_factor``.
    components
        How many there are, at least 1. Those that the data do not need may stay empty.
    robust
        Wrap the likelihood in ``Holder``, so that :func:`sample` sets outliers aside.
    centre, scale
        Of the priors: a number, or one for each column. The defaults are the median and a robust
        standard deviation of the data. Walker and Villa use 0 and 1.
    step
        The unit to which the values are rounded. The default is the smallest difference between
        values if any are tied, and otherwise 0. No ``sigma`` is below half of it: a narrower
        component would gain by sitting on one tied value, and with no floor the posterior is
        improper.
    """
    specification = read_specification(values, centre, scale, step)
    validate_count(components, "components")
    coords = {"component": range(components), "observation": list(specification.row_labels)}
    with ReadyModel(coords=coords) as model:
        if components == 1:
            weight = pm.Deterministic("weight", pt.ones(1), dims="component")
        else:
            weight = pm.Dirichlet("weight", np.ones(components), dims="component")
        if specification.is_multivariate:
            _add_multivariate_components(model, specification, weight, robust)
        else:
            _add_univariate_components(specification, weight, robust)
    model.store_specification(specification)
    return model


def _add_univariate_components(
    specification: Specification, weight: TensorVariable, robust: bool
) -> None:
    centre, scale = specification.centre[0], specification.scale[0]
    mu = sp.SymmetricLomax("mu", mu=centre, scale=scale, dims="component")
    variance = sp.Lomax("variance", scale=scale**2, dims="component")
    floor = specification.variance_floor[0]
    sigma = pm.Deterministic("sigma", pt.sqrt(variance + floor), dims="component")
    observed: dict[str, Any] = {"observed": specification.rows[:, 0], "dims": "observation"}
    if robust:
        sp.Holder("y", pm.NormalMixture.dist(weight, mu, sigma), **observed)
    else:
        pm.NormalMixture("y", weight, mu, sigma, **observed)


def _add_multivariate_components(
    model: pm.Model, specification: Specification, weight: TensorVariable, robust: bool
) -> None:
    features, floor = list(specification.feature_labels), specification.variance_floor
    model.add_coords({"feature": features, "other_feature": features})
    vector_dims, matrix_dims = ("component", "feature"), ("component", "feature", "other_feature")
    mu = sp.SymmetricLomax("mu", specification.centre, specification.scale, dims=vector_dims)
    variance = sp.Lomax("variance", scale=specification.scale**2, dims=vector_dims)
    pm.Deterministic("sigma", pt.sqrt(variance + floor), dims=vector_dims)
    correlation_factor = pm.LKJCorr("correlation_factor", len(features), 1, dims=matrix_dims)
    factor = pt.sqrt(variance)[..., None] * correlation_factor
    unfloored = factor @ factor.mT
    covariance = pm.Deterministic("covariance", unfloored + np.diag(floor), dims=matrix_dims)
    observed: dict[str, Any] = {"observed": specification.rows, "dims": ("observation", "feature")}
    if robust:
        sp.Holder("y", pm.Mixture.dist(weight, pm.MvNormal.dist(mu, covariance)), **observed)
    else:
        pm.Mixture("y", weight, pm.MvNormal.dist(mu, covariance), **observed)


def sample(model: pm.Model, *, random_seed: Any = None, **kwargs: Any) -> xr.DataTree:
    """Sample a model from :func:`build_model`, and :func:`relabel` the draws.

    The sampler is a tempered Gibbs sampler for this model, which moves between all of its modes.
    It reads ``draws``, ``tune``, ``chains``, ``cores``, ``var_names`` and ``random_seed`` as
    ``pm.sample`` does, and thins its chains as far as convergence needs. A robust fit is the
    ordinary posterior of the rows in the clusters that it has components for.

    ``sp.sample`` is used instead if you have changed the model, or pass an option such as ``step``,
    ``refine=False`` or an external ``nuts_sampler``.
    """
    specification, rng = get_specification(model), get_random_generator(random_seed, copy=False)
    if kwargs.get("nuts_sampler") == "pymc":
        del kwargs["nuts_sampler"]
    if kwargs.get("refine") is True:
        del kwargs["refine"]
    options = read_sampler_options(kwargs)
    if specification is None or options is None:
        return _sample_with_nuts(model, random_seed=rng, **kwargs)
    component_count, is_outlier = len(model.coords["component"] or ()), None
    if isinstance(model["y"].owner.op, sp.Holder.rv_type):
        is_outlier = find_outliers(specification, component_count, rng)
        specification = specification.select_rows(~is_outlier)
    posterior = draw_posterior(specification, component_count, options, rng)
    return select_variables(build_result(posterior, model, options, is_outlier), options.var_names)


def _sample_with_nuts(
    model: pm.Model, var_names: list[str] | None = None, **kwargs: Any
) -> xr.DataTree:
    if kwargs.get("step") is None and "nuts" not in kwargs:
        # The width of a component's posterior depends on its weight, so steps must be small.
        kwargs.setdefault("target_accept", 0.9)
    result = sp.sample(model=model, **kwargs)
    fit = read_fit(result, model)
    result["posterior"] = relabel(fit.posterior, fit.inliers)
    return select_variables(result, var_names)


def compare_components(
    values: ArrayLike,
    components: Iterable[int] = range(1, 7),
    *,
    robust: bool = False,
    centre: ArrayLike | None = None,
    scale: ArrayLike | None = None,
    step: ArrayLike | None = None,
    draws: int = 1000,
    cores: int = 1,
    random_seed: Any = None,
) -> pd.DataFrame:
    """Return the marginal likelihood of the mixture with each number of components.

    Parameters
    ----------
    values, centre, scale, step
        As for :func:`build_model`.
    components
        The numbers to compare.
    robust
        First set aside the rows that are outliers even with the most components. Their labels are
        in the table's ``attrs["outliers"]``.
    draws
        The length of each of eight independent chains. Four times as many halve the errors.
    cores, random_seed
        As for ``pm.sample``.

    Returns
    -------
    DataFrame
        Indexed by ``components``, with the ``log_marginal_likelihood``, its Monte Carlo standard
        error ``mcse``, and the posterior ``probability`` if all numbers are equally likely before.
    """
    specification = read_specification(values, centre, scale, step)
    counts = list(components) if isinstance(components, Iterable) else []
    if not counts or len(set(counts)) < len(counts):
        raise ValueError(
            f"`components` must list distinct counts, such as `range(1, 5)`, not {components!r}."
        )
    for count in counts:
        validate_count(count, "components")
    validate_count(draws, "draws", minimum=100)
    options = SamplerOptions(draws, draws // 3, _COMPARISON_CHAIN_COUNT, cores)
    rng = get_random_generator(random_seed, copy=False)

    is_outlier = np.zeros(len(specification.rows), bool)
    if robust:
        is_outlier = find_outliers(specification, max(counts), rng)
    inliers = specification.select_rows(~is_outlier)
    table = pd.DataFrame(
        [estimate_log_marginal_likelihood(inliers, count, options, rng) for count in counts],
        pd.Index(counts, name="components"),
    )
    table["probability"] = scipy.special.softmax(table["log_marginal_likelihood"].to_numpy())
    table.attrs["outliers"] = list(specification.row_labels[is_outlier])
    return table
