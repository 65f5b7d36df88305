"""Each run-time accuracy check, on an integral that no other check rejects."""

import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.logprob.utils import ParameterValueError

from pymc_scoreprior.integrals import build_log_power_integral
from pymc_scoreprior.integrals.cross import build_cross_entropy, build_log_cross_integral
from tests.integrals.cases_counts import build_poisson_logp
from tests.integrals.cases_numeric import build_laplace_logp
from tests.integrals.evaluation import evaluate_graph


def create_unnormalised_density():
    return pm.CustomDist.dist(0.0, 1.0, logp=lambda *x: build_laplace_logp(*x) + 1e-4)


def create_unnormalised_count():
    return pm.CustomDist.dist(3.0, logp=lambda *x: build_poisson_logp(*x) + 1e-4, dtype="int64")


def create_oscillating_density():
    return pm.CustomDist.dist(
        0.0, logp=lambda x, mu: build_laplace_logp(x, mu, 1) + pt.sin(1e3 * x)
    )


def create_skew_normal():
    return pm.SkewNormal.dist(mu=0, sigma=1, alpha=1)


INACCURATE = {
    "power is narrower than the nodes": lambda: build_log_power_integral(create_skew_normal(), 3e3),
    "edge decays too slowly": lambda: build_log_power_integral(
        pm.Truncated.dist(pm.Gamma.dist(1 / 3 + 2e-5, 1), upper=9), 0.5
    ),
    "edge is not a power law": lambda: build_log_power_integral(pm.LogitNormal.dist(0, 5), 0.5),
    "Normal component is below rounding error": lambda: build_log_power_integral(
        pm.NormalMixture.dist([0.5, 0.5], [0, 1], [1, 1e-20]), 0.5
    ),
    "cross integral, p not normalised": lambda: build_log_cross_integral(
        create_unnormalised_density(), pm.Normal.dist(), 0.5
    ),
    "cross integral, q not normalised": lambda: build_log_cross_integral(
        pm.Normal.dist(), create_unnormalised_density(), 0.5
    ),
    "cross integral, power is too narrow": lambda: build_log_cross_integral(
        pm.Normal.dist(), create_skew_normal(), 3e3
    ),
    "cross sum, p not normalised": lambda: build_log_cross_integral(
        create_unnormalised_count(), pm.Poisson.dist(3), 0.5
    ),
    "cross entropy, p not normalised": lambda: build_cross_entropy(
        create_unnormalised_density(), pm.Normal.dist()
    ),
    "cross entropy, q oscillates": lambda: build_cross_entropy(
        pm.Normal.dist(), create_oscillating_density()
    ),
}


@pytest.mark.parametrize("build", INACCURATE.values(), ids=INACCURATE)
def test_inaccurate_integral_raises(build):
    with pytest.raises(ParameterValueError, match="missed its tolerance"):
        evaluate_graph(build(), allow_random=True)
