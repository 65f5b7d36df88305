"""Give a copy of a model the priors that its outlying groups were sampled under."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.groups.effects import Effect, find_effects
from pymc_scoreprior.groups.grouping import unflatten_groups
from pymc_scoreprior.groups.model import EffectSettings, reparametrise_effects
from pymc_scoreprior.results.fit import Fit
from pymc_scoreprior.results.record import GROUP_EFFECTS_GROUP, read_group

# The moments of this many draws parametrise each effect. They affect only efficiency.
_DRAW_COUNT = 50


def _read_settings(fit: Fit, effect: Effect) -> EffectSettings:
    """Return the settings of one effect of `fit.model`, with its outliers' recorded priors."""
    outputs = fit.substitute_values([effect.build_value()])
    function = fit.compile_function(outputs, mode=INTERPRET_WITH_REWRITES)
    draws = np.concatenate([function(draw) for draw in fit.iterate_draws(_DRAW_COUNT)])
    shape, entry = draws.shape[1:], fit.record["groups"][effect.name]
    estimate, outlier_sd = draws.mean(axis=0), np.ones(shape)
    is_outlier = np.isin(np.arange(shape[entry["axis"]]), entry["outliers"])
    is_outlier = unflatten_groups(is_outlier[:, None], shape, entry["axis"])
    if entry["outliers"]:
        stored = read_group(fit.tree, GROUP_EFFECTS_GROUP)
        prior_mean, outlier_sd = (
            unflatten_groups(stored[f"{effect.name}_prior_{key}"].values, shape, entry["axis"])
            for key in ("mean", "sd")
        )
        estimate = np.where(is_outlier, prior_mean, estimate)
    arrays = (estimate, 1 / draws.var(axis=0), is_outlier, outlier_sd)
    return EffectSettings(*(pt.constant(array.copy()) for array in arrays))


def _has_outliers(fit: Fit, effect: Effect) -> bool:
    return effect.name in fit.group_names and bool(fit.record["groups"][effect.name]["outliers"])


def add_group_priors(fit: Fit, model: pm.Model) -> None:
    """Add a potential to `model`, a copy of `fit.model`, that replaces the outliers' priors."""
    copied_effects = {effect.name: effect for effect in find_effects(model)}
    for original in find_effects(fit.model):
        if not _has_outliers(fit, original):
            continue
        effect, settings = copied_effects[original.name], _read_settings(fit, original)
        prior = pm.Normal.dist(settings.estimate, settings.outlier_sd)
        change = pm.logp(prior, effect.build_value()) - effect.build_population_logp()
        total = pt.switch(settings.is_outlier, change, 0).sum()
        pm.Potential(f"{effect.name}_outlying_groups", total, model=model)


def reparametrise_groups(fit: Fit, model: pm.Model) -> pm.Model:
    """Return `model`, a copy of `fit.model`, with its group effects as `sample` had them."""
    effects = [
        effect
        for effect in find_effects(fit.model)
        if _has_outliers(fit, effect) or (effect.is_centred and effect.name in fit.group_names)
    ]
    if not effects:
        return model
    return reparametrise_effects(model, effects, [_read_settings(fit, each) for each in effects])
