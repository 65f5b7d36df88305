"""`Holder` around one family of each kind."""

import numpy as np
import pymc as pm
import pytest
from scipy import optimize, stats

import pymc_scoreprior as sp
from pymc_scoreprior.graph.tensors import INTERPRET

FAMILIES = {
    "Beta": lambda t: pm.Beta.dist(2 * t, 3),
    "Lomax": lambda t: sp.Lomax.dist(t),
    "Binomial": lambda t: pm.Binomial.dist(20, t / 5),
    "OrderedLogistic": lambda t: pm.OrderedLogistic.dist(t - 1, np.array([-0.5, 0.5])),
    "ZeroInflatedPoisson": lambda t: pm.ZeroInflatedPoisson.dist(0.8, 4 * t),
    "Truncated Geometric": lambda t: pm.Truncated.dist(pm.Geometric.dist(t / 4), upper=9),
    "HurdleLogNormal": lambda t: pm.HurdleLogNormal.dist(0.5, t, 0.5),
    "Censored": lambda t: pm.Censored.dist(pm.Normal.dist(t, 1), 1, None),
    "Dirichlet": lambda t: pm.Dirichlet.dist(t * np.array([3, 4, 5])),
}


@pytest.mark.parametrize("create_dist", FAMILIES.values(), ids=FAMILIES)
def test_truth_is_favoured_on_its_own_draws(create_dist):
    many = pm.distributions.shape_utils.change_dist_size(create_dist(1.0), 3000, expand=True)
    data = pm.draw(many, random_seed=0, mode=INTERPRET)
    with pm.Model() as model:
        sp.Holder("y", create_dist(pm.Flat("t")), observed=data)
    logp = model.compile_logp(mode=INTERPRET)
    low, truth, high = (logp({"t": np.array(t)}) for t in (0.8, 1.0, 1.2))
    assert truth > max(low, high)


def test_heavy_censoring_does_not_bias_the_scale():
    data = np.maximum(stats.norm.ppf((np.arange(2000) + 0.5) / 2000), 0.7)
    with pm.Model() as model:
        censored = pm.Censored.dist(pm.Normal.dist(0, pm.Flat("t")), 0.7, None)
        sp.Holder("y", censored, observed=data)
    logp = model.compile_logp(mode=INTERPRET)
    optimum = optimize.minimize_scalar(lambda t: -logp({"t": np.array(t)}), bounds=(0.5, 2))
    assert optimum.x == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("step", [1e-9, 0.25])
def test_mixture_gains_nothing_from_a_spike(step):
    """The spike's weight falls with its width, so that the power integral stays as it is."""
    data = step * np.round(stats.norm.ppf((np.arange(101) + 0.5) / 101) / step)
    with pm.Model() as model:
        w = pm.Flat("w")
        mixture = pm.NormalMixture.dist([1 - w, w], [0.0, 0.0], [1, 10 * w**3])
        sp.Holder("y", mixture, observed=data)
    logp = model.compile_logp(mode=INTERPRET)
    wide, *spikes = (logp({"w": np.array(w)}) for w in (0.45, 1e-2, 1e-3, 1e-4))
    assert np.isfinite(spikes).all()
    assert (np.diff([wide, *spikes]) < 0).all()
