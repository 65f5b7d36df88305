"""The vague density of outliers, against SciPy's Lomax distribution."""

import numpy as np
import pymc as pm
from scipy import stats

import pymc_scoreprior as sp
from pymc_scoreprior.contamination.vague_density import compute_vague_logp
from pymc_scoreprior.likelihood.discovery import find_likelihoods


def test_a_censored_row_has_the_probability_of_a_tail():
    counts = np.array([1, 2, 3, 4, 5, 6, 50])
    with pm.Model() as model:
        upper = np.where(counts == 50, 50, 1000)
        sp.Holder("y", pm.Censored.dist(pm.Poisson.dist(3), upper=upper), observed=counts)
    # The median is 4, and the deviations that are not 0 have the median 2.
    distance = stats.lomax(1, scale=20)
    expected = np.r_[distance.logpdf(abs(counts[:-1] - 4)), distance.logsf(46)] + np.log(0.5)
    np.testing.assert_allclose(compute_vague_logp(find_likelihoods(model)[0]), expected)
