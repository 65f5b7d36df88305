"""The records of compound distributions."""

import pymc as pm

from pymc_scoreprior.graph.expressions import get_constant_value
from pymc_scoreprior.graph.parsing import Censored, Hurdle, Mixture, Truncated, parse_distribution


def test_nested_distribution_is_parsed_recursively():
    dist = parse_distribution(pm.Censored.dist(pm.HurdlePoisson.dist(0.7, 3), 2, 9))
    assert (type(dist), type(dist.base)) == (Censored, Hurdle)
    assert [get_constant_value(x) for x in (dist.lower, dist.upper)] == [2, 9]
    atom, positive = dist.base.components
    assert atom.family is pm.DiracDelta.rv_type
    assert isinstance(positive, Truncated)
    assert positive.base.family is pm.Poisson.rv_type
    assert [get_constant_value(x) for x in positive.base.parameters] == [3]


def test_truncated_normal_is_a_truncation_of_a_normal():
    dist = parse_distribution(pm.TruncatedNormal.dist(1, 2, lower=0, upper=5))
    assert dist.family is pm.TruncatedNormal.rv_type
    assert dist.base.family is pm.Normal.rv_type
    assert [get_constant_value(x) for x in (dist.lower, dist.upper)] == [0, 5]


def test_stacked_and_listed_components_are_distinguished():
    stacked = parse_distribution(pm.NormalMixture.dist([0.5, 0.5], [0, 1], 1))
    listed = parse_distribution(pm.Mixture.dist([0.5, 0.5], [pm.Normal.dist(), pm.Normal.dist()]))
    assert type(stacked) is type(listed) is Mixture
    assert (stacked.is_stacked, listed.is_stacked) == (True, False)
