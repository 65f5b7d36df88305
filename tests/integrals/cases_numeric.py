"""Continuous families that are integrated numerically, against SciPy's adaptive quadrature."""

from itertools import pairwise

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import integrate, special, stats

from tests.integrals.case import Case

LEVELS = np.array([1e-12, 1e-6, 1e-3, 0.1, 0.5, 0.9, 1 - 1e-3, 1 - 1e-6, 1 - 1e-12])


def integrate_power(pdf, gamma, breakpoints):
    """Integrate a power of ``pdf`` from the first breakpoint to the last."""
    total = 0.0
    for a, b in pairwise(np.unique(breakpoints)):
        total += integrate.tanhsinh(lambda x: pdf(x) ** (1 + gamma), a, b, rtol=1e-13).integral
    return np.log(total)


def integrate_mixture(gamma, weights, parts, breakpoints=(), lower=-np.inf, upper=np.inf):
    """Return the log power integral of a mixture of frozen SciPy distributions, truncated."""
    breakpoints = np.concatenate([breakpoints, *(np.r_[p.ppf(LEVELS), p.support()] for p in parts)])
    pairs = list(zip(weights, parts, strict=True))
    mass = sum(w * (p.sf(lower) - p.sf(upper)) for w, p in pairs)

    def pdf(x):
        with np.errstate(all="ignore"):
            return np.nan_to_num(sum(w * p.pdf(x) for w, p in pairs) / mass)

    return integrate_power(pdf, gamma, np.clip(breakpoints, lower, upper))


def integrate_scipy(frozen):
    return lambda gamma, *params: integrate_mixture(gamma, [1], [frozen(*params)])


def integrate_standardised(pdf):
    """For a density given in standard form, with location and scale as its first parameters."""
    breakpoints = [-np.inf, -30, -3, -0.1, 0, 0.1, 3, 30, np.inf]
    return lambda gamma, mu, scale, *shape: (
        integrate_power(lambda x: pdf(x, scale, *shape), gamma, breakpoints) - gamma * np.log(scale)
    )


def integrate_logit_normal(gamma, mu, sigma):
    z = np.linspace(-40, 40, 8001)
    y = mu + sigma * z
    log_pdf = stats.norm.logpdf(z) - np.log(sigma) + np.logaddexp(0, y) + np.logaddexp(0, -y)
    return special.logsumexp(gamma * log_pdf + stats.norm.logpdf(z)) + np.log(0.01)


def integrate_gamma(gamma, shape, scale):
    power = (shape - 1) * (1 + gamma) + 1
    if power <= 0:
        return np.inf
    log = special.gammaln(power) - power * np.log1p(gamma) - (1 + gamma) * special.gammaln(shape)
    return log - gamma * np.log(scale)


def build_laplace_logp(value, mu, b):
    return -pt.abs(value - mu) / b - pt.log(2 * b)


def build_gamma_logp(value, shape, scale):
    log = (shape - 1) * pt.log(value) - value / scale - shape * pt.log(scale) - pt.gammaln(shape)
    return pt.switch(value > 0, log, -np.inf)


def draw_shifted_gamma(shift, shape, scale, size):
    return shift + pm.Gamma.dist(shape, 1 / scale, size=size)


def stack_weights(w):
    return pt.stack([w, 1 - w])


CASES = [
    Case(
        "SkewNormal",
        lambda mu, sigma, alpha: pm.SkewNormal.dist(mu=mu, sigma=sigma, alpha=alpha),
        [(0.0, 1.0, 2.0), (1e6, 1e-3, -50.0), (3.0, 1e5, 0.1)],
        integrate_standardised(lambda x, sigma, alpha: stats.skewnorm.pdf(x, alpha)),
    ),
    Case(
        "ExGaussian",
        lambda mu, sigma, nu: pm.ExGaussian.dist(mu, sigma, nu=nu),
        [(0.0, 1.0, 2.0), (400.0, 0.5, 100.0), (-1.0, 1e-3, 2e-4)],
        integrate_standardised(lambda x, sigma, nu: stats.exponnorm.pdf(x, nu / sigma)),
    ),
    Case(
        "SkewStudentT",
        lambda mu, sigma, a, b: pm.SkewStudentT.dist(a=a, b=b, mu=mu, sigma=sigma),
        [(0.0, 1.0, 2.0, 3.0), (5.0, 1e3, 0.7, 20.0), (0.0, 0.01, 60.0, 4.0)],
        integrate_standardised(
            lambda x, sigma, a, b: np.where(abs(x) < 1e7, stats.jf_skew_t.pdf(x, a, b), 0)
        ),
    ),
    Case(
        "Rice",
        lambda nu, sigma: pm.Rice.dist(nu=nu, sigma=sigma),
        [(1.0, 1.0), (0.01, 3.0), (0.2, 0.01)],
        integrate_scipy(lambda nu, sigma: stats.rice(nu / sigma, scale=sigma)),
    ),
    Case(
        "LogitNormal",
        lambda mu, sigma: pm.LogitNormal.dist(mu, sigma),
        [(0.3, 1.0), (-6.0, 0.01), (1.0, 2.0)],
        integrate_logit_normal,
    ),
    Case(
        "NormalMixture",
        lambda w, m1, m2, s1, s2: pm.NormalMixture.dist(
            stack_weights(w), pt.stack([m1, m2]), pt.stack([s1, s2])
        ),
        [
            (0.3, -1.0, 2.0, 1.0, 0.5),
            (0.5, 0.0, 0.0, 1.0, 3.0),
            (0.01, 0.0, -0.7, 1e-5, 1.0),
            (0.4, -500.0, 900.0, 1.0, 2.0),
        ],
        lambda gamma, w, m1, m2, s1, s2: integrate_mixture(
            gamma, [w, 1 - w], [stats.norm(m1, s1), stats.norm(m2, s2)]
        ),
    ),
    Case(
        "Mixture [Laplace, Gamma]",
        lambda w, mu, b, shape: pm.Mixture.dist(
            stack_weights(w), [pm.Laplace.dist(mu, b), pm.Gamma.dist(shape, 1.0)]
        ),
        [(0.3, 1.0, 2.0, 3.0), (0.6, -2.0, 0.01, 0.8), (0.1, 380.0, 5.0, 400.0)],
        lambda gamma, w, mu, b, shape: integrate_mixture(
            gamma, [w, 1 - w], [stats.laplace(mu, b), stats.gamma(shape)]
        ),
    ),
    Case(
        "Mixture [Uniform, StudentT]",
        lambda w, lower, upper, nu: pm.Mixture.dist(
            stack_weights(w),
            [pm.Uniform.dist(lower, upper), pm.StudentT.dist(nu, mu=0.0, sigma=1.0)],
        ),
        [(0.3, -1.0, 2.0, 3.0), (0.1, 5.0, 900.0, 1.0)],
        lambda gamma, w, lower, upper, nu: integrate_mixture(
            gamma, [w, 1 - w], [stats.uniform(lower, upper - lower), stats.t(nu)]
        ),
    ),
    Case(
        "Truncated [Logistic]",
        lambda mu, s, lower, upper: pm.Truncated.dist(pm.Logistic.dist(mu, s), lower, upper),
        [(0.0, 1.0, -1.0, 2.0), (0.0, 0.5, 3.0, 40.0), (5.0, 1e-2, -100.0, 5.0)],
        lambda gamma, mu, s, lower, upper: integrate_mixture(
            gamma, [1], [stats.logistic(mu, s)], lower=lower, upper=upper
        ),
    ),
    Case(
        "Truncated [Weibull]",
        lambda k, scale, lower: pm.Truncated.dist(pm.Weibull.dist(k, scale), lower=lower),
        [(2.0, 1.0, 0.5), (0.3, 100.0, 1e-3), (1.5, 1.0, 6.0)],
        lambda gamma, k, scale, lower: integrate_mixture(
            gamma, [1], [stats.weibull_min(k, scale=scale)], lower=lower
        ),
    ),
    Case(
        "CustomDist [logp with a kink]",
        lambda mu, b: pm.CustomDist.dist(mu, b, logp=build_laplace_logp),
        [(0.0, 1.0), (27000.0, 30.0), (-3.0, 1e6)],
        lambda gamma, mu, b: -gamma * np.log(2 * b) - np.log1p(gamma),
    ),
    Case(
        "CustomDist [logp with an edge]",
        lambda shape, scale: pm.CustomDist.dist(shape, scale, logp=build_gamma_logp),
        [(3.0, 1.0), (0.7, 1e-6), (5e3, 20.0), (0.05, 1.0)],
        integrate_gamma,
    ),
    Case(
        "CustomDist [dist with a moving edge]",
        lambda shift, shape, scale: pm.CustomDist.dist(
            shift, shape, scale, dist=draw_shifted_gamma
        ),
        [(1.0, 3.0, 1.0), (-40.0, 1.0, 5.0), (2.0, 0.8, 0.5)],
        lambda gamma, shift, shape, scale: integrate_gamma(gamma, shape, scale),
    ),
    Case(
        "Interpolated",
        lambda scale: pm.Interpolated.dist(np.array([0.0, 1, 2, 4]), np.array([0.0, 2, 2, 1])),
        [(1.0,)],
        lambda gamma, scale: integrate_power(
            lambda x: np.interp(x, [0, 1, 2, 4], [0, 2, 2, 1]) / 6, gamma, [0, 1, 2, 4]
        ),
    ),
]
