"""Fitting and reading models written with `pymc.dims`, against least squares."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytest

import pymc_scoreprior as sp
from pymc_scoreprior.priors import dims as spd
from tests.support import median, quantiles, sample

X = np.column_stack([np.ones(40), np.linspace(-2, 2, 40)])
CLEAN = X @ [1, 2] + np.random.default_rng(0).permutation(quantiles(40)) / 2
DIRTY = CLEAN + 30 * np.isin(np.arange(40), [3, 17])
EXPECTED = np.linalg.lstsq(X, CLEAN)[0]


def build(robust):
    with pm.Model(coords={"row": range(100, 140), "term": ["one", "x"]}) as model:
        mu = pmd.Data("x", X, dims=("row", "term")).dot(spd.SymmetricLomax("b", dims="term"))
        sigma = spd.Lomax("sigma")
        if robust:
            sp.Holder("y", pm.Normal.dist(mu.values, sigma.values), observed=DIRTY, dims="row")
        else:
            pmd.Normal("y", mu, sigma, observed=pmd.as_xtensor(CLEAN, dims=("row",)))
    return model


def test_robust_model():
    model = build(robust=True)
    idata = sample(model)
    np.testing.assert_allclose(median(idata, "b"), EXPECTED, atol=0.08)  # The standard error.
    np.testing.assert_allclose(sp.estimate(model).params["b"], EXPECTED, atol=0.08)
    assert list(sp.outliers(idata, model).query("outlier").index) == [103, 117]
    assert "sets aside 2 of its 40 rows" in repr(sp.summary(idata, model))


def test_chains_start_in_the_mode():
    with pm.Model(coords={"term": ["one", "two"]}) as model:
        mu = spd.SymmetricLomax("mu", dims="term")
        y = 27e3 + CLEAN.reshape(-1, 2)
        sp.Holder("y", pm.Normal.dist(mu.values, spd.Lomax("s").values), observed=y)
    assert abs(sample(model, 20, tune=0).posterior["mu"] - 27e3).max() < 5


def test_ordinary_model_is_searched_but_cannot_be_wrapped():
    model = build(robust=False)
    idata = sample(model)
    np.testing.assert_allclose(median(idata, "b"), EXPECTED, atol=0.03)
    for call in (lambda: sp.robustify(model), lambda: sp.loo(idata, model)):
        with pytest.raises(TypeError, match=r"`pymc.dims`.*\.values"):
            call()
