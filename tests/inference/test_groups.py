"""An outlying group keeps its effect, and leaves the population to the other groups."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pymc_scoreprior as sp
from pymc_scoreprior.simulation import ReplicateSampler
from tests.support import median, quantiles, sample


def get_flagged(idata, model, var_name=None):
    return sp.outliers(idata, model, var_name=var_name).query("outlier").index.tolist()


@pytest.mark.slow
def test_nested_and_crossed_effects(tmp_path):
    rng = np.random.default_rng(0)
    schools, items = rng.permutation(quantiles(15)), rng.permutation(quantiles(12)) / 2
    classes = rng.permutation(quantiles(60)) / 2
    schools[0], classes[20], items[5] = 15, -8, 9
    school, group, item = np.arange(60) // 4, np.arange(240) // 4, np.arange(240) % 12
    y = (schools[school] + classes)[group] + items[item] + rng.uniform(-0.8, 0.8, 240)
    y[100] += 30
    with pm.Model(coords={"item": list("abcdefghijkl")}) as model:
        school_means = pm.Normal("school", sp.SymmetricLomax("mu"), sp.Lomax("school_sd"), shape=15)
        class_means = pm.Normal("class", school_means[school], sp.Lomax("class_sd"))
        item_effects = pm.Deterministic("effect", sp.Lomax("item_sd") * pm.Normal("z", dims="item"))
        dist = pm.Normal.dist(class_means[group] + item_effects[item], sp.Lomax("sigma"))
        sp.Holder("y", dist, observed=y)
    sample(model).to_netcdf(tmp_path / "result.nc")
    idata = xr.load_datatree(tmp_path / "result.nc")

    flagged = [get_flagged(idata, model, name) for name in ["school", "class", "effect", None]]
    assert flagged == [[0], [20], ["f"], [100]]
    assert "Outlying among the 12 groups of z: f." in repr(sp.summary(idata, model))
    # With the outliers in the populations, these would be about 4, 1.2 and 2.7.
    assert median(idata, "school_sd") == pytest.approx(schools[1:].std(ddof=1), abs=0.15)
    within_variances = np.delete(classes.reshape(15, 4), 5, axis=0).var(axis=1, ddof=1)
    assert median(idata, "class_sd") == pytest.approx(within_variances.mean() ** 0.5, abs=0.08)
    assert median(idata, "item_sd") == pytest.approx(np.delete(items, 5).std(ddof=1), abs=0.12)
    assert median(idata, "effect")[5] == pytest.approx(9, abs=0.5)


@pytest.fixture(scope="module")
def pairs():
    rng = np.random.default_rng(0)
    y = rng.normal(size=200) + rng.normal(size=(2, 200))
    y[:, 0] += 25
    y[0, 1] += 20
    y[:, 2] += [25, -30]
    with pm.Model() as model:
        means = sp.SymmetricLomax("mu") + sp.Lomax("tau") * pm.Normal("z", shape=200)
        sp.Holder("y", pm.Normal.dist(means, sp.Lomax("sigma")), observed=y)
    return model


def test_a_pair_is_outlying_only_if_one_effect_explains_both_rows(pairs):
    idata = sample(pairs, 300)
    assert get_flagged(idata, pairs, "z") == [0]
    assert get_flagged(idata, pairs) == [(0, 1), (0, 2), (1, 2)]
    assert median(idata, "tau") == pytest.approx(1, abs=0.1)


def test_groups_that_cannot_be_searched_raise(pairs):
    with pytest.raises(ValueError, match=r"`groups` names \['mu'\].*candidates are \['z'\]"):
        sample(pairs, groups=["mu"])
    with pytest.raises(ValueError, match="Leave `step` out"):
        sample(pairs, groups="z", step=lambda model: pm.Slice(model=model))


def test_a_group_of_zero_counts_in_a_model_without_holder():
    counts = np.random.default_rng(0).poisson(np.exp(4 + 0.2 * quantiles(20)), (4, 20))
    counts[:, 3] = 0
    with pm.Model() as model:
        log_means = pm.Normal("u", pm.Normal("mu", 0, 10), sp.Lomax("tau"), shape=20)
        pm.Poisson("y", pm.math.exp(log_means), observed=counts)
    idata = sample(model, groups="u")
    assert get_flagged(idata, model, "u") == [3]
    assert median(idata, "tau") == pytest.approx(0.2, abs=0.04)


@pytest.mark.slow
def test_replicates_with_an_outlying_group_use_their_own_data():
    y = np.r_[quantiles(9), 30] + 0.5 * quantiles(3)[:, None]
    with pm.Model() as model:
        means = pm.Flat("mu") + sp.Lomax("tau") * pm.Normal("z", shape=10)
        sp.Holder("y", pm.Normal.dist(means, 0.5), observed=pm.Data("data", y, shape=y.shape))
    sampler = ReplicateSampler(model, ["mu"])
    for shift in (0, 3):
        pm.set_data({"data": y + shift}, model=model)
        draws = sampler.sample(200, tune=50, random_seed=0)["mu"]
        assert np.median(draws) == pytest.approx(shift, abs=0.3)
