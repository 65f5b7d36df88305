"""Families with a closed form, against quadrature or summation of their densities."""

import mpmath as mp
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import integrate, special, stats

from pymc_scoreprior.priors import Lomax, SymmetricLomax
from tests.integrals.case import Case


def integrate_scipy(family, kinks=lambda *params: (), fold=1):
    """Integrate a SciPy density. `fold=2` folds it onto half its support; `1 / 2` mirrors it."""

    def compute_reference(gamma, *params):
        dist = family(*params)
        edges = np.unique([*dist.support(), *dist.ppf([0.01, 0.4, 0.99]), *kinks(*params)])
        width = dist.ppf(0.75) - dist.ppf(0.25)
        with np.errstate(all="ignore"):
            pieces = integrate.tanhsinh(
                lambda x: np.nan_to_num(dist.pdf(width * x) ** (1 + gamma), posinf=0),
                edges[:-1] / width,
                edges[1:] / width,
                minlevel=6,
                maxlevel=6,
            )
        return np.log(width * pieces.integral.sum()) + gamma * np.log(fold)

    return compute_reference


def sum_masses(masses):
    return lambda gamma, *params: np.log(np.sum(np.asarray(masses(*params)) ** (1 + gamma)))


@mp.workdps(30)
def integrate_mpmath(gamma, evaluate_logs, centre, width):
    """Integrate over all t. `evaluate_logs(t)` returns the log kernel and log Jacobian."""
    power, step = 1 + mp.mpf(gamma), mp.mpf(1) / 20
    log_kernel_at_centre, log_jacobian_at_centre = evaluate_logs(mp.mpf(centre))
    mass = powered = 0
    for direction in (1, -1):
        u = direction * step / 2
        while True:
            cosh, sinh = mp.cosh(u), mp.sinh(u)
            log_kernel, log_jacobian = evaluate_logs(centre + width * sinh)
            plain = cosh * mp.exp(
                log_kernel - log_kernel_at_centre + log_jacobian - log_jacobian_at_centre
            )
            raised = plain * mp.exp(gamma * (log_kernel - log_kernel_at_centre))
            mass, powered, u = mass + plain, powered + raised, u + direction * step
            if plain + raised < 1e-18:
                break
    return float(
        mp.log(powered)
        - power * mp.log(mass)
        - gamma * (log_jacobian_at_centre + mp.log(width * step))
    )


def add_divergence(reference, *shapes):
    """Return inf where one of the indexed shapes makes the power at an endpoint -1 or less."""

    def check_shapes(gamma, *params):
        diverges = any((params[i] - 1) * (1 + gamma) <= -1 for i in shapes)
        return np.inf if diverges else reference(gamma, *params)

    return check_shapes


def integrate_gamma(gamma, alpha, rate):
    def evaluate_logs(t):
        return alpha * t - t - rate * mp.exp(t), t

    return integrate_mpmath(gamma, evaluate_logs, np.log(alpha / rate), min(1, alpha**-0.5))


def integrate_inverse_gamma(gamma, alpha, scale):
    def evaluate_logs(t):
        return -alpha * t - t - scale * mp.exp(-t), t

    return integrate_mpmath(gamma, evaluate_logs, np.log(scale / alpha), min(1, alpha**-0.5))


def integrate_beta(gamma, a, b, extra_dimensions=0):
    """With `extra_dimensions`, the first break of a Dirichlet's stick."""

    def evaluate_logs(t):
        log_rest = -mp.log1p(mp.exp(t))
        log_x = t + log_rest
        log_kernel = a * log_x - log_x + b * log_rest - (1 + extra_dimensions) * log_rest
        return log_kernel, log_x + (1 + extra_dimensions) * log_rest

    return integrate_mpmath(gamma, evaluate_logs, np.log(a / b), min(1, (1 / a + 1 / b) ** 0.5))


def integrate_dirichlet(gamma, a, b, c):
    return integrate_beta(gamma, a, b + c, extra_dimensions=1) + integrate_beta(gamma, b, c)


def integrate_kumaraswamy(gamma, a, b):
    def evaluate_logs(t):
        log_x = -mp.log1p(mp.exp(-t))
        return (a - 1) * log_x + (b - 1) * mp.log(-mp.expm1(a * log_x)), 2 * log_x - t

    return integrate_mpmath(
        gamma, evaluate_logs, special.logit((1 - 0.5 ** (1 / b)) ** (1 / a)), 0.5
    )


def integrate_skew_t(gamma, a, b, sigma):
    """Integrate over t, with ``x = sigma sqrt(a + b) sinh(t)``."""

    def evaluate_logs(t):
        log_cosh = mp.log(mp.cosh(t))
        log_kernel = (a + 0.5) * (t - log_cosh) - (b + 0.5) * (t + log_cosh)
        return log_kernel, log_cosh + np.log(sigma * np.sqrt(a + b))

    return integrate_mpmath(gamma, evaluate_logs, np.log(a / b) / 2, 0.5)


def integrate_elliptical(gamma, scale, nu=None):
    """Integrate a Normal, or with `nu` a Student-t, over the log of the radius."""
    d = len(scale)
    log_surface = np.log(2 * np.pi ** (d / 2) / special.gamma(d / 2) * np.linalg.det(scale) ** 0.5)

    def evaluate_logs(t):
        square = mp.exp(2 * t)
        log_kernel = -square / 2 if nu is None else -(nu + d) / 2 * mp.log1p(square / nu)
        return log_kernel, d * t + log_surface

    return integrate_mpmath(gamma, evaluate_logs, 0.0, 0.5)


def build_covariance(s, t, rho, stack=np.array):
    rows = [[s * s, rho * s * t, 0.1 * s], [rho * s * t, t * t, 0 * t], [0.1 * s, 0 * t, 2 + 0 * t]]
    return stack([stack(row) for row in rows])


def sum_ordered(noise):
    return sum_masses(
        lambda eta, low, high: np.diff(noise.cdf(np.array([-np.inf, low, high, np.inf]) - eta))
    )


def create_truncated_normal(mu, sigma, lower=-np.inf, upper=np.inf):
    return stats.truncnorm((lower - mu) / sigma, (upper - mu) / sigma, mu, sigma)


def sum_geometric(gamma, p):
    with mp.workdps(30):
        p = mp.mpf(p)
        # Shanks' transformation finds the limit from the first few partial sums.
        terms = [(p * (1 - p) ** k) ** (1 + mp.mpf(gamma)) for k in range(3)]
        return float(mp.log(mp.shanks(list(np.cumsum(terms)))[-1][-1]))


LOCATION_SCALE = [(0.0, 1.0), (2e-6, 1e-6), (-3e5, 1e6)]
SCALES = [(0.7,), (1e-6,), (1e6,)]
TAILS = [(1.0, 1.0), (0.5, 1e-4), (40.0, 1e4)]
# At gamma = 0.5 the integral diverges for a shape of 1/3 or less.
TWO_SHAPES = [(2.0, 3.0), (0.35, 0.4), (0.2, 2.0), (2.0, 1 / 3)]
CUTPOINTS = [(0.3, -1.0, 2.0), (5.0, -1.0, 0.5), (0.0, 0.1, 0.11)]

CASES = [
    Case("Normal", pm.Normal.dist, LOCATION_SCALE, integrate_scipy(stats.norm)),
    Case("Cauchy", pm.Cauchy.dist, LOCATION_SCALE, integrate_scipy(stats.cauchy)),
    Case("Logistic", pm.Logistic.dist, LOCATION_SCALE, integrate_scipy(stats.logistic)),
    Case("Gumbel", pm.Gumbel.dist, LOCATION_SCALE, integrate_scipy(stats.gumbel_r)),
    Case("Moyal", pm.Moyal.dist, LOCATION_SCALE, integrate_scipy(stats.moyal)),
    Case(
        "Laplace", pm.Laplace.dist, LOCATION_SCALE, integrate_scipy(stats.laplace, lambda m, b: [m])
    ),
    Case("HalfNormal", pm.HalfNormal.dist, SCALES, integrate_scipy(lambda s: stats.halfnorm(0, s))),
    Case(
        "HalfCauchy", pm.HalfCauchy.dist, SCALES, integrate_scipy(lambda s: stats.halfcauchy(0, s))
    ),
    Case(
        "Exponential", pm.Exponential.dist, SCALES, integrate_scipy(lambda r: stats.expon(0, 1 / r))
    ),
    Case(
        "AsymmetricLaplace",
        lambda kappa, mu, b: pm.AsymmetricLaplace.dist(kappa=kappa, mu=mu, b=b),
        [(2.0, 1.0, 3.0), (0.05, -4.0, 1e-3)],
        integrate_scipy(
            lambda k, mu, b: stats.laplace_asymmetric(k, mu, 1 / b), lambda k, mu, b: [mu]
        ),
    ),
    Case(
        "TruncatedNormal",
        lambda mu, sigma, a, b: pm.TruncatedNormal.dist(mu, sigma, lower=a, upper=b),
        [
            (0.5, 2.0, -1.0, 3.0),
            (0.0, 1.0, -1.0, 1.0),
            (0.0, 1.0, 18.0, 18.1),
            (45.0, 1.0, -2.0, 3.0),
            (0.2, 30.0, 0.0, 1.0),
        ],
        integrate_scipy(create_truncated_normal),
    ),
    Case(
        "TruncatedNormal [lower bound]",
        lambda mu, sigma: pm.TruncatedNormal.dist(mu, sigma, lower=0),
        [(1.0, 2.0), (0.0, 1.0), (-50.0, 1.0), (50.0, 1.0)],
        integrate_scipy(
            lambda mu, sigma: create_truncated_normal(mu, sigma, 0), lambda mu, s: [max(mu - 9, 0)]
        ),
    ),
    Case(
        "LogNormal",
        pm.LogNormal.dist,
        [(0.3, 0.8), (-9.0, 0.01), (9.0, 3.0)],
        integrate_scipy(lambda mu, sigma: stats.lognorm(sigma, 0, np.exp(mu))),
    ),
    Case(
        "StudentT",
        lambda nu, sigma: pm.StudentT.dist(nu, mu=3, sigma=sigma),
        [(4.0, 2.0), (0.3, 1e-6), (23.0, 1.0), (25.0, 1e6), (1e3, 1.0), (1e12, 1.0)],
        lambda gamma, nu, sigma: integrate_elliptical(gamma, [[sigma**2]], nu),
    ),
    Case(
        "HalfStudentT",
        lambda nu, sigma: pm.HalfStudentT.dist(nu, sigma=sigma),
        TAILS,
        integrate_scipy(lambda nu, sigma: stats.t(nu, 0, sigma), fold=2),
    ),
    Case(
        "SkewStudentT [shapes]",
        lambda a, b, sigma: pm.SkewStudentT.dist(a, b, mu=1, sigma=sigma),
        [(3.0, 2.0, 0.5), (2.5, 30.0, 100.0)],
        integrate_skew_t,
    ),
    Case(
        "Gamma",
        pm.Gamma.dist,
        [(2.0, 4.0), (0.34, 1e-6), (11.0, 1e6), (1e8, 3.0), (1 / 3, 1.0), (0.1, 1.0)],
        add_divergence(integrate_gamma, 0),
    ),
    Case(
        "InverseGamma",
        pm.InverseGamma.dist,
        [(3.0, 2.0), (0.05, 1e-6), (1e8, 1e6)],
        integrate_inverse_gamma,
    ),
    Case(
        "Weibull",
        pm.Weibull.dist,
        [(1.5, 2.0), (0.6, 1e-4), (30.0, 1e4), (1 / 3, 1.0), (0.2, 1.0)],
        add_divergence(integrate_scipy(lambda alpha, beta: stats.weibull_min(alpha, 0, beta)), 0),
    ),
    Case(
        "Wald",
        lambda mu, lam: pm.Wald.dist(mu=mu, lam=lam),
        [(1.0, 2.0), (100.0, 0.01), (0.01, 100.0)],
        integrate_scipy(lambda mu, lam: stats.invgauss(mu / lam, 0, lam)),
    ),
    Case(
        "Pareto", pm.Pareto.dist, TAILS, integrate_scipy(lambda alpha, m: stats.pareto(alpha, 0, m))
    ),
    Case(
        "Lomax",
        lambda alpha, scale: Lomax.dist(scale=scale, alpha=alpha),
        TAILS,
        integrate_scipy(lambda alpha, scale: stats.lomax(alpha, 0, scale)),
    ),
    Case(
        "SymmetricLomax",
        lambda alpha, scale: SymmetricLomax.dist(mu=2, scale=scale, alpha=alpha),
        TAILS,
        integrate_scipy(lambda alpha, scale: stats.lomax(alpha, 0, scale), fold=1 / 2),
    ),
    Case(
        "Beta",
        pm.Beta.dist,
        [*TWO_SHAPES, (1e8, 3e7), (1.5, 1e6)],
        add_divergence(integrate_beta, 0, 1),
    ),
    Case(
        "Kumaraswamy",
        pm.Kumaraswamy.dist,
        [*TWO_SHAPES, (5.0, 1e4)],
        add_divergence(integrate_kumaraswamy, 0, 1),
    ),
    Case(
        "Uniform",
        pm.Uniform.dist,
        [(-1.0, 3.0), (0.0, 1e6)],
        integrate_scipy(lambda a, b: stats.uniform(a, b - a)),
    ),
    Case(
        "Triangular",
        lambda a, c, b: pm.Triangular.dist(lower=a, c=c, upper=b),
        [(-1.0, 0.5, 3.0), (0.0, 9e3, 1e4)],
        integrate_scipy(
            lambda a, c, b: stats.triang((c - a) / (b - a), a, b - a), lambda a, c, b: [c]
        ),
    ),
    Case(
        "VonMises",
        lambda kappa: pm.VonMises.dist(1.0, kappa),
        [(2.0,), (1e-3,), (20.0,), (30.0,), (1e5,)],
        integrate_scipy(stats.vonmises_line),
    ),
    Case(
        "MvNormal",
        lambda *args: pm.MvNormal.dist(np.ones(3), build_covariance(*args, pt.stack)),
        [(1.0, 2.0, 0.3), (1e-3, 1e3, -0.95)],
        lambda gamma, *args: integrate_elliptical(gamma, build_covariance(*args)),
    ),
    Case(
        "MvStudentT",
        lambda nu, s: pm.MvStudentT.dist(nu, mu=np.ones(3), scale=s * build_covariance(1, 2, 0.3)),
        [(4.0, 1.0), (0.5, 1e-3), (1e10, 1e3)],
        lambda gamma, nu, s: integrate_elliptical(gamma, s * build_covariance(1, 2, 0.3), nu),
    ),
    Case(
        "Dirichlet",
        lambda *a: pm.Dirichlet.dist(pt.stack(a)),
        [(2.0, 0.4, 5.0), (1e6, 3e6, 20.0), (2.0, 0.2, 5.0)],
        add_divergence(integrate_dirichlet, 0, 1, 2),
    ),
    Case(
        "Bernoulli",
        lambda logit: pm.Bernoulli.dist(logit_p=logit),
        [(0.0,), (1.3,), (-12.0,), (40.0,), (-800.0,)],
        sum_masses(lambda logit: special.expit([logit, -logit])),
    ),
    Case(
        "Categorical",
        lambda *logits: pm.Categorical.dist(logit_p=pt.stack(logits)),
        [(0.1, -1.0, 2.0), (-800.0, 1.0, 9.0)],
        sum_masses(lambda *logits: special.softmax(logits)),
    ),
    Case(
        "OrderedLogistic",
        lambda eta, *cuts: pm.OrderedLogistic.dist(eta, pt.stack(cuts)),
        CUTPOINTS,
        sum_ordered(stats.logistic),
    ),
    Case(
        "OrderedProbit",
        lambda eta, *cuts: pm.OrderedProbit.dist(eta, pt.stack(cuts)),
        CUTPOINTS,
        sum_ordered(stats.norm),
    ),
    Case("Geometric", pm.Geometric.dist, [(0.3,), (0.5,), (1e-8,), (0.999,)], sum_geometric),
    Case(
        "DiscreteUniform",
        lambda unused: pm.DiscreteUniform.dist(-2, 126),
        [(1.0,)],
        sum_masses(lambda unused: stats.randint(-2, 127).pmf(np.arange(-9, 200))),
    ),
]
