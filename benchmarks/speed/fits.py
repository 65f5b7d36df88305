"""Compilation and whole fits. Each runs in a new process, on data that no cache has seen."""

import time

import arviz_stats
import numpy as np
import pymc as pm

import pymc_scoreprior as sp
from benchmarks.speed import problems
from models import eight_schools as schools

_OPTIONS = {"chains": 2, "cores": 1, "quiet": True, "random_seed": 0}


def _lowest_ess(idata, names=None):
    sizes = arviz_stats.ess(idata, var_names=names)
    return min(float(size.min()) for size in sizes.data_vars.values())


def _in_turn(function, cases, **options):
    """Return each case's median results over three rounds."""
    rounds = [[problems.in_new_process(function, *c, **options) for c in cases] for _ in range(3)]
    return np.median(rounds, axis=0)


def _compile_time(kind):
    model = problems.build(problems.normal, kind, 300, seed=None)
    start = time.perf_counter()
    model.logp_dlogp_function(ravel_inputs=True)._pytensor_function(np.zeros(4))
    return time.perf_counter() - start


def compilation():
    for cold in (True, False):
        ours, plain = _in_turn(_compile_time, [["ours"], ["plain"]], cold=cold)
        cache = "empty" if cold else "warm"
        print(
            f"Compiling, {cache} cache: {ours:.1f} s, {ours / plain:.2f} times the cost of Normal"
        )


def _fit(sampler, problem, kind, n):
    model = problems.build(problem, kind, n, seed=None)
    start = time.perf_counter()
    idata = sampler(model=model, **_OPTIONS)
    return time.perf_counter() - start, _lowest_ess(idata)


def small_models():
    for problem in (problems.normal, problems.poisson):
        cases = [(sampler, problem, "ours", 100) for sampler in (sp.sample, pm.sample)]
        ours, plain = _in_turn(_fit, cases)[:, 0]
        print(
            f"sample, {problem.__name__}: {ours:.1f} s, "
            f"{ours / plain:.2f} times the cost of pm.sample"
        )


def large_model():
    fits = [(pm.sample, "student"), (pm.sample, "ours"), (sp.sample, "ours")]
    results = _in_turn(_fit, [(sampler, problems.normal, kind, 100_000) for sampler, kind in fits])
    rates = results[:, 1] / results[:, 0]
    for (sampler, kind), (seconds, ess), ratio in zip(fits, results, rates / rates[0], strict=True):
        name = sampler.__module__.partition(".")[0]
        print(f"n=100000, {kind}, {name}: {seconds:.1f} s, ESS {ess:.0f}; {ratio:.2f}x Student-t")


def eight_schools():
    y, se = schools.SCHOOLS.to_numpy().T
    with pm.Model() as textbook:
        tau = pm.math.sqrt(sp.Lomax("variance"))
        theta = pm.Deterministic("theta", pm.Flat("mu") + tau * pm.Normal("z", shape=8))
        pm.Normal("y", theta, se, observed=y)
    for sampler, draws in [("nutpie", 50_000), ("pymc", 5000)]:
        rates = []
        for model in (textbook, schools.build_model()):
            options = {"nuts_sampler": sampler, "compute_convergence_checks": False} | _OPTIONS
            idata = pm.sample(draws, model=model, **options)
            ess, seconds = _lowest_ess(idata), idata.posterior.attrs["sampling_time"]
            rates.append(ess / seconds)
            print(
                f"Eight schools, {sampler}: a draw is worth {ess / 2 / draws:.2f} and takes "
                f"{idata.sample_stats['n_steps'].mean():.1f} gradients and "
                f"{1e6 * seconds / 2 / draws:.0f} us; {rates[-1] / rates[0]:.2f}x the textbook"
            )
