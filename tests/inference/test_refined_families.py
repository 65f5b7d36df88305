"""The refined fit finds gross outliers, and no others, whichever way a family is scored."""

from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.pytensorf import compile
from scipy import special

import pymc_scoreprior as sp
from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.inference.planning import Planner

ROW_COUNT, OUTLIER_COUNT = 200, 10
EYE = np.eye(3)


def compute_logistic_logp(value, mu):
    return -(value - mu) - 2 * pt.softplus(mu - value)


# For each family: the distribution given one parameter whose true value is 1, and an outlier.
FAMILIES = {
    "StudentT": (lambda a: pm.StudentT.dist(8, mu=a), 300),
    "SkewNormal": (lambda a: pm.SkewNormal.dist(mu=a, alpha=4), -6),
    "LogNormal": (lambda a: pm.LogNormal.dist(a), 1e5),
    "Exponential": (lambda a: pm.Exponential.dist(pt.exp(a)), 30),
    "Beta": (lambda a: pm.Beta.dist(10 * pt.exp(a), 100), 0.9),
    "VonMises": (lambda a: pm.VonMises.dist(a, 30), -2),
    "NegativeBinomial": (lambda a: pm.NegativeBinomial.dist(mu=pt.exp(a), alpha=3), 90),
    "Binomial": (lambda a: pm.Binomial.dist(50, logit_p=a), 3),
    "ZeroInflatedPoisson": (lambda a: pm.ZeroInflatedPoisson.dist(0.7, 50 * pt.exp(a)), 40),
    "HurdleGamma": (lambda a: pm.HurdleGamma.dist(0.7, alpha=3, beta=pt.exp(a)), 40),
    "Censored": (lambda a: pm.Censored.dist(pm.Normal.dist(a), lower=0.5), 15),
    "Truncated": (lambda a: pm.Truncated.dist(pm.Logistic.dist(a), lower=0), 60),
    "NormalMixture": (lambda a: pm.NormalMixture.dist([0.5, 0.5], pt.stack([a, 30]), 1), 15),
    "MvNormal": (lambda a: pm.MvNormal.dist(a * np.ones(3), EYE), [8, -6, 1]),
    "MvStudentT": (lambda a: pm.MvStudentT.dist(8, mu=a * np.ones(3), scale=EYE), [400, 1, 1]),
    "Dirichlet": (
        lambda a: pm.Dirichlet.dist(pt.stack([20 * pt.exp(a), 20, 20])),
        [0.02, 0.9, 0.08],
    ),
    "CustomDist": (partial(pm.CustomDist.dist, logp=compute_logistic_logp), 80),
    "Categorical": (lambda a: pm.Categorical.dist(logit_p=pt.stack([a, -30, 0])), 1),
}


# These are scored in the same way as another family above, and take longer to compile.
SLOW_FAMILIES = {"Beta", "Dirichlet", "MvStudentT", "SkewNormal", "VonMises", "ZeroInflatedPoisson"}


@pytest.mark.parametrize(
    "family",
    [
        pytest.param(name, marks=pytest.mark.slow if name in SLOW_FAMILIES else ())
        for name in FAMILIES
    ],
)
def test_outliers_are_set_aside_and_clean_data_kept(family):
    build, outlier = FAMILIES[family]
    rng = np.random.default_rng(0)
    if family == "CustomDist":
        clean = rng.logistic(1, size=ROW_COUNT)
    else:
        dist = pm.distributions.shape_utils.change_dist_size(build(pt.ones(())), ROW_COUNT)
        clean = pm.draw(dist, random_seed=rng, mode=INTERPRET_WITH_REWRITES)
    with pm.Model() as model:
        sp.Holder("y", build(pm.Normal("a", 0, 5)), observed=pm.Data("data", clean))
    parameter = pt.dscalar()
    log_q = pm.logp(build(parameter), clean)
    compute_log_q = compile([parameter], log_q, mode=INTERPRET_WITH_REWRITES)
    planner = Planner(model, model.initial_point(), ["y"], rng)

    for outlier_count in (0, OUTLIER_COUNT):
        data = clean.copy()
        data[:outlier_count] = outlier
        pm.set_data({"data": data}, model=model)
        plan = planner.plan(rng, report=lambda message: None)
        is_outlier = plan.refinement.candidates[0].partition["y"].is_outlier
        assert np.flatnonzero(is_outlier).tolist() == list(range(outlier_count))
        assert not plan.refinement.misfit_names
        draws = plan.modes[0].draws
        grid = draws.mean() + draws.std() * np.linspace(-6, 6, 25)
        logp = [compute_log_q(a)[outlier_count:].sum() - a**2 / 50 for a in grid]
        expected = grid @ special.softmax(logp)
        assert draws.mean() == pytest.approx(expected, abs=0.5 * draws.std())
