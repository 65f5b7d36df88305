"""Regressions with three predictors, and a mixture, each with our likelihood or a peer's."""

import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import expit

import pymc_scoreprior as sp
from benchmarks import peers

B = np.array([0.3, -0.2, 0.1])


def _add_linear_predictor(n, rng):
    x = rng.normal(size=(n, 3))
    return x @ B, x @ pm.Normal("b", B, 1, shape=3)


def normal(kind, n, rng):
    (truth, mu), sigma = _add_linear_predictor(n, rng), pm.HalfNormal("sigma")
    y = rng.normal(truth)
    if kind == "ours":
        sp.Holder("y", pm.Normal.dist(mu, sigma), observed=y)
    elif kind == "hand":
        pm.Potential("y", peers.build_normal_score(y, mu, sigma))
    elif kind == "density power":
        pm.Potential("y", peers.build_normal_density_power_sum(y, mu, sigma))
    elif kind == "student":
        pm.StudentT("y", 4, mu=mu, sigma=sigma, observed=y)
    else:
        pm.Normal("y", mu, sigma, observed=y)


def poisson(kind, n, rng, intercept=2.0):
    truth, eta = _add_linear_predictor(n, rng)
    y = rng.poisson(np.exp(intercept + truth))
    if kind == "ours":
        sp.Holder("y", pm.Poisson.dist(pt.exp(intercept + eta)), observed=y)
    elif kind == "hand":
        pm.Potential("y", peers.build_poisson_score(y, intercept + eta))
    else:
        pm.Poisson("y", pt.exp(intercept + eta), observed=y)


def large_poisson(kind, n, rng):
    """The peer keeps its small means, since 100 terms are too few for ours."""
    poisson(kind, n, rng, 12.0 if kind == "ours" else 2.0)


def negative_binomial(kind, n, rng):
    (truth, eta), alpha = _add_linear_predictor(n, rng), 5 * pm.HalfNormal("alpha")
    mu = np.exp(2 + truth)
    y, max_mu = rng.negative_binomial(5, 5 / (5 + mu)), mu.max()
    if kind == "ours":
        sp.Holder("y", pm.NegativeBinomial.dist(pt.exp(2 + eta), alpha), observed=y)
    else:
        term_count = int(max_mu + 4 * np.sqrt(max_mu + max_mu**2 / 5) + 8 * (1 + max_mu / 5))
        pm.Potential("y", peers.build_negative_binomial_score(y, 2 + eta, alpha, term_count))


def binomial(kind, n, rng):
    (truth, eta), trials = _add_linear_predictor(n, rng), rng.integers(10, 101, n)
    y = rng.binomial(trials, expit(truth))
    if kind == "ours":
        sp.Holder("y", pm.Binomial.dist(trials, logit_p=eta), observed=y)
    else:
        pm.Potential("y", peers.build_binomial_score(y, trials, eta))


def mixture(kind, n, rng):
    centres = np.array([-9.0, -3, 3, 9])
    y = rng.normal(rng.choice(centres, n))
    w, mu = pm.Dirichlet("w", np.ones(4)), pm.Normal("mu", centres)
    sigma = pm.HalfNormal("sigma", shape=4)
    if kind == "ours":
        sp.Holder("y", pm.NormalMixture.dist(w, mu, sigma), observed=y)
    else:
        pm.Potential("y", peers.build_normal_mixture_score(y, w, mu, sigma))


def build(problem, kind, n, seed=0):
    with pm.Model() as model:
        problem(kind, n, np.random.default_rng(seed))
    return model


def in_new_process(function, *args, cold=False):
    """Call a function in a new interpreter, whose compilation cache is empty if ``cold``."""
    with tempfile.TemporaryDirectory() as cache:
        flags = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache}
        with (
            mock.patch.dict(os.environ, flags if cold else {}),
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            return pool.submit(function, *args).result()
