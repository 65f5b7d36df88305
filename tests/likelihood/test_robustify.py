import numpy as np
import pymc as pm
import pytest
from pymc.exceptions import ImputationWarning

import pymc_scoreprior as sp

Y, COUNTS = np.array([0.3, -1.1, 0.8, 0.1, 40]), np.array([2, 3, 1, 90, 2])


def build(robust):
    with pm.Model(coords={"row": list("abcde")}) as model:
        x = pm.Data("x", np.arange(5.0), dims="row")
        slope = pm.Normal("slope", initval=0.25)
        sigma = pm.HalfNormal("sigma", initval=1, default_transform=None)
        mu = pm.Deterministic("mu", slope * x, dims="row")
        if robust:
            sp.Holder("y", pm.Normal.dist(mu, sigma), observed=Y, dims="row", gamma=0.3)
            sp.Holder("k", pm.Poisson.dist(2 * sigma), observed=COUNTS)
        else:
            pm.Normal("y", mu, sigma, observed=Y, dims="row")
            pm.Poisson("k", 2 * sigma, observed=COUNTS)
    return model


def logp(model):
    return model.compile_logp(mode="FAST_COMPILE")({"slope": np.array(0.2), "sigma": np.array(1.1)})


def test_copy_matches_the_model_written_by_hand():
    original = build(robust=False)
    before = logp(original)
    new = sp.robustify(original, gamma={"y": 0.3})
    assert logp(new) == pytest.approx(logp(build(robust=True)))
    assert set(new.named_vars) == {*original.named_vars, "y_holder_weight", "k_holder_weight"}
    assert new.coords == original.coords
    assert {k: tuple(v) for k, v in new.named_vars_to_dims.items()} == original.named_vars_to_dims
    assert [v.name for v in new.deterministics] == ["mu"]
    assert new.initial_point() == original.initial_point() == {"slope": 0.25, "sigma": 1}

    pm.set_data({"x": np.ones(5)}, model=new)
    assert logp(new) != pytest.approx(logp(build(robust=True)))
    assert logp(original) == before


def test_only_the_named_likelihoods_are_wrapped():
    new = sp.robustify(build(robust=False), "k")
    assert isinstance(new["k"].owner.op, sp.Holder.rv_type)
    assert isinstance(new["y"].owner.op, pm.Normal.rv_type)


def test_gaps_keep_the_base_distribution():
    with pm.Model() as model, pytest.warns(ImputationWarning):
        pm.Normal("y", pm.Normal("mu"), observed=np.r_[Y, np.nan])
    new = sp.robustify(model, "y")
    assert isinstance(new["y_observed"].owner.op, sp.Holder.rv_type)
    assert isinstance(new["y_unobserved"].owner.op, pm.Normal.rv_type)


@pytest.mark.parametrize("options", [{"var_names": "slope"}, {"gamma": {"typo": 0.3}}])
def test_unknown_names_are_refused(options):
    with pytest.raises(ValueError, match=r"\['y', 'k'\]"):
        sp.robustify(build(robust=False), **options)


def test_minibatches_are_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=pm.Minibatch(Y, batch_size=2), total_size=5)
    with pytest.raises(NotImplementedError, match="minibatch"):
        sp.robustify(model)


def test_variables_keep_their_order():
    with pm.Model() as model:
        a, b, sigma = pm.Normal("a"), pm.Normal("b"), pm.HalfNormal("sigma")
        pm.Normal("y", a + b, sigma, observed=[0.0, 1.0, 3.0])
    assert [rv.name for rv in sp.robustify(model).free_RVs] == ["a", "b", "sigma"]
