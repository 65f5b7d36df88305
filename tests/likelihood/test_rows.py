"""The log density of each row of a series or of partly missing data, against SciPy and PyMC."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_scoreprior as sp
from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.likelihood.discovery import find_likelihoods

VALUES = np.random.default_rng(0).normal(size=(2, 7))


def evaluate(tensor):
    with np.errstate(all="ignore"):
        return tensor.eval(mode=INTERPRET_WITH_REWRITES)


@pytest.mark.parametrize("is_batched", [False, True])
def test_partly_missing_rows_have_their_marginal_density(is_batched):
    mean, covariance = np.arange(3.0), np.array([[2, 1, 0.5], [1, 3, -1], [0.5, -1, 4]])
    rows = np.array([[1, 2, 3], [np.nan, 0, 1], [5, np.nan, np.nan], [np.nan] * 3])
    scales = np.arange(1.0, 5) if is_batched else np.ones(4)
    factor = scales[:, None, None] if is_batched else 1
    with pm.Model() as model:
        sp.Holder("y", pm.MvNormal.dist(mean, factor * covariance), observed=rows)
    expected = [
        stats.multivariate_normal.logpdf(row[kept], mean[kept], scale * covariance[kept][:, kept])
        for row, kept, scale in zip(rows[:3], ~np.isnan(rows[:3]), scales[:3], strict=True)
    ]
    actual = evaluate(find_likelihoods(model)[0].build_log_q())
    np.testing.assert_allclose(actual, [*expected, -np.inf])


@pytest.mark.parametrize(
    "create_dist",
    [
        lambda start: pm.AR.dist([0.5, -0.2], 2, init_dist=start, shape=(2, 7)),
        lambda start: pm.AR.dist(
            [[1, 0.5], [2, 0.1]], [2, 3], constant=True, init_dist=start, shape=(2, 7)
        ),
        lambda start: pm.GaussianRandomWalk.dist([1, 2], [2, 3], init_dist=start, shape=(2, 7)),
    ],
    ids=["AR(2)", "batched AR(1)", "GaussianRandomWalk"],
)
def test_series_at_gamma_zero_has_pymcs_logp(create_dist):
    with pm.Model() as model:
        sp.Holder("y", create_dist(pm.StudentT.dist(4)), observed=VALUES, gamma=0)
    expected = evaluate(pm.logp(create_dist(pm.StudentT.dist(4)), VALUES)).sum()
    assert evaluate(model.logp()) == pytest.approx(expected)
