"""The priors behave as PyMC's own distributions do."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.distributions.distribution import support_point
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.utils import ParameterValueError
from scipy import stats

from pymc_scoreprior.priors import Lomax, SymmetricLomax
from tests.priors.support import (
    UNCOMPILED,
    assert_follows,
    compute_symmetric_cdf,
    compute_symmetric_logpdf,
    draw_values,
    evaluate_tensor,
    evaluate_with_checks,
)

FAMILIES = pytest.mark.parametrize("family", [Lomax, SymmetricLomax])


@pytest.mark.parametrize("mode", [None, "JAX"], ids=["default", "jax"])
# PyTensor's JAX linker warns whenever a graph has a shared random generator.
@pytest.mark.filterwarnings("ignore:The RandomType SharedVariables:UserWarning")
def test_draws_on_every_backend(mode):
    rvs = [
        Lomax.dist(2, size=20_000),
        SymmetricLomax.dist(1, 2, 3, size=20_000),
        pm.Truncated.dist(Lomax.dist(), lower=1e20, size=20_000),
    ]
    positive, real, truncated = pm.draw(rvs, random_seed=1, mode=mode)
    fractions = (np.asarray(positive)[:, None] < [2 / 3, 2, 6]).mean(axis=0)
    np.testing.assert_allclose(fractions, [0.25, 0.5, 0.75], atol=4 * 0.5 / np.sqrt(20_000))
    assert_follows(positive, stats.lomax(1, scale=2).cdf)
    assert_follows(real, lambda x: compute_symmetric_cdf(x, 1, 2, 3))
    assert_follows(truncated, stats.pareto(1, scale=1e20).cdf)


def test_draws_in_a_spawned_process():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        job = pool.submit(pm.draw, Lomax.dist(2, size=20_000), random_seed=1, mode=UNCOMPILED)
    assert_follows(job.result(), stats.lomax(1, scale=2).cdf)


@FAMILIES
@pytest.mark.parametrize(
    ("kwargs", "shape"),
    [
        ({}, ()),
        ({"size": 1}, (1,)),
        ({"shape": (0,)}, (0,)),
        ({"scale": [1, 2, 3]}, (3,)),
        ({"scale": [1, 2, 3], "alpha": [[1], [2]]}, (2, 3)),
        ({"scale": pd.Series([1, 2], index=[7, 3]), "shape": (4, 2)}, (4, 2)),
    ],
)
def test_shapes(family, kwargs, shape):
    rv = family.dist(**kwargs)
    draws = draw_values(rv)
    assert draws.shape == evaluate_tensor(support_point(rv)).shape == shape
    assert draws.dtype == "float64"
    assert np.unique(draws).size == draws.size
    assert draw_values(change_dist_size(rv, 5, expand=True)).shape == (5, *shape)


def test_chains_start_at_the_median():
    assert evaluate_tensor(support_point(Lomax.dist(2, 3))) == pytest.approx(
        stats.lomax.median(3, 0, 2)
    )
    np.testing.assert_array_equal(
        evaluate_tensor(support_point(SymmetricLomax.dist([1, -2]))), [1, -2]
    )


@FAMILIES
@pytest.mark.parametrize("function", [pm.logp, pm.logcdf, pm.logccdf, pm.icdf])
@pytest.mark.parametrize("kwargs", [{"scale": 0}, {"alpha": -1}])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_parameters_are_checked(family, function, kwargs):
    with pytest.raises(ParameterValueError, match="scale > 0, alpha > 0"):
        evaluate_with_checks(function(family.dist(**kwargs), 0.5))


def test_printing():
    with pm.Model() as model:
        SymmetricLomax("beta", scale=Lomax("tau", 2))
    assert "tau ~ Lomax(2, 1)" in model.str_repr()
    assert "beta ~ SymmetricLomax(0, tau, 1)" in model.str_repr()
    assert r"\operatorname{SymmetricLomax}" in model.str_repr(formatting="latex")


@FAMILIES
def test_dims_follow_new_data(family):
    with pm.Model(coords={"group": ["a", "b"]}):
        rv = family("x", scale=pm.Data("scale", [1.0, 2.0], dims="group"), dims="group")
        pm.set_data({"scale": [1.0, 2.0, 3.0]}, coords={"group": ["a", "b", "c"]})
        prior = pm.sample_prior_predictive(2, compile_kwargs={"mode": UNCOMPILED}).prior
    assert list(prior["x"].group) == ["a", "b", "c"]
    assert draw_values(rv).shape == (3,)


def test_random_hyperparameters():
    with pm.Model() as model:
        mu = pm.Normal("mu", shape=2000)
        tau = Lomax("tau", 1, 5, shape=2000)
        beta = SymmetricLomax("beta", mu, tau, tau + 1)
        sigma = Lomax("sigma", tau + 1, tau + 1)
    m, t, b, s = draw_values([mu, tau, beta, sigma])
    assert_follows(compute_symmetric_cdf(b, m, t, t + 1), "uniform")
    assert_follows(stats.lomax.cdf(s, t + 1, scale=t + 1), "uniform")

    plain = pm.model.transform.conditioning.remove_value_transforms(model)
    logp = plain.compile_logp([plain["beta"]], mode=UNCOMPILED)
    actual = logp({"mu": m, "tau": t, "beta": b, "sigma": s})
    assert actual == pytest.approx(compute_symmetric_logpdf(b, m, t, t + 1).sum())


def test_one_tensor_serves_as_several_parameters():
    shared = pt.dscalar()
    rv = SymmetricLomax.dist(shared, shared, shared, size=2000)
    draws = pm.pytensorf.compile([shared], rv, mode=UNCOMPILED, random_seed=1)(2.0)
    assert_follows(draws, lambda x: compute_symmetric_cdf(x, 2, 2, 2))


@FAMILIES
def test_single_precision(family):
    with pytensor.config.change_flags(floatX="float32"):
        rv = family.dist(scale=0.1)
        assert rv.dtype == pm.logp(rv, 1).dtype == pm.Truncated.dist(rv, 1, 2).dtype == "float32"
