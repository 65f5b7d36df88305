"""`sample` takes every free distribution and transform that PyMC exports."""

import inspect

import numpy as np
import pymc as pm
import pytest
from pymc.distributions import transforms
from pymc.initial_point import make_initial_point_fn

import pymc_scoreprior as sp
from pymc_scoreprior.estimation.objective import Objective
from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.inference.target_model import build_initvals
from tests.support import get_excluded_rows, median, quantiles, sample

EYE, ONES = np.eye(2), np.ones(2)
PATH_GRAPH = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
GRID = np.linspace(0, 1, 5)
START = {"init_dist": pm.Normal.dist(), "steps": 2}
ARGUMENTS = {
    "AR": lambda: {"rho": [0.5], **START},
    "AsymmetricLaplace": lambda: {"kappa": 1, "b": 1, "mu": 0},
    "Beta": lambda: {"alpha": 2, "beta": 2},
    "CAR": lambda: {"mu": np.zeros(3), "W": PATH_GRAPH, "alpha": 0.5, "tau": 1},
    "Cauchy": lambda: {"alpha": 0, "beta": 1},
    "ChiSquared": lambda: {"nu": 3},
    "Dirichlet": lambda: {"a": 2 * ONES},
    "EulerMaruyama": lambda: {
        "dt": 0.1,
        "sde_fn": lambda x, a: (a * x, 1),
        "sde_pars": (-1.0,),
        **START,
    },
    "ExGaussian": lambda: {"mu": 0, "sigma": 1, "nu": 1},
    "Exponential": lambda: {"lam": 1},
    "Flat": dict,
    "GARCH11": lambda: {"omega": 1, "alpha_1": 0.1, "beta_1": 0.1, "initial_vol": 1, "steps": 2},
    "Gamma": lambda: {"alpha": 2, "beta": 1},
    "GaussianRandomWalk": lambda: START,
    "Gumbel": lambda: {"mu": 0, "beta": 1},
    "HalfCauchy": lambda: {"beta": 1},
    "HalfFlat": dict,
    "HalfNormal": dict,
    "HalfStudentT": lambda: {"nu": 4},
    "ICAR": lambda: {"W": PATH_GRAPH},
    "Interpolated": lambda: {"x_points": GRID, "pdf_points": 1 + GRID},
    "InverseGamma": lambda: {"alpha": 3, "beta": 1},
    "KroneckerNormal": lambda: {"mu": np.zeros(4), "covs": [EYE, EYE]},
    "Kumaraswamy": lambda: {"a": 2, "b": 2},
    "LKJCholeskyCov": lambda: {"n": 2, "eta": 2, "sd_dist": pm.Exponential.dist(1)},
    "LKJCorr": lambda: {"n": 3, "eta": 2},
    "Laplace": lambda: {"mu": 0, "b": 1},
    "LogNormal": dict,
    "Logistic": dict,
    "LogitNormal": dict,
    "MatrixNormal": lambda: {"mu": 0 * EYE, "rowcov": EYE, "colcov": EYE},
    "Mixture": lambda: {"w": ONES / 2, "comp_dists": pm.Gamma.dist([2, 3], 1)},
    "Moyal": dict,
    "MvGaussianRandomWalk": lambda: {
        "mu": ONES,
        "cov": EYE,
        "init_dist": pm.MvNormal.dist(ONES, EYE),
        "steps": 1,
    },
    "MvNormal": lambda: {"mu": ONES, "cov": EYE},
    "MvStudentT": lambda: {"nu": 4, "mu": ONES, "scale": EYE},
    "MvStudentTRandomWalk": lambda: {
        "nu": 4,
        "mu": ONES,
        "scale": EYE,
        "init_dist": pm.MvNormal.dist(ONES, EYE),
        "steps": 1,
    },
    "Normal": dict,
    "NormalMixture": lambda: {"w": ONES / 2, "mu": [0, 1], "sigma": 1},
    "Pareto": lambda: {"alpha": 3, "m": 1},
    "RandomWalk": lambda: {"innovation_dist": pm.Normal.dist(), **START},
    "Rice": lambda: {"nu": 1, "sigma": 1},
    "SkewNormal": dict,
    "SkewStudentT": lambda: {"a": 3, "b": 4},
    "StickBreakingWeights": lambda: {"alpha": 2, "K": 2},
    "StudentT": lambda: {"nu": 4},
    "Triangular": dict,
    "Truncated": lambda: {"dist": pm.StudentT.dist(4), "lower": 0},
    "TruncatedNormal": lambda: {"lower": 0},
    "Uniform": dict,
    "VonMises": dict,
    "Wald": lambda: {"mu": 1, "lam": 1},
    "Weibull": lambda: {"alpha": 2, "beta": 1},
    "Wishart": lambda: {"nu": 4, "V": EYE},
    "ZeroSumNormal": lambda: {"shape": 3},
}
TRANSFORMS = {
    "Chain": lambda: pm.HalfNormal(
        "x",
        shape=2,
        initval=[1, 2],
        default_transform=transforms.Chain([transforms.log, transforms.ordered]),
    ),
    "CholeskyCorrTransform": lambda: pm.LKJCorr("x", n=3, eta=2),
    "CholeskyCovPacked": lambda: pm.LKJCholeskyCov("x", **ARGUMENTS["LKJCholeskyCov"]()),
    "CholeskyCovTransform": lambda: pm.Wishart("x", nu=4, V=EYE),
    "Interval": lambda: pm.Uniform("x", 0, pm.Gamma("upper", 20, 10)),
    "ZeroSumTransform": lambda: pm.ZeroSumNormal("x", shape=3),
    "circular": lambda: pm.VonMises("x", kappa=4),
    "log": lambda: sp.SymmetricLomax("x", scale=pm.Gamma("scale", 20, 10)),
    "log_exp_m1": lambda: pm.HalfNormal("x", default_transform=transforms.log_exp_m1),
    "logodds": lambda: pm.Beta("x", 2, 2),
    "ordered": lambda: pm.Normal("x", shape=2, transform=transforms.ordered, initval=[0, 1]),
    "simplex": lambda: pm.Dirichlet("x", 2 * ONES),
}


# Base classes, wrappers of the user's own code, aliases, and those that NUTS cannot sample.
NOT_TESTED = {
    *("Continuous", "Distribution", "SymbolicRandomVariable", "Transform"),
    *("CustomDist", "DensityDist", "Simulator", "Lognormal", "WishartBartlett", "sum_to_1"),
    *("Censored", "PolyaGamma"),
}


def test_the_tables_cover_pymcs_exports():
    def is_discrete(name):
        value = getattr(pm, name)
        is_compound = name.startswith(("Hurdle", "Ordered", "ZeroInflated"))
        return is_compound or (inspect.isclass(value) and issubclass(value, pm.Discrete))

    continuous = {name for name in pm.distributions.__all__ if not is_discrete(name)}
    assert continuous - NOT_TESTED == set(ARGUMENTS)
    assert set(transforms.__all__) - NOT_TESTED == set(TRANSFORMS)


@pytest.mark.filterwarnings("ignore:Support point not defined")  # PyMC's EulerMaruyama
@pytest.mark.filterwarnings("ignore:SplineWrapper should implement")  # PyMC's Interpolated
@pytest.mark.parametrize(
    "build",
    [
        *(lambda name=name: getattr(pm, name)("x", **ARGUMENTS[name]()) for name in ARGUMENTS),
        *TRANSFORMS.values(),
    ],
    ids=[*ARGUMENTS, *TRANSFORMS],
)
def test_a_point_of_the_search_becomes_pymcs_initial_point(build):
    with pm.Model() as model:
        build()
    objective = Objective(model, [], model.initial_point(), mode=INTERPRET_WITH_REWRITES)
    x = objective.start + np.random.default_rng(0).uniform(-0.3, 0.3, len(objective.start))
    (initvals,) = build_initvals(objective, x[None])
    point = make_initial_point_fn(model=model, overrides=initvals)(0)
    np.testing.assert_allclose(objective.ravel(point), x, atol=1e-9)


@pytest.mark.slow
def test_every_transform_in_one_robust_model():
    with pm.Model() as model:
        for name, build in TRANSFORMS.items():
            with pm.Model(name):
                build()
        y = 1e4 + np.r_[quantiles(40), 50]
        sp.Holder("y", pm.Normal.dist(sp.SymmetricLomax("mu"), 1), observed=y)
    idata = sample(model, 300)
    assert get_excluded_rows(idata) == [40]
    assert median(idata, "mu") == pytest.approx(1e4, abs=0.05)
    assert median(idata, "logodds::x") == pytest.approx(0.5, abs=0.06)
    assert median(idata, "Interval::x") == pytest.approx(0.95, abs=0.17)
