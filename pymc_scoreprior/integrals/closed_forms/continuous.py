"""Closed forms of the log power integral for univariate densities.

Each is O(gamma) and is later divided by gamma, so each keeps its absolute error near rounding,
also for large shapes. Parameters are the Op's, which are not always the user's.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import scipy
from pymc.pytensorf import constant_fold
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph.tensors import as_float64
from pymc_scoreprior.integrals.registry import register_power_integral
from pymc_scoreprior.integrals.special_functions import (
    LOG_2,
    LOG_2PI,
    build_log_bessel_i0e,
    build_log_bessel_ke,
    build_log_gamma_power,
    build_log_rising_ratio,
    build_log_scaled_normal_mass,
    mask_divergent_shape,
)
from pymc_scoreprior.priors import Lomax, SymmetricLomax

# The substitute for an infinite bound, in standard deviations: inf would put NaN in the gradient.
_UNBOUNDED = 1e15


def integrate_standard_normal(gamma: float) -> float:
    """Return the log power integral of a standard Normal."""
    return -(gamma * LOG_2PI + np.log1p(gamma)) / 2


def integrate_standard_student_t(gamma: float, nu: Tensor, dimension: Tensor | float) -> Tensor:
    """Return the log power integral of a Student-t whose scale is the identity."""
    half = dimension / 2
    growth = gamma * (1 + dimension / nu)
    return (
        (1 + gamma) * build_log_rising_ratio(nu / 2, half)
        - build_log_rising_ratio((1 + growth) * nu / 2, half)
        - half * (gamma * LOG_2PI + pt.log1p(growth))
    )


def _build_log_beta_power(gamma: float, a: Tensor, b: Tensor, shift: float) -> Tensor:
    """Return ``log(B(p a + shift, p b + shift) / B(a, b)**p)``, with ``p = 1 + gamma``."""
    return (
        build_log_gamma_power(gamma, a, shift)
        + build_log_gamma_power(gamma, b, shift)
        - build_log_gamma_power(gamma, a + b, 2 * shift)
    )


@register_power_integral(pm.Normal)
def _integrate_normal(gamma: float, mu: Tensor, sigma: Tensor) -> Tensor:
    return integrate_standard_normal(gamma) - gamma * pt.log(sigma)


@register_power_integral(pm.HalfNormal)
def _integrate_half_normal(gamma: float, loc: Tensor, sigma: Tensor) -> Tensor:
    return _integrate_normal(gamma, loc, sigma) + gamma * LOG_2


@register_power_integral(pm.TruncatedNormal)
def _integrate_truncated_normal(
    gamma: float, mu: Tensor, sigma: Tensor, lower: Tensor, upper: Tensor
) -> Tensor:
    def standardise_bound(bound: Tensor, infinity: float) -> Tensor:
        is_infinite = pt.isinf(bound)
        return pt.switch(is_infinite, infinity, (pt.switch(is_infinite, 0, bound) - mu) / sigma)

    a, b = standardise_bound(lower, -_UNBOUNDED), standardise_bound(upper, _UNBOUNDED)
    root = np.sqrt(1 + gamma)
    # The factors by which the two masses are scaled cancel exactly.
    masses = build_log_scaled_normal_mass(root * a, root * b) - (
        1 + gamma
    ) * build_log_scaled_normal_mass(a, b)
    return _integrate_normal(gamma, mu, sigma) + masses


@register_power_integral(pm.LogNormal)
def _integrate_log_normal(gamma: float, mu: Tensor, sigma: Tensor) -> Tensor:
    return _integrate_normal(gamma, mu, sigma) - gamma * mu + gamma**2 / (2 + 2 * gamma) * sigma**2


@register_power_integral(pm.StudentT)
def _integrate_student_t(gamma: float, nu: Tensor, mu: Tensor | float, sigma: Tensor) -> Tensor:
    return integrate_standard_student_t(gamma, nu, 1) - gamma * pt.log(sigma)


@register_power_integral(pm.HalfStudentT)
def _integrate_half_student_t(gamma: float, nu: Tensor, sigma: Tensor) -> Tensor:
    return _integrate_student_t(gamma, nu, 0, sigma) + gamma * LOG_2


@register_power_integral(pm.SkewStudentT)
def _integrate_skew_student_t(
    gamma: float, a: Tensor, b: Tensor, mu: Tensor, sigma: Tensor
) -> Tensor:
    log_width = pt.log(sigma) + pt.log(a + b) / 2 - 2 * LOG_2
    return _build_log_beta_power(gamma, a, b, gamma / 2) - gamma * log_width


@register_power_integral(pm.Cauchy)
def _integrate_cauchy(gamma: float, loc: Tensor | float, scale: Tensor) -> Tensor:
    return (
        scipy.special.betaln(0.5, 0.5 + gamma) - (1 + gamma) * np.log(np.pi) - gamma * pt.log(scale)
    )


@register_power_integral(pm.HalfCauchy)
def _integrate_half_cauchy(gamma: float, scale: Tensor) -> Tensor:
    return _integrate_cauchy(gamma, 0, scale) + gamma * LOG_2


@register_power_integral(pm.Exponential)
def _integrate_exponential(gamma: float, scale: Tensor) -> Tensor:
    return -gamma * pt.log(scale) - np.log1p(gamma)


@register_power_integral(pm.Laplace)
def _integrate_laplace(gamma: float, mu: Tensor, scale: Tensor) -> Tensor:
    return _integrate_exponential(gamma, 2 * scale)


@register_power_integral(pm.AsymmetricLaplace)
def _integrate_asymmetric_laplace(gamma: float, rate: Tensor, kappa: Tensor, mu: Tensor) -> Tensor:
    return _integrate_exponential(gamma, (kappa + 1 / kappa) / rate)


@register_power_integral(pm.Logistic)
def _integrate_logistic(gamma: float, mu: Tensor, scale: Tensor) -> Tensor:
    return scipy.special.betaln(1 + gamma, 1 + gamma) - gamma * pt.log(scale)


@register_power_integral(pm.Gumbel)
def _integrate_gumbel(gamma: float, mu: Tensor, scale: Tensor) -> Tensor:
    return scipy.special.gammaln(1 + gamma) - (1 + gamma) * np.log1p(gamma) - gamma * pt.log(scale)


@register_power_integral(pm.Moyal)
def _integrate_moyal(gamma: float, mu: Tensor, sigma: Tensor) -> Tensor:
    half = (1 + gamma) / 2
    return scipy.special.gammaln(half) - half * (np.log(half) + LOG_2PI) - gamma * pt.log(sigma)


@register_power_integral(pm.Gamma)
def _integrate_gamma(gamma: float, alpha: Tensor, scale: Tensor) -> Tensor:
    is_finite, alpha = mask_divergent_shape(gamma, alpha)
    finite = build_log_gamma_power(gamma, alpha, -gamma) - gamma * pt.log(scale)
    return pt.switch(is_finite, finite, np.inf)


@register_power_integral(pm.InverseGamma)
def _integrate_inverse_gamma(gamma: float, alpha: Tensor, scale: Tensor) -> Tensor:
    return build_log_gamma_power(gamma, alpha, gamma) - gamma * pt.log(scale)


@register_power_integral(pm.Weibull)
def _integrate_weibull(gamma: float, alpha: Tensor, scale: Tensor) -> Tensor:
    is_finite, alpha = mask_divergent_shape(gamma, alpha)
    shape = 1 + gamma - gamma / alpha
    finite = pt.gammaln(shape) - shape * np.log1p(gamma) + gamma * pt.log(alpha / scale)
    return pt.switch(is_finite, finite, np.inf)


@register_power_integral(pm.Wald)
def _integrate_wald(gamma: float, mu: Tensor, lam: Tensor, shift: Tensor) -> Tensor:
    phi = lam / mu
    bessel = build_log_bessel_ke((1 + 3 * gamma) / 2, (1 + gamma) * phi)
    return bessel + LOG_2 + (1 + gamma) / 2 * (pt.log(phi) - LOG_2PI) - gamma * pt.log(mu)


@register_power_integral(pm.Pareto)
def _integrate_pareto(gamma: float, alpha: Tensor, scale: Tensor) -> Tensor:
    return gamma * pt.log(alpha / scale) - pt.log1p(gamma + gamma / alpha)


@register_power_integral(Lomax)
def _integrate_lomax(gamma: float, scale: Tensor, alpha: Tensor) -> Tensor:
    return _integrate_pareto(gamma, alpha, scale)


@register_power_integral(SymmetricLomax)
def _integrate_symmetric_lomax(gamma: float, mu: Tensor, scale: Tensor, alpha: Tensor) -> Tensor:
    return _integrate_pareto(gamma, alpha, 2 * scale)


@register_power_integral(pm.Beta)
def _integrate_beta(gamma: float, alpha: Tensor, beta: Tensor) -> Tensor:
    finite_at_0, alpha = mask_divergent_shape(gamma, alpha)
    finite_at_1, beta = mask_divergent_shape(gamma, beta)
    return pt.switch(
        finite_at_0 & finite_at_1, _build_log_beta_power(gamma, alpha, beta, -gamma), np.inf
    )


@register_power_integral(pm.Kumaraswamy)
def _integrate_kumaraswamy(gamma: float, a: Tensor, b: Tensor) -> Tensor:
    finite_at_0, a = mask_divergent_shape(gamma, a)
    finite_at_1, b = mask_divergent_shape(gamma, b)
    left, right = 1 + gamma - gamma / a, (1 + gamma) * b - gamma
    log_beta = pt.gammaln(left) - build_log_rising_ratio(right, left) - left * pt.log(right)
    finite = gamma * pt.log(a) + (1 + gamma) * pt.log(b) + log_beta
    return pt.switch(finite_at_0 & finite_at_1, finite, np.inf)


@register_power_integral(pm.Uniform)
def _integrate_uniform(gamma: float, lower: Tensor, upper: Tensor) -> Tensor:
    return -gamma * pt.log(upper - lower)


@register_power_integral(pm.Triangular)
def _integrate_triangular(gamma: float, lower: Tensor, mode: Tensor, upper: Tensor) -> Tensor:
    return _integrate_uniform(gamma, lower, upper) + gamma * LOG_2 - np.log1p(gamma / 2)


@register_power_integral(pm.VonMises)
def _integrate_von_mises(gamma: float, mu: Tensor, kappa: Tensor) -> Tensor:
    bessels = build_log_bessel_i0e((1 + gamma) * kappa) - (1 + gamma) * build_log_bessel_i0e(kappa)
    return bessels - gamma * LOG_2PI


@register_power_integral(pm.Interpolated)
def _integrate_interpolated(gamma: float, points: Tensor, densities: Tensor, cdf: Tensor) -> Tensor:
    """Sum the integrals of the linear segments, whose ends PyMC stores as constants."""
    x, pdf = (np.asarray(each, dtype=float).ravel() for each in constant_fold([points, densities]))
    pdf = pdf / np.trapezoid(pdf, x)
    high, low = np.maximum(pdf[1:], pdf[:-1]), np.minimum(pdf[1:], pdf[:-1])
    with np.errstate(divide="ignore", invalid="ignore"):
        log_ratio = np.log(low / high)
        mean = np.expm1((2 + gamma) * log_ratio) / ((2 + gamma) * np.expm1(log_ratio))
    segments = np.diff(x) * high ** (1 + gamma) * np.where(low == high, 1, mean)
    return as_float64(np.log(segments.sum()))
