"""The priors inside Truncated, Censored and Mixture."""

from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions.distribution import support_point
from pymc.distributions.mixture import MixtureTransformWarning
from pymc.distributions.shape_utils import change_dist_size
from scipy import stats

from pymc_scoreprior.graph.tensors import INTERPRET
from pymc_scoreprior.priors import Lomax, ScorePrior, SymmetricLomax
from tests.priors.support import (
    UNCOMPILED,
    assert_follows,
    compute_symmetric_cdf,
    compute_symmetric_logpdf,
    draw_values,
    evaluate_tensor,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_truncated_in_the_far_tail():
    rv = pm.Truncated.dist(Lomax.dist(), lower=1e6)
    assert evaluate_tensor(support_point(rv)) == pytest.approx(2_000_001, rel=1e-12)
    assert evaluate_tensor(pm.logcdf(rv, 2_000_001)) == pytest.approx(np.log(0.5), rel=1e-10)
    assert evaluate_tensor(pm.logp(rv, 2e6)) == pytest.approx(-15.2018, abs=5e-5)


@pytest.mark.parametrize(
    ("base", "lower", "upper", "sign", "reference"),
    [
        (Lomax.dist(), 1e6, None, 1, stats.lomax(1, 1e6, 1e6 + 1)),
        (Lomax.dist(), 1e20, None, 1, stats.pareto(1, scale=1e20)),
        (Lomax.dist(), 1e20, 3e20, 1, stats.truncpareto(1, 3, scale=1e20)),
        (Lomax.dist(), None, 1e-20, 1, stats.uniform(0, 1e-20)),
        (Lomax.dist(2, 3), 10, 13, 1, stats.truncpareto(3, 15 / 12, -2, 12)),
        (SymmetricLomax.dist(1, 2, 3), 1, None, 1, stats.lomax(3, 1, 2)),
        (SymmetricLomax.dist(), 1e20, None, 1, stats.pareto(1, scale=1e20)),
        (SymmetricLomax.dist(), 1e20, 3e20, 1, stats.truncpareto(1, 3, scale=1e20)),
        (SymmetricLomax.dist(alpha=30), None, -1e20, -1, stats.pareto(30, scale=1e20)),
    ],
)
def test_truncated(base, lower, upper, sign, reference):
    rv = pm.Truncated.dist(base, lower, upper)
    assert_follows(sign * draw_values(change_dist_size(rv, 5000)), reference.cdf)
    median = sign * reference.median()
    np.testing.assert_allclose(evaluate_tensor(support_point(rv)), median, rtol=1e-10)
    np.testing.assert_allclose(
        evaluate_tensor(pm.logp(rv, median)), reference.logpdf(sign * median), rtol=1e-10
    )


def test_truncated_across_the_centre():
    rv = pm.Truncated.dist(SymmetricLomax.dist(1, 2), -3, 20)
    low, high = compute_symmetric_cdf(np.array([-3, 20]), 1, 2)
    draws = draw_values(change_dist_size(rv, 5000))
    assert_follows(draws, lambda x: (compute_symmetric_cdf(x, 1, 2) - low) / (high - low))
    assert evaluate_tensor(pm.logp(rv, 4)) == pytest.approx(
        compute_symmetric_logpdf(4, 1, 2) - np.log(high - low)
    )


def test_truncated_broadcasts_and_draws_independently():
    base = Lomax.dist([1, 2, 3])
    rvs = [pm.Truncated.dist(base, lower=[[1], [100]]) for _ in range(2)]
    draws = np.array(draw_values(rvs, draws=2))
    assert draws.shape == (2, 2, 2, 3)
    assert np.unique(draws).size == draws.size
    assert (draws > [[1], [100]]).all()
    assert pm.Truncated.dist(Lomax.dist(), lower=1, shape=(1, 2)).type.shape == (1, 2)


def test_truncated_draws_stay_within_a_narrow_interval():
    lower, upper = 1e6, 1e6 + 1e-9
    draws = draw_values(pm.Truncated.dist(Lomax.dist(), lower, upper, size=100))
    assert lower <= draws.min() <= draws.max() <= upper


@pytest.mark.parametrize(
    "family", [Lomax.dist, SymmetricLomax.dist, partial(ScorePrior.dist, lambda v: v**-2)]
)
def test_truncated_gradient_is_finite_at_open_bounds(family):
    scale = pt.dscalar()
    rv = pm.Truncated.dist(family(scale=scale), lower=[0, 0, 1], upper=[5, np.inf, np.inf])
    gradient = pt.grad(pm.logp(rv, 2.0).sum(), scale)
    # Rewrites can hide a NaN that other backends would return.
    assert np.isfinite(gradient.eval({scale: 1.5}, mode=INTERPRET))


def test_censored():
    assert evaluate_tensor(
        pm.logp(pm.Censored.dist(Lomax.dist(), None, 1e20), 1e20)
    ) == pytest.approx(-46.0517, abs=5e-5)
    rv = pm.Censored.dist(SymmetricLomax.dist(), -1e16, 1e16)
    np.testing.assert_allclose(
        evaluate_tensor(pm.logp(rv, [-1e16, 1, 1e16])), [-37.5345, -np.log(8), -37.5345], atol=5e-5
    )
    draws = draw_values(pm.Censored.dist(SymmetricLomax.dist(), -1, 1, size=5000))
    assert stats.binomtest(int((draws == -1).sum()), 5000, 0.25).pvalue > 1e-4


def test_mixture_keeps_the_log_transform():
    with pm.Model() as model:
        rv = pm.Mixture("x", [0.5, 0.5], [Lomax.dist(1), Lomax.dist(3)])
    assert model.rvs_to_transforms[rv] is pm.distributions.transforms.log
    assert evaluate_tensor(pm.logp(rv, 1)) == pytest.approx(-1.5198, abs=5e-5)


def test_symmetric_mixture_is_left_untransformed():
    mu, weights = np.array([-5, 5]), np.array([0.3, 0.7])
    with pm.Model() as model, pytest.warns(MixtureTransformWarning):
        rv = pm.Mixture("x", weights, SymmetricLomax.dist(mu, 2))
    expected = np.log(np.exp(compute_symmetric_logpdf(1, mu, 2)) @ weights)
    assert model.compile_logp(mode=UNCOMPILED)({"x": 1.0}) == pytest.approx(expected)
    draws = draw_values(change_dist_size(rv, 5000))
    assert_follows(draws, lambda x: compute_symmetric_cdf(x[:, None], mu, 2) @ weights)
