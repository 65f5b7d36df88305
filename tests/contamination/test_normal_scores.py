"""Normal scores against SciPy and closed forms."""

from functools import partial

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_scoreprior as sp
from pymc_scoreprior.contamination.row_scorer import RowScorer
from pymc_scoreprior.estimation.compilation import compile_flat_function
from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.likelihood.discovery import find_likelihoods
from tests.support import quantiles


def compute_scores(build, y, draws):
    with pm.Model() as model:
        sp.Holder("y", build(pm.Flat("a")), observed=y)
    likelihood = find_likelihoods(model)[0].substitute_value_vars(model)
    options = {"mode": INTERPRET_WITH_REWRITES, "random_seed": 0}
    compile_function = partial(compile_flat_function, model, model.initial_point(), **options)
    scorer = RowScorer(likelihood, compile_function, np.random.default_rng(0))
    with np.errstate(all="ignore"):
        return scorer.compute_scores(np.reshape(draws, (-1, 1)), np.full(len(y), -np.inf))


def test_scores_leave_each_row_out():
    y = np.array([-1.0, 0.2, 0.5, 1.1, 3.0, np.nan])
    scores = compute_scores(pm.Normal.dist, y, np.nanmean(y) + quantiles(2000) / 5**0.5)
    others_mean, sd = (np.nansum(y) - y) / 4, (1 + 1 / 4) ** 0.5
    np.testing.assert_allclose(scores.z, (y - others_mean) / sd, atol=0.04)
    np.testing.assert_allclose(scores.log_density, stats.norm.logpdf(y, others_mean, sd), atol=0.08)


def test_a_count_takes_the_end_of_its_interval_that_is_nearer_zero():
    y = np.array([0, 2, 5, 12, 60, -3])
    expected = np.r_[
        stats.norm.ppf(stats.poisson.cdf([0, 2], 5)),
        0,
        stats.norm.isf(stats.poisson.sf([11, 59], 5)),
    ]
    z = compute_scores(pm.Poisson.dist, y, [5.0]).z
    np.testing.assert_allclose(z[:5], expected, atol=0.01)
    assert np.isinf(z[5])


def test_a_censored_value_has_the_probability_of_its_tail():
    def build(mu):
        return pm.Censored.dist(pm.Normal.dist(mu), lower=-2, upper=1)

    z = compute_scores(build, np.array([-2, -1.5, 0.3, 1]), [0.0]).z
    np.testing.assert_allclose(z, [-2, -1.5, 0.3, 1], atol=1e-6)


def test_a_tail_that_underflows_stays_finite_and_ordered():
    z = compute_scores(pm.Exponential.dist, np.array([0.5, 1, 2, 1e3, 1e4]), [1.0]).z
    np.testing.assert_allclose(z[3:], np.sqrt([2e3, 2e4]), rtol=0.01)


@pytest.mark.parametrize("dimension", [2, 6])
def test_multivariate_scores_follow_the_chi_squared_tail(dimension):
    y = np.random.default_rng(0).normal(size=(100, dimension))
    y[:3, 0] = 4, 6, 10
    scores = compute_scores(
        lambda a: pm.MvNormal.dist(a * np.ones(dimension), np.eye(dimension)), y, [0.0]
    )
    expected = stats.norm.isf(stats.chi2.sf((y**2).sum(axis=1), dimension) / 2)
    np.testing.assert_allclose(abs(scores.z), expected, rtol=0.1, atol=0.15)
