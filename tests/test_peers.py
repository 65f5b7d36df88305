"""The benchmark's hand-written scores are the same function as ours, so its ratios are fair."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import pymc_scoreprior as sp
from benchmarks import peers
from benchmarks.speed import problems
from pymc_scoreprior.graph.tensors import INTERPRET, INTERPRET_WITH_REWRITES
from pymc_scoreprior.likelihood.discovery import find_likelihoods


@pytest.mark.parametrize("name", ["normal", "poisson", "binomial", "mixture"])
def test_gradients_agree(name):
    ours, hand = (problems.build(getattr(problems, name), kind, 200) for kind in ("ours", "hand"))
    find_likelihoods(ours)[0].learning_rate.set_value(1.0)
    actual, expected = (
        model.compile_dlogp(mode=INTERPRET_WITH_REWRITES)(model.initial_point())
        for model in (ours, hand)
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_density_power_sum_is_a_multiple_of_the_score():
    y, mu, sigma = np.array([0.3, -1.2, 0.8, 9.0]), pt.constant(0.2), pt.constant(1.5)
    score = sp.DensityPowerScore(peers.GAMMA)(pm.Normal.dist(mu, sigma), y).eval(mode=INTERPRET)
    actual = peers.build_normal_density_power_sum(y, mu, sigma).eval(mode=INTERPRET)
    assert actual == pytest.approx(-len(y) * score / (peers.GAMMA * peers.POWER))
