"""The profiles of PyMC's continuous families, in terms of their Ops' parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt


@dataclass(frozen=True)
class Profile:
    """The support and length scales of a density. Scales need only be of the right magnitude."""

    centre: Any  # the mode or kink; for a monotone density, a typical value
    scale: Any  # the smallest length scale at the centre
    max_scale: Any = None  # the largest length scale, if it is not `scale`
    lower: Any = None
    upper: Any = None
    edge_scale: Any = None  # the smallest length scale at the bounds, if it is not `scale`
    kink: Any = None  # a kink that is not at the centre


def _describe_skew_normal(mu: Any, sigma: Any, alpha: Any) -> Profile:
    return Profile(mu, sigma / pt.sqrt(1 + alpha**2), sigma)


def _describe_skew_student_t(a: Any, b: Any, mu: Any, sigma: Any) -> Profile:
    mode = (a - b) * pt.sqrt((a + b) / ((2 * a + 1) * (2 * b + 1)))
    width = sigma * (1 + pt.abs(mode) / pt.sqrt(pt.minimum(a, b) + 1))
    return Profile(mu + sigma * mode, width / 2, 2 * width)


def _describe_log_normal(mu: Any, sigma: Any) -> Profile:
    # Raising the density to a power moves its mass down by a multiple of sigma**2.
    edge_scale = pt.exp(mu - 3 * sigma - sigma**2)
    centre = pt.exp(mu)
    return Profile(centre, centre * sigma, centre * pt.expm1(3 * sigma), 0.0, edge_scale=edge_scale)


def _describe_gamma(alpha: Any, scale: Any) -> Profile:
    return Profile(alpha * scale, pt.sqrt(alpha) * scale, pt.sqrt(alpha + 1) * scale, 0.0)


def _describe_inverse_gamma(alpha: Any, beta: Any) -> Profile:
    mode = beta / (alpha + 1)
    return Profile(mode, mode / pt.sqrt(alpha + 1), 3 * mode / pt.sqrt(alpha), 0.0)


def _describe_weibull(alpha: Any, beta: Any) -> Profile:
    max_scale = beta * pt.expm1(2 / alpha)
    return Profile(beta, beta / alpha, max_scale, 0.0, edge_scale=beta * pt.exp(-2 / alpha))


def _describe_wald(mu: Any, lam: Any, shift: Any) -> Profile:
    ratio = 1.5 * mu / lam
    mode = mu / (pt.sqrt(1 + ratio**2) + ratio)
    scale = mode * pt.minimum(pt.sqrt(ratio), 0.5)
    return Profile(shift + mode, scale, mu * (pt.sqrt(ratio) + ratio), shift)


def _describe_beta(alpha: Any, beta: Any) -> Profile:
    total = alpha + beta
    return Profile(alpha / total, pt.sqrt(alpha * beta / (total + 1)) / total, None, 0.0, 1.0)


def _describe_kumaraswamy(a: Any, b: Any) -> Profile:
    centre = (1 + b) ** (-1 / a)
    edge_scale = centre * pt.exp(-2 / a)
    return Profile(centre, centre / a / (1 + 1 / b), None, 0.0, 1.0, pt.minimum(edge_scale, 1 / a))


def _describe_von_mises(mu: Any, kappa: Any) -> Profile:
    mode = mu - 2 * np.pi * pt.floor(mu / (2 * np.pi) + 0.5)
    return Profile(mode, 1 / pt.sqrt(1 + kappa), None, -np.pi, np.pi)


def _describe_half_line(scale: Any) -> Profile:
    return Profile(scale, scale, lower=0.0)


PROFILES: dict[type | None, Callable[..., Profile]] = {
    pm.Normal.rv_type: Profile,
    pm.Cauchy.rv_type: Profile,
    pm.Laplace.rv_type: Profile,
    pm.Logistic.rv_type: Profile,
    pm.Gumbel.rv_type: Profile,
    pm.Moyal.rv_type: Profile,
    pm.StudentT.rv_type: lambda nu, mu, sigma: Profile(mu, sigma * pt.sqrt(nu / (1 + nu)), sigma),
    pm.AsymmetricLaplace.rv_type: lambda b, kappa, mu: Profile(
        mu, 1 / (b * (kappa + 1 / kappa)), (kappa + 1 / kappa) / b
    ),
    pm.SkewNormal.rv_type: _describe_skew_normal,
    pm.SkewStudentT.rv_type: _describe_skew_student_t,
    pm.ExGaussian.rv_type: lambda mu, sigma, nu: Profile(mu, sigma, sigma + nu),
    pm.LogNormal.rv_type: _describe_log_normal,
    pm.Gamma.rv_type: _describe_gamma,
    pm.InverseGamma.rv_type: _describe_inverse_gamma,
    pm.Weibull.rv_type: _describe_weibull,
    pm.Wald.rv_type: _describe_wald,
    pm.Exponential.rv_type: _describe_half_line,
    pm.HalfCauchy.rv_type: _describe_half_line,
    pm.HalfStudentT.rv_type: lambda nu, sigma: _describe_half_line(sigma),
    pm.HalfNormal.rv_type: lambda loc, sigma: Profile(loc + sigma, sigma, lower=loc),
    pm.Rice.rv_type: lambda b, sigma: Profile(sigma * pt.sqrt(1 + b**2), sigma, lower=0.0),
    pm.Pareto.rv_type: lambda alpha, m: Profile(m + m / (1 + alpha), m / (1 + alpha), m / alpha, m),
    pm.Beta.rv_type: _describe_beta,
    pm.Kumaraswamy.rv_type: _describe_kumaraswamy,
    pm.VonMises.rv_type: _describe_von_mises,
    pm.Uniform.rv_type: lambda lower, upper: Profile(
        (lower + upper) / 2, upper - lower, None, lower, upper
    ),
    pm.Triangular.rv_type: lambda lower, c, upper: Profile(
        (lower + c + upper) / 3, upper - lower, None, lower, upper, kink=c
    ),
}
