"""The priors inside pymc-extras' Prior."""

import json

import numpy as np
import pymc as pm
import pytest
from pymc_extras.deserialize import deserialize
from pymc_extras.prior import Prior, UnsupportedDistributionError
from scipy import stats

from pymc_scoreprior.priors.extras import ObjectivePrior
from tests.priors.support import UNCOMPILED, compute_symmetric_logpdf

COORDS = {"a": range(2), "b": range(3)}
LOWERED = UNCOMPILED.including("lower_xtensor")
XDIST = pytest.mark.parametrize("xdist", [False, True], ids=["plain", "dims"])


def build_hierarchy(centered=True):
    mu = ObjectivePrior("SymmetricLomax", mu=1, scale=2)
    sigma = ObjectivePrior("Lomax", scale=3, alpha=2, dims="a")
    return Prior("Normal", mu=mu, sigma=sigma, dims=("a", "b"), centered=centered)


@XDIST
@pytest.mark.parametrize("centered", [True, False])
def test_nested_in_a_prior(centered, xdist):
    with pm.Model(coords=COORDS) as model:
        build_hierarchy(centered).create_variable("x", xdist=xdist)
    log_sigma, x = np.array([-1.0, 1.0]), np.arange(6.0).reshape(2, 3)
    point = {"x_mu_sinh__": 0.0, "x_sigma_log__": log_sigma, "x" if centered else "x_offset": x}
    sigma = np.exp(log_sigma)
    effects = stats.norm(1, sigma[:, None]) if centered else stats.norm()
    expected = (
        compute_symmetric_logpdf(1, 1, 2)
        + np.log(2)
        + np.sum(stats.lomax.logpdf(sigma, 2, scale=3) + log_sigma)
        + effects.logpdf(x).sum()
    )
    assert model.compile_logp(mode=LOWERED)(point) == pytest.approx(expected)


@XDIST
def test_prior_as_a_parameter(xdist):
    prior = ObjectivePrior("Lomax", scale=Prior("Exponential", lam=1, dims="a"), dims=("a", "b"))
    with pm.Model(coords=COORDS) as model:
        prior.create_variable("x", xdist=xdist)
    z = np.array([-1.0, 1.0])
    expected = np.sum(z - np.exp(z) + 3 * stats.lomax.logpdf(1, 1, scale=np.exp(z)))
    point = {"x_scale_log__": z, "x_log__": np.zeros((2, 3))}
    assert model.compile_logp(mode=LOWERED)(point) == pytest.approx(expected)


def test_copies_and_serialises():
    prior = build_hierarchy()
    for duplicate in (prior.deepcopy(), deserialize(json.loads(json.dumps(prior.to_dict())))):
        assert duplicate == prior
        assert type(duplicate["sigma"]) is ObjectivePrior
        assert duplicate["sigma"] is not prior["sigma"]
    assert 'sigma=ObjectivePrior("Lomax"' in str(prior)


def test_pymc_is_not_patched():
    with pytest.raises(UnsupportedDistributionError):
        Prior("SymmetricLomax")


def test_invalid_arguments_raise():
    with pytest.raises(UnsupportedDistributionError, match="Use `Prior`"):
        ObjectivePrior("Normal")
    with pytest.raises(ValueError, match="not a subset"):
        ObjectivePrior("Lomax", sigma=1)
