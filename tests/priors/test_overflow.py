"""Prior predictive counts never overflow silently."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_scoreprior as sp
from tests.priors.support import UNCOMPILED, assert_follows

COUNTS = [2, 3, 4]
LIKELIHOODS = {
    "poisson": lambda mu: pm.Poisson("y", mu, observed=COUNTS),
    "negative_binomial": lambda mu: pm.NegativeBinomial("y", mu, sp.Lomax("a"), observed=COUNTS),
    "geometric": lambda mu: pm.Geometric("y", 1 / (1 + mu), observed=COUNTS),
    "zero_inflated": lambda mu: pm.ZeroInflatedPoisson("y", 0.5, mu, observed=COUNTS),
    "holder": lambda mu: sp.Holder("y", pm.Poisson.dist(mu), observed=COUNTS),
}


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("poisson", None),
        ("negative_binomial", None),
        ("geometric", UNCOMPILED),
        ("zero_inflated", UNCOMPILED),
        ("holder", UNCOMPILED),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_overflow_raises_with_the_prior_and_the_remedy(name, mode):
    with pm.Model():
        LIKELIHOODS[name](pm.math.exp(sp.SymmetricLomax("log_mean")))
        with pytest.raises(OverflowError, match=r"`log_mean` \(SymmetricLomax\).*pm.Truncated"):
            pm.sample_prior_predictive(5000, random_seed=0, compile_kwargs={"mode": mode})


def test_remedies_give_draws():
    with pm.Model():
        slope = pm.Truncated("slope", sp.SymmetricLomax.dist(), lower=-10, upper=10)
        mean = sp.Lomax("mean")
        LIKELIHOODS["negative_binomial"](mean * pm.math.exp(slope))
        pm.Poisson("z", mean, observed=0)
        result = pm.sample_prior_predictive(5000, random_seed=0)
    assert result["prior_predictive"]["y"].min() >= 0
    assert_follows(result["prior"]["mean"], stats.lomax(1).cdf)
    # The mean of exp(-x) under the Lomax prior is 1 - e E1(1).
    zero_count = int(np.sum(result["prior_predictive"]["z"] == 0))
    assert stats.binomtest(zero_count, 5000, 0.40365).pvalue > 1e-4
