"""Copy a model, with standardised group effects and a fixed, wide prior for each outlying group."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.model.core import BaseModel
from pymc.model.fgraph import model_deterministic, model_free_rv
from pymc.pytensorf import toposort_replace
from pytensor.graph import graph_replace
from pytensor.tensor import TensorVariable

from pymc_scoreprior.groups.effects import Effect
from pymc_scoreprior.likelihood.model_graph import (
    AUXILIARY_SUFFIX,
    convert_to_graph,
    convert_to_model,
    rebind_to_model,
)


class EffectSettings(NamedTuple):
    """Arrays or shared variables, with the shape of the effect."""

    estimate: Any
    precision: Any
    """With `estimate`, a Normal approximation of the likelihood. It affects only efficiency."""
    is_outlier: Any
    outlier_sd: Any
    """An outlying group's prior is `Normal(estimate, outlier_sd)`, whatever the population."""


class _Parametrisation(NamedTuple):
    auxiliary: TensorVariable
    """The new free variable."""
    original: TensorVariable
    """The user's variable, as a function of `auxiliary`."""


def _parametrise(effect: Effect, settings: EffectSettings, shape: tuple) -> _Parametrisation:
    """Standardise each effect by its approximate posterior, given the population's parameters.

    That is the centred form where a group's data outweigh the prior, and the non-centred form where
    they do not, so no funnel remains.
    """
    is_outlier, is_matrix = settings.is_outlier, effect.matrix_axis is not None
    # The likelihood's approximation, for the effect in prior standard deviations.
    squared = replace(effect, scale=effect.scale.T**2 if is_matrix else effect.scale**2)
    precision = squared.apply_scale(settings.precision)
    precision = pt.switch(is_outlier, settings.precision * settings.outlier_sd**2, precision)
    estimate = pt.switch(is_outlier, 0, effect.remove_scale(settings.estimate - effect.location))
    sd_ratio = pt.sqrt(1 + precision)
    shift = estimate * precision / sd_ratio

    name = effect.name + AUXILIARY_SUFFIX
    prior = pm.Normal.dist(-shift, sd_ratio, shape=shape)
    auxiliary = model_free_rv(prior, prior.type(name), None, name)
    z = (auxiliary + shift) / sd_ratio
    outlier_value = settings.estimate + settings.outlier_sd * z
    if effect.is_centred:
        original = pt.switch(is_outlier, outlier_value, effect.location + effect.apply_scale(z))
    else:
        original = pt.switch(is_outlier, effect.remove_scale(outlier_value), z)
    return _Parametrisation(auxiliary, original)


def reparametrise_effects(
    model: BaseModel, effects: Sequence[Effect], settings: Sequence[EffectSettings]
) -> pm.Model:
    """Return a copy of `model` in which each effect is a `Deterministic` of a new free variable."""
    fgraph, memo = convert_to_graph(model)
    sources = {variable: memo[variable] for variable in [*model.basic_RVs, *model.data_vars]}
    replacements, initial_values = [], {}
    for effect, effect_settings in zip(effects, settings, strict=True):
        tensors: Any = rebind_to_model([effect.location, effect.scale], model)
        location, scale = graph_replace(tensors, sources, strict=False)
        old = memo[model[effect.name]]
        shape = effect_settings.estimate.type.shape
        new = _parametrise(replace(effect, location=location, scale=scale), effect_settings, shape)
        original = pt.specify_shape(new.original, shape).astype(old.type.dtype)
        fgraph.add_output(new.auxiliary, import_missing=True)
        replacements.append((old, model_deterministic(original, effect.name, *old.owner.op.dims)))
        initial_values[effect.name + AUXILIARY_SUFFIX] = np.zeros(shape)
    toposort_replace(fgraph, replacements, reverse=True)
    copy = convert_to_model(fgraph, model)
    for name, value in initial_values.items():
        copy.set_initval(copy[name], value)
    return copy
