"""Replace a model's Hölder scores by contaminated likelihoods, for PyMC's own samplers."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.abstract import _logprob
from pymc.model.core import BaseModel
from pymc.pytensorf import floatX, toposort_replace
from pytensor.tensor import TensorVariable

from pymc_scoreprior.contamination.likelihood import split_rows, sum_contaminated_logp
from pymc_scoreprior.contamination.two_groups import Contamination, Partition
from pymc_scoreprior.graph.parents import build_with_fixed_parents, set_inlining
from pymc_scoreprior.graph.tensors import INTERPRET
from pymc_scoreprior.likelihood.caller_detection import warn_if_pointwise_caller
from pymc_scoreprior.likelihood.discovery import Likelihood, find_likelihoods
from pymc_scoreprior.likelihood.holder import HolderRV
from pymc_scoreprior.likelihood.model_graph import (
    AUXILIARY_SUFFIX,
    convert_to_graph,
    convert_to_model,
)
from pymc_scoreprior.likelihood.pseudo_likelihood import describe_resolution
from pymc_scoreprior.likelihood.rows import build_row_logp, find_observed_rows, mask_rows
from pymc_scoreprior.likelihood.series import parse_autoregression


def build_contaminated_logp(
    dist: TensorVariable,
    data: TensorVariable,
    log_contamination: np.ndarray,
    case_weights: np.ndarray | None = None,
) -> TensorVariable:
    """Return the log-likelihood of `data`, a scalar. Missing rows are left out."""
    if (series := parse_autoregression(dist)) is not None:
        dist = series.build_row_distribution(data)
    values = data.eval(mode=INTERPRET)
    log_contamination = np.where(
        find_observed_rows(dist, values).ravel(), log_contamination, np.inf
    )
    used_data = mask_rows(dist, data, log_contamination < np.inf)
    log_q = build_row_logp(dist, used_data, describe_resolution(dist, pt.constant(values)), values)
    return sum_contaminated_logp(log_q.ravel(), *split_rows(log_contamination), case_weights)


class ContaminatedRV(HolderRV):
    """A `Holder` variable whose logp is `build_logp(dist, data)` times its learning rate."""

    build_logp: Callable[..., TensorVariable]

    __eq__ = object.__eq__
    __hash__ = object.__hash__


@_logprob.register(ContaminatedRV)
def _get_logp(
    op: ContaminatedRV, values: Any, dist: TensorVariable, rate: TensorVariable, **kwargs: Any
) -> TensorVariable:
    if warn_if_pointwise_caller():
        return pt.constant(-np.inf)
    return rate * op.build_logp(set_inlining(dist, True), values[0])


def _build_zero_logp(dist: TensorVariable, data: TensorVariable) -> TensorVariable:
    return pt.zeros(())


def _add_series_logp(model: pm.Model, likelihood: Likelihood, contamination: Contamination) -> None:
    """Add the exact likelihood of a series, with its spikes and missing values imputed."""
    series, values = likelihood.series, likelihood.get_values()
    assert series is not None
    is_shock = np.isfinite(contamination.log_density).reshape(values.shape)
    is_unknown = np.isnan(values) | (contamination.is_outlier.reshape(values.shape) & ~is_shock)
    data = pt.constant(values)
    if is_unknown.any():
        known = np.where(is_unknown, np.nan, values)
        flat_known = pd.Series(known.ravel()).interpolate(limit_direction="both")
        interpolated = flat_known.to_numpy().reshape(values.shape)
        # These units let the sampler start at 0 with unit scale, whatever the unit of the data.
        unit = np.nanmean(abs(np.diff(flat_known)))
        name = likelihood.name + AUXILIARY_SUFFIX
        with model:
            offsets = pm.Flat(name, shape=int(is_unknown.sum()))
        data = pt.constant(interpolated)[is_unknown.nonzero()].inc(unit * offsets)
    row_logp = pm.logp(series.build_row_distribution(data), data)
    logp = pt.switch(is_shock, 0, row_logp)[..., series.order :].sum()
    logp += series.build_initial_logp(data)
    pm.Potential(f"{likelihood.name}_series", likelihood.learning_rate * logp, model=model)


def build_contaminated_model(
    model: BaseModel,
    log_contamination: Mapping[str, np.ndarray],
    learning_rates: Mapping[str, float],
    imputed: Partition | None = None,
) -> pm.Model:
    """Return a copy of `model` with the given learning rates, by the name of the likelihood.

    Those in `log_contamination` get the contaminated likelihood, by default at a rate of 1. A
    series that is in `imputed` gets its exact likelihood, with a free variable for the spikes.
    """
    imputed = imputed or {}
    logp_builders: dict[str, Callable[..., TensorVariable]] = {}
    for each in find_likelihoods(model):
        if each.name in imputed and each.series is not None:
            logp_builders[each.name] = _build_zero_logp
        elif each.name in log_contamination:
            is_counted = each.get_counted_mask().ravel()
            logp_builders[each.name] = partial(
                build_contaminated_logp,
                log_contamination=np.where(is_counted, log_contamination[each.name], np.inf),
                case_weights=each.case_weights,
            )

    fgraph, memo = convert_to_graph(model)
    replacements = []
    for rv in model.observed_RVs:
        if rv.name in log_contamination:
            marker = memo[rv].owner
            holder, data = marker.inputs
            new = ContaminatedRV.rv_op(
                *holder.owner.inputs, settings=holder.owner.op.settings, dtype=holder.dtype
            )
            new.owner.op.build_logp = logp_builders[rv.name]
            replacements.append((memo[rv], marker.op(new, data)))
    toposort_replace(fgraph, replacements, reverse=True)
    copy = convert_to_model(fgraph, model)

    for likelihood in find_likelihoods(copy):
        name = likelihood.name
        if name in learning_rates or name in log_contamination:
            likelihood.learning_rate.set_value(floatX(learning_rates.get(name, 1)))
        if name in log_contamination and likelihood.variable in copy.potentials:
            build_logp = partial(logp_builders[name], data=likelihood.data)
            logp = build_with_fixed_parents(build_logp, likelihood.dist)
            copy.potentials.remove(likelihood.variable)
            del copy.named_vars[name]
            pm.Potential(name, likelihood.learning_rate * logp, model=copy)
        if name in imputed and likelihood.series is not None:
            _add_series_logp(copy, likelihood, imputed[name])
    return copy
