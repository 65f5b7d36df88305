"""Posteriors on a grid, and independent draws from them, for the tests of the priors' analysis."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
from arviz_base import from_dict
from scipy import special, stats

import pymc_scoreprior as sp

LOG_STEP = 0.005
SIZES = np.exp(np.arange(-35, 35, LOG_STEP))
SIGNED_SIZES = np.r_[-SIZES[::-1], SIZES]


def compute_log_prior_mass(values, scale=1.0):
    """Return the Lomax mass of each cell of `SIZES`, or the symmetric one of `SIGNED_SIZES`."""
    log_mass = stats.lomax.logpdf(abs(values), 1, scale=scale) + np.log(abs(values) * LOG_STEP)
    return log_mass - np.log(2) * (values[0] < 0)


def compute_grid_cdf(values, log_mass, points):
    return np.interp(points, values, special.softmax(log_mass).cumsum())


def draw_from_grid(values, log_mass, rng, count=4000):
    cdf = special.softmax(log_mass).cumsum()
    return np.interp(rng.random(count), cdf, values)


def build_idata(**draws):
    """Return draws with one sample axis as a result with four chains."""
    chains = {name: values.reshape(4, -1, *values.shape[1:]) for name, values in draws.items()}
    return from_dict({"posterior": chains})


@dataclass(frozen=True)
class MetaAnalysis:
    """Normal effects with a flat mean and `Lomax(scale=1)` on their variance."""

    effects: np.ndarray
    errors: np.ndarray

    def build_model(self):
        with pm.Model() as model:
            variance = sp.Lomax("tau2")
            pm.Deterministic("tau", pm.math.sqrt(variance))
            sd = pm.math.sqrt(variance + self.errors**2)
            pm.Normal("y", pm.Flat("mu"), sd, observed=self.effects)
        return model

    def compute_mean_posterior(self, variance):
        precisions = 1 / (variance[:, None] + self.errors**2)
        total = precisions.sum(axis=1)
        return stats.norm(precisions @ self.effects / total, total**-0.5)

    def compute_log_likelihood(self, variance):
        """Return the log-likelihood with the mean integrated out."""
        mean = self.compute_mean_posterior(variance)
        sd = np.sqrt(variance[:, None] + self.errors**2)
        log_density = stats.norm.logpdf(self.effects, mean.mean()[:, None], sd).sum(axis=1)
        return log_density + np.log(mean.std())

    def compute_log_mass(self, scale=1.0):
        return self.compute_log_likelihood(SIZES) + compute_log_prior_mass(SIZES, scale)

    def draw_posterior(self, seed=0):
        rng = np.random.default_rng(seed)
        variance = draw_from_grid(SIZES, self.compute_log_mass(), rng)
        mu = self.compute_mean_posterior(variance).rvs(random_state=rng)
        return build_idata(tau2=variance, tau=np.sqrt(variance), mu=mu)


# Rubin (1981).
SCHOOLS = MetaAnalysis(
    np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
)
