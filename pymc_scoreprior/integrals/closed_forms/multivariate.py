"""Closed forms of the log power integral for multivariate densities."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.integrals.closed_forms.continuous import (
    integrate_standard_normal,
    integrate_standard_student_t,
)
from pymc_scoreprior.integrals.registry import register_power_integral
from pymc_scoreprior.integrals.special_functions import build_log_gamma_power, mask_divergent_shape


def _get_dimension(parameter: Tensor) -> Tensor:
    return parameter.shape[-1].astype(parameter.dtype)


def build_half_log_det(matrix: Tensor) -> Tensor:
    """Return half the log determinant of a positive definite ``matrix``."""
    # The logp takes the same factor, so the compiled graph holds it once.
    factor = pt.linalg.cholesky(matrix, lower=True)
    return pt.log(pt.diagonal(factor, axis1=-2, axis2=-1)).sum(-1)


@register_power_integral(pm.MvNormal)
def _integrate_mv_normal(gamma: float, mu: Tensor, cov: Tensor) -> Tensor:
    return _get_dimension(cov) * integrate_standard_normal(gamma) - gamma * build_half_log_det(cov)


@register_power_integral(pm.MvStudentT)
def _integrate_mv_student_t(gamma: float, nu: Tensor, mu: Tensor, scale: Tensor) -> Tensor:
    return integrate_standard_student_t(
        gamma, nu, _get_dimension(scale)
    ) - gamma * build_half_log_det(scale)


@register_power_integral(pm.Dirichlet)
def _integrate_dirichlet(gamma: float, a: Tensor) -> Tensor:
    is_finite, a = mask_divergent_shape(gamma, a)
    total = build_log_gamma_power(gamma, a.sum(-1), -gamma * _get_dimension(a))
    return pt.switch(
        is_finite.all(-1), build_log_gamma_power(gamma, a, -gamma).sum(-1) - total, np.inf
    )
