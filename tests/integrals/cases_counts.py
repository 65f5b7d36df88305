"""Power sums of counts, found by adding up every term.

The mass functions come from their recurrences, in extended precision, so that differences
of these sums are good references for gradients too.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from tests.integrals.case import Case

Extended = np.longdouble


def accumulate_ratios(ratios):
    """Return the mass function whose successive terms have these ratios."""
    log_ratios = np.log(ratios)
    mode = np.argmax(np.append(0, np.cumsum(log_ratios)))
    before = -np.cumsum(log_ratios[:mode][::-1])[::-1]
    q = np.exp(np.concatenate([before, [0], np.cumsum(log_ratios[mode:])]))
    return q / q.sum()


def find_count_range(mean, sd, high=np.inf):
    """Return all but the last of the integers that hold the mass of a nearly Normal count."""
    radius = 12 * sd + 60
    return np.arange(max(int(mean - radius), 0), min(int(mean + radius), high), dtype=Extended)


def compute_poisson(mu, k=None):
    k = find_count_range(mu, mu**0.5) if k is None else k
    return accumulate_ratios(Extended(mu) / (k + 1))


def compute_binomial(n, p, k=None):
    k = find_count_range(n * p, (n * p * (1 - p)) ** 0.5, high=n) if k is None else k
    return accumulate_ratios((n - k) / (k + 1) * Extended(p) / (1 - Extended(p)))


def compute_negative_binomial(mu, alpha, k=None):
    if k is None:
        scale = 1 + mu / alpha
        k = find_count_range(mu, (mu * scale) ** 0.5 + (3 * scale if alpha < 100 else 0))
    return accumulate_ratios((k + alpha) / (k + 1) * mu / (Extended(mu) + alpha))


def compute_beta_binomial(n, alpha, beta):
    k = np.arange(n, dtype=Extended)
    return accumulate_ratios((n - k) * (k + alpha) / ((k + 1) * (n - k - 1 + beta)))


def compute_hypergeometric(total, good, n):
    k = np.arange(max(0, n - total + good), min(n, good), dtype=Extended)
    return accumulate_ratios((good - k) * (n - k) / ((k + 1) * (total - good - n + k + 1)))


def compute_discrete_weibull(q, beta):
    k = np.arange(int((-40 / np.log(q)) ** (1 / beta)) + 5, dtype=Extended)
    return -np.diff(Extended(q) ** k**beta)


def list_counts(last):
    """Return the ``k`` that gives a mass function on 0 to ``last``."""
    return np.arange(int(last), dtype=Extended)


def inflate_zero(psi, q):
    return np.append(1 - Extended(psi) + psi * q[0], psi * q[1:])


def add_hurdle(psi, q):
    return np.append(1 - Extended(psi), psi * q[1:] / q[1:].sum())


def censor_masses(q, lower, upper):
    return np.concatenate([[q[: lower + 1].sum()], q[lower + 1 : upper], [q[upper:].sum()]])


def build_poisson_logp(k, mu):
    return pt.switch(k >= 0, k * pt.log(mu) - mu - pt.gammaln(k + 1), -np.inf)


def create_case(name, dist, points, mass):
    def compute_reference(gamma, *params):
        return np.log(np.sum(mass(*map(float, params)) ** (1 + Extended(gamma))))

    return Case(name, dist, points, lambda gamma, *params: float(compute_reference(gamma, *params)))


CASES = [
    create_case(
        "Poisson",
        pm.Poisson.dist,
        [(1e-6,), (0.3,), (1.0,), (7.0,), (160.0,), (3e4,), (1e8,)],
        compute_poisson,
    ),
    create_case(
        "Binomial",
        lambda p: pm.Binomial.dist(1000, p),
        [(1e-9,), (0.004,), (0.03,), (0.4,), (0.98,)],
        lambda p: compute_binomial(1000, p),
    ),
    create_case(
        "NegativeBinomial",
        lambda mu, alpha: pm.NegativeBinomial.dist(mu=mu, alpha=alpha),
        [(1e-6, 0.5), (3.0, 2.0), (20.0, 0.05), (40.0, 300.0), (900.0, 1.3), (1e8, 3e7)],
        compute_negative_binomial,
    ),
    create_case(
        "BetaBinomial",
        lambda alpha, beta: pm.BetaBinomial.dist(n=5000, alpha=alpha, beta=beta),
        [(0.05, 0.2), (0.4, 3.0), (1.5, 2.5), (60.0, 0.7), (4000.0, 900.0)],
        lambda alpha, beta: compute_beta_binomial(5000, alpha, beta),
    ),
    create_case(
        "DiscreteWeibull",
        pm.DiscreteWeibull.dist,
        [(0.3, 2.0), (0.8, 0.5), (0.99, 1.2)],
        compute_discrete_weibull,
    ),
    create_case(
        "ZeroInflatedPoisson",
        pm.ZeroInflatedPoisson.dist,
        [(0.7, 1e-6), (0.3, 2.0), (0.95, 400.0)],
        lambda psi, mu: inflate_zero(psi, compute_poisson(mu, list_counts(2 * mu + 60))),
    ),
    create_case(
        "ZeroInflatedBinomial",
        lambda psi, p: pm.ZeroInflatedBinomial.dist(psi, 400, p),
        [(0.7, 0.002), (0.3, 0.6)],
        lambda psi, p: inflate_zero(psi, compute_binomial(400, p, list_counts(400))),
    ),
    create_case(
        "ZeroInflatedNegativeBinomial",
        lambda psi, mu, alpha: pm.ZeroInflatedNegativeBinomial.dist(psi, mu=mu, alpha=alpha),
        [(0.7, 0.5, 3.0), (0.9, 200.0, 0.6)],
        lambda psi, mu, alpha: inflate_zero(psi, compute_negative_binomial(mu, alpha)),
    ),
    create_case(
        "HurdlePoisson",
        pm.HurdlePoisson.dist,
        [(0.7, 1e-3), (0.3, 2.0), (0.95, 400.0)],
        lambda psi, mu: add_hurdle(psi, compute_poisson(mu, list_counts(2 * mu + 60))),
    ),
    create_case(
        "HurdleNegativeBinomial",
        lambda psi, mu, alpha: pm.HurdleNegativeBinomial.dist(psi, mu=mu, alpha=alpha),
        [(0.7, 1e-3, 3.0), (0.9, 200.0, 0.6)],
        lambda psi, mu, alpha: add_hurdle(psi, compute_negative_binomial(mu, alpha)),
    ),
    create_case(
        "CustomDist[count]",
        lambda mu: pm.CustomDist.dist(mu, logp=build_poisson_logp, dtype="int64"),
        [(1e-3,), (7.0,), (600.0,), (5000.0,)],
        compute_poisson,
    ),
    create_case(
        "Truncated[Poisson]",
        lambda mu: pm.Truncated.dist(pm.Poisson.dist(mu), lower=900, upper=1500),
        [(500.0,), (880.0,), (1200.0,), (1600.0,)],
        lambda mu: compute_poisson(mu, np.arange(900, 1500, dtype=Extended)),
    ),
    create_case(
        "Censored[Poisson]",
        lambda mu: pm.Censored.dist(pm.Poisson.dist(mu), lower=2, upper=420),
        [(0.5,), (30.0,), (400.0,), (450.0,)],
        lambda mu: censor_masses(compute_poisson(mu, list_counts(1000)), 2, 420),
    ),
    create_case(
        "Mixture[Poisson]",
        lambda w, a, b: pm.Mixture.dist(pt.stack([w, 1 - w]), pm.Poisson.dist(pt.stack([a, b]))),
        [(0.3, 0.5, 4.0), (0.8, 900.0, 1010.0), (0.1, 3.0, 5000.0)],
        lambda w, a, b: (
            w * compute_poisson(a, list_counts(6500))
            + (1 - Extended(w)) * compute_poisson(b, list_counts(6500))
        ),
    ),
]
