"""A scale from a statement about the mass."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import pymc_scoreprior as sp


@settings(max_examples=15)
@given(
    st.sampled_from([sp.Lomax, sp.SymmetricLomax]),
    st.floats(1e-6, 1 - 1e-6),
    st.floats(1e-6, 1e6),
    st.floats(0.2, 20),
)
def test_scale_gives_the_requested_mass(prior, mass, below, alpha):
    scale = sp.scale_for(prior, mass=mass, below=below, alpha=alpha)
    assert stats.lomax.cdf(below, alpha, scale=scale) == pytest.approx(mass, rel=1e-12)


@pytest.mark.parametrize("support", ["positive", "real"])
def test_score_prior(support):
    scale = sp.scale_for(sp.ScorePrior, mass=0.9, below=10, convex=lambda v: v**2, support=support)
    assert stats.beta.cdf(10, 1, 3, scale=2 * scale) == pytest.approx(0.9, rel=1e-10)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"mass": 90}, ValueError, "0.9 for 90%"),
        ({"below": -1}, ValueError, "`below` must be positive"),
        ({"alpha": -1}, ValueError, "alpha > 0"),
        ({"alpha": [1, 2]}, ValueError, "single numbers"),
        ({"mu": 1}, TypeError, "Leave out"),
        ({"prior": "Lomax"}, TypeError, "`prior` must be"),
    ],
)
def test_invalid_arguments_raise(change, error, message):
    with pytest.raises(error, match=message):
        sp.scale_for(**{"prior": sp.Lomax, "mass": 0.9, "below": 10} | change)
