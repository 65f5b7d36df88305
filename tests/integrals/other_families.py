"""An example of each PyMC distribution that has no row in the table of cases."""

import numpy as np
import pymc as pm

EYE, ZEROS, NEIGHBOURS = np.eye(2), np.zeros(2), np.array([[0, 1], [1, 0]])

ALIASES = {"Lognormal": "LogNormal"}

OTHERS = {
    "ChiSquared": lambda: pm.ChiSquared.dist(5.0),
    "CustomDist": lambda: pm.CustomDist.dist(
        2.0, logp=lambda x, rate: pm.logp(pm.Exponential.dist(rate), x)
    ),
    "DiracDelta": lambda: pm.DiracDelta.dist(3),
    "HyperGeometric": lambda: pm.HyperGeometric.dist(N=50, k=20, n=12),
}

# A score gives their point mass a width from the data; without data there is none.
NEED_DATA = {
    "HurdleGamma": lambda: pm.HurdleGamma.dist(0.7, alpha=2.0, beta=1.0),
    "HurdleLogNormal": lambda: pm.HurdleLogNormal.dist(0.7, mu=0.0, sigma=1.0),
}


def create_initial():
    return pm.Normal.dist()


def create_vector_initial():
    return pm.MvNormal.dist(ZEROS, EYE)


UNSUPPORTED = NEED_DATA | {
    "AR": lambda: pm.AR.dist([0.5], init_dist=create_initial(), steps=3),
    "CAR": lambda: pm.CAR.dist(ZEROS, NEIGHBOURS, 0.5, 1.0),
    "DirichletMultinomial": lambda: pm.DirichletMultinomial.dist(5, [1.0, 2.0]),
    "EulerMaruyama": lambda: pm.EulerMaruyama.dist(
        0.1, lambda x, rate: (-rate * x, 1.0), (0.5,), init_dist=create_initial(), steps=3
    ),
    "Flat": pm.Flat.dist,
    "GARCH11": lambda: pm.GARCH11.dist(1.0, 0.2, 0.3, 1.0, steps=3),
    "GaussianRandomWalk": lambda: pm.GaussianRandomWalk.dist(init_dist=create_initial(), steps=3),
    "HalfFlat": pm.HalfFlat.dist,
    "ICAR": lambda: pm.ICAR.dist(NEIGHBOURS),
    "KroneckerNormal": lambda: pm.KroneckerNormal.dist(np.zeros(4), covs=[EYE, EYE]),
    "LKJCholeskyCov": lambda: pm.LKJCholeskyCov.dist(
        n=2, eta=2.0, sd_dist=pm.Exponential.dist(1.0), compute_corr=False
    ),
    "LKJCorr": lambda: pm.LKJCorr.dist(n=2, eta=2.0),
    "MatrixNormal": lambda: pm.MatrixNormal.dist(EYE, rowcov=EYE, colcov=EYE),
    "Multinomial": lambda: pm.Multinomial.dist(5, [0.4, 0.6]),
    "MvGaussianRandomWalk": lambda: pm.MvGaussianRandomWalk.dist(
        mu=ZEROS, cov=EYE, init_dist=create_vector_initial(), steps=3
    ),
    "MvStudentTRandomWalk": lambda: pm.MvStudentTRandomWalk.dist(
        nu=4, mu=ZEROS, scale=EYE, init_dist=create_vector_initial(), steps=3
    ),
    "OrderedMultinomial": lambda: pm.OrderedMultinomial.dist(0.0, np.array([-1.0, 1.0]), 5),
    "PolyaGamma": lambda: pm.PolyaGamma.dist(1.0, 0.5),
    "RandomWalk": lambda: pm.RandomWalk.dist(create_initial(), pm.Laplace.dist(0, 1), steps=3),
    "Simulator": lambda: pm.Simulator.dist(lambda rng, mu, size: rng.normal(mu, size=size), 0.0),
    "StickBreakingWeights": lambda: pm.StickBreakingWeights.dist(2.0, 3),
    "Wishart": lambda: pm.Wishart.dist(3, EYE),
    "ZeroSumNormal": lambda: pm.ZeroSumNormal.dist(shape=3),
}
