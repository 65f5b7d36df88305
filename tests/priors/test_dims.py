"""The priors inside pymc.dims."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytest
from scipy import stats

import pymc_scoreprior as sp
from pymc_scoreprior.priors import dims as spd
from tests.priors.support import (
    UNCOMPILED,
    assert_follows,
    compute_symmetric_cdf,
    compute_symmetric_logpdf,
)

COORDS = {"a": range(2), "b": range(3)}
MU, SCALE = np.array([-1.0, 4.0]), np.array([0.1, 2.0, 30.0])
# The least that turns named dimensions into plain tensors.
LOWERED = UNCOMPILED.including("lower_xtensor")


def test_agrees_with_the_plain_priors_when_transposed():
    with pm.Model(coords=COORDS) as named:
        mu, scale = pmd.as_xtensor(MU, dims=("a",)), pmd.as_xtensor(SCALE, dims=("b",))
        spd.SymmetricLomax("x", mu, scale, 1.5, dims=("b", "a"))
        spd.Lomax("s", scale, 0.3, dims=("b", "a"))
    with pm.Model(coords=COORDS) as plain:
        sp.SymmetricLomax("x", MU, SCALE[:, None], 1.5, dims=("b", "a"))
        sp.Lomax("s", SCALE[:, None], 0.3, dims=("b", "a"))
    z = np.linspace(-3, 4, 6).reshape(3, 2)
    point = {"x_sinh__": z, "s_log__": z}
    for method in (pm.Model.compile_logp, pm.Model.compile_dlogp):
        actual, expected = (method(model, mode=LOWERED)(point) for model in (named, plain))
        np.testing.assert_allclose(actual, expected, rtol=1e-12)


def test_random_parameters_and_observations():
    with pm.Model(coords=COORDS) as model:
        scale = spd.Lomax("s", dims="a")
        x = spd.SymmetricLomax("x", 1, scale, dims=("b", "a"))
        spd.SymmetricLomax("y", x, observed=pmd.as_xtensor(np.ones((3, 2)), dims=("b", "a")))
    z = np.linspace(-3, 4, 6).reshape(3, 2)
    s, x = np.exp(MU), 1 + 2 * np.sinh(z / 2)
    expected = np.sum(stats.lomax.logpdf(s, 1) + MU) + np.sum(
        compute_symmetric_logpdf(x, 1, s) + np.log(np.cosh(z / 2)) + compute_symmetric_logpdf(1, x)
    )
    assert model.compile_logp(mode=LOWERED)({"s_log__": MU, "x_sinh__": z}) == pytest.approx(
        expected
    )
    start = model.initial_point()
    np.testing.assert_allclose(start["s_log__"], np.zeros(2), atol=1e-12)
    np.testing.assert_array_equal(start["x_sinh__"], np.zeros((3, 2)))


def test_draws():
    with pm.Model(coords={"a": range(2), "draws": range(2000)}):
        scale = pmd.as_xtensor(SCALE[:2], dims=("a",))
        rvs = [spd.Lomax("s", scale, dims=("a", "draws")), spd.SymmetricLomax("x", 3, dims="draws")]
    s, x = pm.draw(rvs, random_seed=1, mode=LOWERED)
    assert_follows(s / SCALE[:2, None], stats.lomax(1).cdf)
    assert_follows(x, lambda x: compute_symmetric_cdf(x, 3))


def test_arrays_need_names():
    with pytest.raises(ValueError, match="must have dims"):
        spd.Lomax.dist(SCALE)
