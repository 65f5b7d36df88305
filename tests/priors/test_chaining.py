"""A user's transform constrains the variable, and not its standardised value."""

from functools import partial

import numpy as np
import pymc as pm
import pytest
from pymc.distributions.transforms import Interval, Ordered, ordered

import pymc_scoreprior as sp
from tests.priors.support import UNCOMPILED, compute_constrained_values, compute_symmetric_logpdf

SCORE_PRIOR = partial(
    sp.ScorePrior, convex=sp.solve_score(lambda v: v**-2, slope=2), support="real"
)
FAMILIES = pytest.mark.parametrize(
    "family", [sp.SymmetricLomax, SCORE_PRIOR], ids=["lomax", "score"]
)
Z = np.array([-1.0, -2.0, -1.5])


@FAMILIES
@pytest.mark.parametrize(
    "params", [{"mu": np.array([5, 0, -5])}, {"scale": np.array([0.1, 1, 30])}], ids=["mu", "scale"]
)
def test_ordered_with_differing_parameters(family, params):
    with pm.Model() as model:
        family("x", transform=ordered, **params)
    point = {model.value_vars[0].name: Z}
    x = compute_constrained_values(model, point)["x"]
    np.testing.assert_allclose(x, np.cumsum([Z[0], *np.exp(Z[1:])]))
    expected = compute_symmetric_logpdf(x, **params).sum() + Z[1:].sum()
    assert model.compile_logp(mode=UNCOMPILED)(point) == pytest.approx(expected)


@FAMILIES
def test_ordered_keeps_the_default_with_shared_parameters(family):
    with pm.Model() as model:
        family("x", mu=[[5], [-5]], scale=2, shape=(2, 3), transform=ordered)
    x = compute_constrained_values(model, {"x_chain__": np.stack([Z, -Z])})["x"]
    assert (np.diff(x) > 0).all()


@pytest.mark.parametrize("transform", [Ordered(positive=True), Interval(0, 1)])
def test_bounds_apply_to_the_variable(transform):
    with pm.Model() as model:
        sp.SymmetricLomax("x", -50, 10, shape=3, transform=transform)
    x = compute_constrained_values(model, {model.value_vars[0].name: Z})["x"]
    assert ((x > 0) & (x < 1)).all()


@pytest.mark.parametrize(
    ("default", "params"),
    [(sp.SinhTransform(), {"mu": [1, 0]}), (sp.LogisticTransform(), {"alpha": [1, 2]})],
)
def test_explicit_default_that_would_distort_raises(default, params):
    with pm.Model(), pytest.raises(ValueError, match="Leave out `default_transform`"):
        sp.SymmetricLomax("x", transform=ordered, default_transform=default, **params)
