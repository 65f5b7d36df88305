"""Recognising, estimating and reparametrising group effects, on interpreted graphs."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

from pymc_scoreprior.estimation.objective import Objective, TargetSettings
from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.groups.effects import find_effects
from pymc_scoreprior.groups.estimates import GroupEstimator
from pymc_scoreprior.groups.grouping import find_grouping
from pymc_scoreprior.groups.model import EffectSettings, reparametrise_effects

GROUP = np.repeat(np.arange(6), 4)
X = np.tile([-1.0, 0.5, 1.0, 2.0], 6)
Y = np.random.default_rng(0).normal(size=24)


def build_factor():
    return pt.tril(pm.LogNormal("factor", shape=(2, 2)))


def build_lines(effects):
    return effects[GROUP, 0] + effects[GROUP, 1] * X


def create_offsets(shape=6):
    return pm.Normal("u", shape=shape)


def create_scale(shape=()):
    return pm.LogNormal("tau", shape=shape)


GROUP_MEANS = {
    "centred": lambda: pm.Normal("u", 1, create_scale(), shape=6)[GROUP],
    "non-centred": lambda: pm.Deterministic("d", 1 + create_offsets() * create_scale())[GROUP],
    "indexed first": lambda: create_offsets()[GROUP] * X * create_scale(),
    "indicators": lambda: np.eye(6)[GROUP] @ (create_scale() * create_offsets()),
    "independent columns": lambda: build_lines(create_offsets((6, 2)) * create_scale(2)),
    "factor on the left": lambda: build_lines((build_factor() @ create_offsets((2, 6))).T),
    "factor on the right": lambda: build_lines(pt.dot(create_offsets((6, 2)), build_factor().T)),
    "MvNormal": lambda: build_lines(pm.MvNormal("u", [1, 2], chol=build_factor(), shape=(6, 2))),
}
OTHER_MEANS = {
    "fixed scale": lambda: pm.Normal("u", 0, 3, shape=6)[GROUP],
    "ridge": lambda: np.vander(X, 6) @ pm.Normal("u", 0, create_scale(), shape=6),
    "13 effects a group": lambda: (create_scale() * create_offsets((6, 13))).sum(axis=1)[GROUP],
    "random walk": lambda: (create_scale() * create_offsets()).cumsum()[GROUP],
}


def build_model(build_mean):
    with pm.Model() as model:
        pm.Normal("y", build_mean(), 0.5, observed=Y)
    return model


def draw_point(model, rng):
    start = model.initial_point()
    return {name: rng.normal(0, 0.5, value.shape) for name, value in start.items()}


def find_groupings(model):
    effects, start = find_effects(model), model.initial_point()
    return [each for effect in effects if (each := find_grouping(model, effect, [], start))]


@pytest.mark.parametrize("name", OTHER_MEANS)
def test_other_normal_variables_are_not_group_effects(name):
    assert not find_groupings(build_model(OTHER_MEANS[name]))


def test_groups_with_scales_of_their_own_are_not_one_population():
    model = build_model(lambda: (create_offsets() * create_scale(2)[[0, 0, 0, 0, 1, 1]])[GROUP])
    assert not find_groupings(model)[0].has_common_scale


def test_one_effect_for_each_row_is_not_shared():
    assert not find_groupings(build_model(lambda: create_offsets(24) * create_scale()))[0].is_shared


def estimate_groups(model, grouping):
    objective = Objective(model, [], model.initial_point(), mode=INTERPRET_WITH_REWRITES)
    return GroupEstimator(objective, grouping), objective.bind(TargetSettings())


@pytest.mark.parametrize("name", GROUP_MEANS)
def test_estimates_are_those_of_least_squares_in_each_group(name):
    model = build_model(GROUP_MEANS[name])
    (grouping,) = find_groupings(model)
    np.testing.assert_array_equal(grouping.row_groups["y"], GROUP)
    estimator, target = estimate_groups(model, grouping)
    draw = np.random.default_rng(1).normal(0, 0.5, (1, len(target.objective.start)))
    estimates = estimator.estimate(target, draw)

    design = np.c_[np.ones(4), X[:4]][:, : estimates.residual.shape[1]]
    design = X[:4, None] if name == "indexed first" else design
    expected = np.linalg.lstsq(design, Y.reshape(6, 4).T)[0].T - (name == "non-centred")
    np.testing.assert_allclose(estimates.residual + estimates.location, expected, atol=1e-6)
    np.testing.assert_allclose(estimates.covariance[3], np.linalg.inv(design.T @ design) / 4, 1e-6)


def test_a_rare_event_is_scored_by_its_deviance():
    with pm.Model() as model:
        effects = pm.Normal("u", np.log(0.025), create_scale(), shape=3)
        pm.Poisson("y", pt.exp(effects[[0, 0, 1, 1, 2, 2]]), observed=[1, 1, 0, 0, 0, 0])
    estimator, target = estimate_groups(model, find_groupings(model)[0])
    estimates = estimator.estimate(target, target.objective.start[None])
    z = estimates.residual[0, 0] / np.sqrt(estimates.covariance[0, 0, 0])
    # The Pearson residual is 8.7.
    assert z == pytest.approx(-stats.norm.ppf(stats.poisson.sf(1, 0.05)), abs=0.2)


@pytest.mark.parametrize("name", ["centred", "non-centred", "factor on the left", "MvNormal"])
@pytest.mark.parametrize("outlier_count", [0, 2])
def test_reparametrisation_changes_only_the_outliers_prior(name, outlier_count):
    model, rng = build_model(GROUP_MEANS[name]), np.random.default_rng(0)
    (grouping,) = find_groupings(model)
    is_outlier = grouping.unflatten((np.arange(6) < outlier_count)[:, None])
    estimate, precision, sd = rng.lognormal(size=(3, *grouping.shape))
    arrays = (estimate, precision, is_outlier, sd)
    settings = EffectSettings(*(pytensor.shared(np.array(x), shape=x.shape) for x in arrays))
    copy = reparametrise_effects(model, [grouping.effect], [settings])

    def evaluate(model, outputs, point):
        options = {"mode": INTERPRET_WITH_REWRITES, "on_unused_input": "ignore"}
        return model.compile_fn(outputs, inputs=model.value_vars, **options)(point)

    point = draw_point(copy, rng)
    (u,) = copy.replace_rvs_by_values([copy["u"]])
    (auxiliary,) = (value for value in copy.value_vars if value.name.startswith("u_"))
    jacobian = pytensor.gradient.jacobian(u.ravel(), auxiliary, vectorize=True)
    logp, u_value, jacobian = evaluate(copy, [copy.logp(), u, jacobian], point)
    logp -= np.linalg.slogdet(jacobian.reshape(u_value.size, -1)).logabsdet

    effect = grouping.effect
    tensors = model.replace_rvs_by_values([effect.build_value(), effect.scale])
    point = {value.name: point.get(value.name, u_value) for value in model.value_vars}
    outputs = [model.logp(), model.logp(model["u"], sum=False)[0], *tensors]
    expected, prior_logp, value, scale = evaluate(model, outputs, point)
    expected -= prior_logp[is_outlier if name != "MvNormal" else is_outlier[:, 0]].sum()
    expected += stats.norm.logpdf(value, estimate, sd)[is_outlier].sum()
    if not effect.is_centred:
        expected += outlier_count * np.linalg.slogdet(np.atleast_2d(scale)).logabsdet
    assert logp == pytest.approx(expected)
    (population_logp,) = model.replace_rvs_by_values([effect.build_population_logp().sum()])
    log_jacobian = 0 if effect.is_centred else 6 * np.linalg.slogdet(np.atleast_2d(scale)).logabsdet
    assert evaluate(model, population_logp, point) == pytest.approx(prior_logp.sum() - log_jacobian)
