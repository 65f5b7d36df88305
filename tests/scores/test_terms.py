"""`build_masked_logp` at missing and impossible values."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.logprob.utils import ParameterValueError
from scipy import special, stats

from pymc_scoreprior.scores.terms import build_masked_logp
from tests.integrals.evaluation import compile_interpreted


def build_clipped_logp(value, mu):
    """Return a logp that is finite at any value, including an infinite one."""
    return -pt.minimum(abs(value - mu), 5)


def look_up_logp(value, t):
    return pt.log(pt.stack([1, t]) / (1 + t))[value]


INVALID_CASES = {
    "missing": (pm.Normal.dist, 0.5, np.nan),
    "infinite": (lambda t: pm.CustomDist.dist(t, logp=build_clipped_logp), 0.5, np.inf),
    "gradient overflows": (lambda t: pm.Gumbel.dist(0, t / 100), 0.01, -14.15),
    "outside the support": (lambda t: pm.LogNormal.dist(t, 1), 0.5, -1),
    "infinite density": (lambda t: pm.Beta.dist(t / 4, 1), 0.5, 0),
    "missing index": (lambda t: pm.CustomDist.dist(t, logp=look_up_logp, dtype="int64"), 1, np.nan),
    "fractional count": (pm.Poisson.dist, 1, 2.5),
    "count overflows int64": (pm.Poisson.dist, 1, 2.0**62),
    "partly missing row": (
        lambda t: pm.MvNormal.dist(t * np.ones(2), np.eye(2)),
        [0.5, 1],
        [np.nan, 1],
    ),
    "below the censoring bound": (
        lambda t: pm.Censored.dist(pm.LogNormal.dist(t, 1), 0.1, None),
        0.5,
        -1,
    ),
}


@pytest.mark.parametrize(
    ("create_dist", "valid", "invalid"), INVALID_CASES.values(), ids=INVALID_CASES
)
def test_invalid_value_has_logp_minus_infinity_and_no_gradient(create_dist, valid, invalid):
    t = pt.dscalar()
    log_q = build_masked_logp(
        create_dist(t), pt.as_tensor(np.array([valid, invalid], float)), pt.ones(())
    )
    expected = pm.logp(create_dist(t), np.array(valid))
    outputs = [log_q, pt.grad(pt.exp(log_q).sum(), t), expected, pt.grad(pt.exp(expected), t)]
    actual, gradient, expected, expected_gradient = compile_interpreted([t], outputs)(2.0)
    np.testing.assert_allclose(actual, [expected, -np.inf])
    np.testing.assert_allclose(gradient, expected_gradient)


@pytest.mark.parametrize("shape", [(3,), (4, 3), (2, 1, 3)])
def test_mixture_density_matches_scipy_with_missing_values_and_outliers(shape):
    rng = np.random.default_rng(0)
    weights, means = rng.dirichlet(np.ones(3), shape[:-1]), rng.normal(size=shape)
    y = np.array([[0.3, -1, np.nan, 2], [1e4, 1e200, 0, np.inf]])
    mu = pt.tensor(shape=shape)
    log_q = build_masked_logp(pm.NormalMixture.dist(weights, mu, [1, 2, 3]), pt.as_tensor(y))
    actual, gradient = compile_interpreted([mu], [log_q, pt.grad(pt.exp(log_q).sum(), mu)])(means)
    with np.errstate(all="ignore"):
        components = stats.norm.logpdf(y[..., None], means, [1, 2, 3])
        expected = special.logsumexp(components, axis=-1, b=weights)
    np.testing.assert_allclose(actual, np.where(np.isnan(y), -np.inf, expected), rtol=1e-13)
    assert np.isfinite(gradient).all()


def test_mixture_weights_must_sum_to_one():
    weights = pt.dvector()
    log_q = build_masked_logp(pm.NormalMixture.dist(weights, [0, 1], 1), pt.zeros(3))
    with pytest.raises(ParameterValueError, match="weights"):
        compile_interpreted([weights], log_q)([0.5, 0.6])
