"""Time and memory of each public function as the data grow, and the cost of importing."""

import re
import subprocess
import sys
import time
from pathlib import Path

import arviz_stats
import matplotlib
import numpy as np
import pandas as pd
import pymc as pm
from arviz_base import from_dict

import pymc_scoreprior as sp
from benchmarks.speed import problems


def _draws(n, count):
    noise = np.random.default_rng(0).normal(size=(4, count // 4, 4)) / np.sqrt(n)
    return from_dict({"posterior": {"b": problems.B + noise[..., :3], "sigma": 1 + noise[..., 3]}})


def _arviz_loo(model, idata):
    pm.compute_log_likelihood(idata, model=model, progressbar=False)
    arviz_stats.loo(idata, pointwise=True)


# Each takes the model and its draws. Those named in `_ORDINARY` get a Normal likelihood.
_CALLS = {
    "robustify": lambda model, idata: sp.robustify(model).logp(),
    "sample": lambda model, idata: sp.sample(10, tune=10, chains=1, model=model, quiet=True),
    "estimate": lambda model, idata: sp.estimate(model),
    "select_gamma": lambda model, idata: sp.select_gamma(model),
    "influence": lambda model, idata: sp.influence(np.linspace(-9, 9, 50), model),
    "outliers": lambda model, idata: sp.outliers(idata, model),
    "summary": lambda model, idata: sp.summary(idata, model),
    "loo": lambda model, idata: sp.loo(idata, model),
    "loo, 400 draws": lambda model, idata: sp.loo(idata.isel(draw=slice(100)), model),
    "ArviZ's loo": _arviz_loo,
}
_ORDINARY = {"robustify", "ArviZ's loo"}
_USUAL = (300, 100_000, 1_000_000)
_SIZES = {"loo": (300, 10_000, 100_000), "loo, 400 draws": _USUAL[1:], "ArviZ's loo": (300, 10_000)}


def _measure(name, n):
    model = problems.build(problems.normal, "plain" if name in _ORDINARY else "ours", n, seed=None)
    idata, start = _draws(n, 4000), time.perf_counter()
    _CALLS[name](model, idata)
    seconds = time.perf_counter() - start
    # Linux only. `getrusage` would include the peak of the parent process.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return seconds, int(peak) / 2**20


def analysis():
    for name in _CALLS:
        for n in _SIZES.get(name, _USUAL):
            seconds, memory = problems.in_new_process(_measure, name, n)
            print(f"{name}, n={n}: {seconds:.1f} s, {memory:.2f} GB at peak", flush=True)


def _timed(call, *args):
    start = time.perf_counter()
    call(*args)
    return f"{time.perf_counter() - start:.2f}"


def _draw(plot, *args):
    plot(*args).figure.canvas.draw()


def _small_functions():
    """Yield the functions that need no fit. Each takes positive numbers."""
    score, options = sp.GammaScore(0.5), {"convex": lambda v: v**-2 + v**2}
    yield "Lomax draws", lambda x: pm.draw(sp.Lomax.dist(x))
    yield "SymmetricLomax logp", lambda x: pm.logp(sp.SymmetricLomax.dist(), x).eval()
    yield "solve_score", lambda x: sp.solve_score(**options)
    yield "scale_for", lambda x: sp.scale_for(sp.ScorePrior, mass=0.9, below=3, **options)
    yield "ScorePrior draws", lambda x: pm.draw(sp.ScorePrior.dist(scale=x, **options))
    yield "ScorePrior logp", lambda x: pm.logp(sp.ScorePrior.dist(**options), x).eval()
    yield "local_score", lambda x: sp.local_score(sp.Lomax.dist(), x, **options).eval()
    yield "power_integral", lambda x: sp.power_integral(pm.Poisson.dist(x), 0.5).eval()
    yield "score", lambda x: score(pm.Gamma.dist(2, 1), x).eval()
    yield "divergence", lambda x: score.divergence(pm.Gamma.dist(2, 1), sp.Lomax.dist()).eval()
    yield (
        "plot_weights",
        lambda x: _draw(sp.plot_weights, pd.DataFrame({"weight": np.exp(-x), "outlier": x > 6})),
    )


def small_functions():
    matplotlib.use("Agg")
    for name, call in _small_functions():
        times = [_timed(call, np.random.default_rng().exponential(size=n)) for n in _USUAL]
        print(f"{name}, n={_USUAL}: {', '.join(times)} s", flush=True)


def importing():
    code = (
        "import time, pymc; start = time.perf_counter(); import pymc_scoreprior; "
        "print(time.perf_counter() - start)"
    )
    seconds = min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3))
    print(f"Importing adds {seconds:.2f} s")
