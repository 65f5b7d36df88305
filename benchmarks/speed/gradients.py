"""The CPU time of one logp and gradient, through the function that NUTS calls."""

import time
import timeit
from functools import partial

import numpy as np
from pymc.blocking import DictToArrayBijection

from benchmarks.speed import problems

_ROUND_COUNT, _ROUND_SECONDS = 9, 0.03


def _compile_with_numba(model):
    function = model.logp_dlogp_function(ravel_inputs=True)._pytensor_function
    function.trust_input = True
    return partial(function, DictToArrayBijection.map(model.initial_point()).data)


def _compile_with_jax(model):
    import jax
    from pymc.sampling.jax import get_jaxified_logp

    function = jax.jit(jax.value_and_grad(get_jaxified_logp(model)))
    point = [jax.numpy.asarray(value) for value in model.initial_point().values()]
    return lambda: jax.block_until_ready(function(point))


def measure_costs(problem, kinds, n, compile_model=_compile_with_numba):
    """Return each kind's nanoseconds for an observation: the minimum over alternating rounds."""
    functions = {kind: compile_model(problems.build(problem, kind, n)) for kind in kinds}
    costs = dict.fromkeys(kinds, np.inf)
    for _ in range(_ROUND_COUNT):
        for kind, function in functions.items():
            # The first call may compile, and the second sizes the round.
            call_count = int(_ROUND_SECONDS / min(timeit.repeat(function, number=1, repeat=2))) + 1
            seconds = timeit.timeit(function, timer=time.process_time, number=call_count)
            costs[kind] = min(costs[kind], 1e9 * seconds / call_count / n)
    return costs


def normal():
    for n in (300, 10_000, 100_000, 1_000_000):
        kinds = ["ours", "hand", "density power", "student", "plain"]
        costs = measure_costs(problems.normal, kinds, n)
        ratios = {kind: cost / costs["ours"] for kind, cost in costs.items()}
        print(
            f"Normal, n={n}: {costs['ours']:.1f} ns; {ratios['hand']:.2f}x hand-written, "
            f"{ratios['density power']:.2f}x density power sum, {ratios['student']:.2f}x "
            f"Student-t, {1 / ratios['plain']:.2f} times the cost of Normal",
            flush=True,
        )


def _print_comparison(problem, n, compile_model=_compile_with_numba):
    costs = measure_costs(problem, ["ours", "hand"], n, compile_model)
    suffix = " under JAX" if compile_model is _compile_with_jax else ""
    print(
        f"{problem.__name__}{suffix}, n={n}: {costs['ours']:.1f} ns; "
        f"{costs['hand'] / costs['ours']:.2f}x hand-written",
        flush=True,
    )


def families():
    counts = problems.poisson, problems.large_poisson, problems.negative_binomial, problems.binomial
    for problem in counts:
        _print_comparison(problem, 20_000)
    for n in (300, 20_000):
        _print_comparison(problems.mixture, n)


def jax():
    _print_comparison(problems.normal, 300, _compile_with_jax)
    _print_comparison(problems.normal, 100_000, _compile_with_jax)
    _print_comparison(problems.poisson, 20_000, _compile_with_jax)
