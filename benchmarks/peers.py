"""Scores as a competent user would write them by hand, for ``pm.Potential``.

Each gamma-score is ``n / gamma * log(mean(q**gamma / I**(gamma / (1 + gamma))))``, which is the
pseudo-likelihood of ``Holder`` at ``weight=1`` where its penalty is zero. Terms that depend only
on the data are computed once, in NumPy, and terms that the observations share are outside the sums.
"""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import special

GAMMA = 0.5
POWER = 1 + GAMMA


def _build_gamma_score(
    y: np.ndarray, log_q: TensorVariable, log_integral: TensorVariable
) -> TensorVariable:
    return len(y) / GAMMA * pt.log(pt.exp(GAMMA * (log_q - log_integral / POWER)).mean())


def _build_log_power_sum(log_mass: TensorVariable) -> TensorVariable:
    return pt.log(pt.exp(POWER * log_mass).sum(axis=-1))


def build_poisson_score(
    y: np.ndarray, log_mu: TensorVariable, term_count: int = 100
) -> TensorVariable:
    """Poisson regression. With 100 terms the sum is accurate for means up to about 60."""

    def build_log_pmf(k: np.ndarray, log_mu: TensorVariable) -> TensorVariable:
        return k * log_mu - pt.exp(log_mu) - special.gammaln(k + 1)

    k = np.arange(term_count, dtype=float)
    return _build_gamma_score(
        y, build_log_pmf(y, log_mu), _build_log_power_sum(build_log_pmf(k, log_mu[:, None]))
    )


def build_negative_binomial_score(
    y: np.ndarray, log_mu: TensorVariable, alpha: TensorVariable, term_count: int
) -> TensorVariable:
    """NegativeBinomial regression with one ``alpha``.

    An error of 1e-6 takes about ``mu + 4 sd + 8 (1 + mu / alpha)`` terms, at the largest mean.
    """

    def build_log_pmf(k: np.ndarray, log_mu: TensorVariable) -> TensorVariable:
        log_total = pt.log(alpha + pt.exp(log_mu))
        log_choose = pt.gammaln(k + alpha) - pt.gammaln(alpha) - special.gammaln(k + 1)
        return log_choose + alpha * (pt.log(alpha) - log_total) + k * (log_mu - log_total)

    k = np.arange(term_count, dtype=float)
    return _build_gamma_score(
        y, build_log_pmf(y, log_mu), _build_log_power_sum(build_log_pmf(k, log_mu[:, None]))
    )


def build_binomial_score(
    y: np.ndarray, trials: np.ndarray | int, logit_p: TensorVariable
) -> TensorVariable:
    """Binomial regression, summed exactly up to the largest number of trials."""

    def build_log_pmf(k: np.ndarray, n: np.ndarray, logit_p: TensorVariable) -> TensorVariable:
        # It is -inf where k > n, so those terms vanish.
        log_choose = special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
        return log_choose + k * logit_p - n * pt.softplus(logit_p)

    n = np.asarray(trials, dtype=float)
    log_integral = _build_log_power_sum(
        build_log_pmf(np.arange(n.max() + 1), n[..., None], logit_p[:, None])
    )
    return _build_gamma_score(y, build_log_pmf(y, n, logit_p), log_integral)


def build_normal_mixture_score(
    y: np.ndarray,
    w: TensorVariable,
    mu: TensorVariable,
    sigma: TensorVariable,
    node_count: int = 400,
) -> TensorVariable:
    """A mixture of Normals that all observations share, integrated by the trapezoid rule.

    An error of 1e-6 takes nodes no further apart than half the smallest ``sigma``.
    """

    def build_density(x: np.ndarray | TensorVariable) -> TensorVariable:
        z = (x[:, None] - mu) / sigma
        return (w / (sigma * np.sqrt(2 * np.pi)) * pt.exp(-(z**2) / 2)).sum(axis=-1)

    low, high = (mu - 6 * sigma).min(), (mu + 6 * sigma).max()
    step = (high - low) / (node_count - 1)
    integral = step * (build_density(low + step * np.arange(node_count)) ** POWER).sum()
    # The floor keeps the gradient finite at an outlier, whose density underflows.
    return _build_gamma_score(y, pt.log(build_density(y) + 1e-300), pt.log(integral))


def build_normal_score(y: np.ndarray, mu: TensorVariable, sigma: TensorVariable) -> TensorVariable:
    """Normal regression with one ``sigma``, up to a constant."""
    mean_power = pt.exp(-GAMMA / 2 * ((y - mu) / sigma) ** 2).mean()
    return len(y) * (pt.log(mean_power) / GAMMA - pt.log(sigma) / POWER)


def build_normal_density_power_sum(
    y: np.ndarray, mu: TensorVariable, sigma: TensorVariable
) -> TensorVariable:
    """Normal regression by the sum of ``q**gamma / gamma - I / (1 + gamma)`` (Basu et al., 1998).

    It is ``-n S / (gamma (1 + gamma))`` for ``DensityPowerScore``, with no logarithm or penalty.
    """
    kernel_sum = pt.exp(-GAMMA / 2 * ((y - mu) / sigma) ** 2).sum()
    return (np.sqrt(2 * np.pi) * sigma) ** -GAMMA * (kernel_sum / GAMMA - len(y) / POWER**1.5)
