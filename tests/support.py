"""Data and models that several test modules share."""

import json
from pathlib import Path

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import stats

import pymc_scoreprior as sp
from pymc_scoreprior.graph.tensors import INTERPRET

QUIET = {"cores": 1, "quiet": True, "compute_convergence_checks": False, "random_seed": 0}


def load(name):
    return np.loadtxt(Path(__file__).parent / "data" / f"{name}.csv", skiprows=1, delimiter=",")


def quantiles(n):
    return stats.norm.ppf((np.arange(n) + 0.5) / n)


def location_scale(y, **options):
    with pm.Model() as model:
        dist = pm.Normal.dist(sp.SymmetricLomax("mu"), sp.Lomax("sigma"))
        sp.Holder("y", dist, observed=y, **options)
    return model


def regression(table, **options):
    """Regress the last column on the others."""
    x = np.c_[np.ones(len(table)), table[:, :-1]]
    with pm.Model() as model:
        mu = x @ sp.SymmetricLomax("b", shape=x.shape[1])
        sp.Holder("y", pm.Normal.dist(mu, sp.Lomax("sigma")), observed=table[:, -1], **options)
    return model


def sample(model, draws=500, **options):
    return sp.sample(draws, model=model, **{"tune": 300, "chains": 2} | QUIET | options)


def median(idata, name):
    return idata.posterior[name].median(["chain", "draw"]).values


def assert_same_to_second_order(value, fast, plain, size, mode):
    """Compare the scalars ``value(fast, x)`` and ``value(plain, x)``, and two derivatives."""
    x, direction = pt.dvector(), np.random.default_rng(0).normal(size=size)

    def results(form, mode):
        total = value(form, x)
        gradient = pytensor.grad(total, x)
        outputs = [total, gradient, pytensor.grad(gradient @ direction, x)]
        return np.hstack(pytensor.function([x], outputs, mode=mode)(5 * direction))

    np.testing.assert_allclose(
        results(fast, mode), results(plain, INTERPRET), rtol=1e-9, atol=1e-13
    )


def read_record(idata, name="y"):
    """Return the record's entry for one likelihood."""
    return json.loads(idata.posterior.attrs["scoreprior"])["likelihoods"][name]


def get_excluded_rows(idata, name="y"):
    """Return the indices of the rows that the first mode leaves out altogether."""
    return np.flatnonzero(idata["contamination"][name][0] == np.inf).tolist()


def assert_is_ordinary(idata, name="y"):
    """Check that the sampled target is exactly the ordinary likelihood."""
    assert (idata["contamination"][name] == -np.inf).all()
    assert read_record(idata, name)["weight"] == 1


def assert_matches_normal(draws, mean, sd, *, sd_tolerance=0.12):
    """Compare draws with a Normal: the median within 0.25 sd, and the sd within a fraction."""
    lower, middle, upper = np.quantile(draws, stats.norm.cdf([-1, 0, 1]))
    assert abs(middle - mean) < 0.25 * sd
    assert abs((upper - lower) / (2 * sd) - 1) < sd_tolerance


def fit_least_squares(x, y):
    """Return the coefficients, their standard errors and the residual sd."""
    coefficients = np.linalg.lstsq(x, y)[0]
    sigma = np.linalg.norm(y - x @ coefficients) / np.sqrt(len(y) - x.shape[1])
    return coefficients, sigma * np.linalg.norm(np.linalg.pinv(x), axis=1), sigma
