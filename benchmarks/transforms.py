"""Compare transforms for ``SymmetricLomax`` by effective draws per gradient and divergences.

Run as ``python -m benchmarks.transforms``. It needs nutpie. Nothing is timed, so the figures
do not depend on the speed or load of the machine.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import arviz_stats
import numpy as np
import nutpie
import pymc as pm
from pytensor.tensor import TensorVariable

from pymc_scoreprior import LogisticTransform, Lomax, SinhTransform, SymmetricLomax

type Prior = Callable[..., TensorVariable]

TRANSFORMS = {
    "none": None,
    **{f"sinh {width}": SinhTransform(width) for width in (1, 2, 3, 4)},
    "logistic": LogisticTransform(),
}


def add_prior_alone(prior: Prior) -> None:
    prior(shape=10)


def add_separated_logistic(prior: Prior) -> None:
    x = np.linspace(-1, 1, 20)
    beta = prior(shape=2)
    pm.Bernoulli("y", logit_p=beta[0] + beta[1] * x, observed=x > 0)


def add_eight_schools(prior: Prior) -> None:
    effects = prior() + Lomax("tau") * pm.Normal("z", shape=8)
    errors = [15, 10, 16, 11, 9, 11, 10, 18]
    pm.Normal("y", effects, errors, observed=[28, 8, -3, 7, -1, 1, 18, 12])


def add_regression(prior: Prior) -> None:
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(30), rng.normal(size=(30, 4))])
    y = x @ [5, 2, -1, 0, 0] + 3 * rng.normal(size=30)
    pm.Normal("y", x @ prior(shape=5), Lomax("sigma"), observed=y)


def add_collinear_regression(prior: Prior) -> None:
    rng = np.random.default_rng(0)
    shared = rng.normal(20, 3, size=(40, 1))
    x = np.column_stack([np.ones(40), shared + 0.5 * rng.normal(size=(40, 2))])
    y = x @ [-10, 1, 0.5] + 2 * rng.normal(size=40)
    pm.Normal("y", x @ prior(shape=3), Lomax("sigma"), observed=y)


def add_distant_mean(prior: Prior) -> None:
    y = np.random.default_rng(0).normal(27_000, 5_000, size=30)
    pm.Normal("y", prior(), 5_000, observed=y)


PROBLEMS = {
    "prior alone, 10 variables": add_prior_alone,
    "separated logistic regression": add_separated_logistic,
    "eight schools mean": add_eight_schools,
    "regression, 5 coefficients": add_regression,
    "collinear, uncentred regression": add_collinear_regression,
    "mean near 27,000": add_distant_mean,
}


@dataclass(frozen=True)
class Performance:
    efficiency: float
    """The lowest bulk ESS for each 1,000 gradients, as the median over the runs."""
    divergent_fraction: float


def measure_performance(model: pm.Model, seed: int, runs: int) -> Performance:
    """Sample `model` with nutpie `runs` times."""
    compiled = nutpie.compile_pymc_model(model)
    names = [variable.name for variable in model.free_RVs]
    efficiency, divergent = [], []
    for run in range(runs):
        trace = nutpie.sample(
            compiled, draws=1000, tune=1000, chains=4, cores=1, seed=seed + run, progress_bar=False
        )
        ess = arviz_stats.ess(trace, var_names=names)
        stats = trace["sample_stats"]
        lowest = min(float(ess[name].min()) for name in names)
        efficiency.append(1000 * lowest / float(stats["n_steps"].sum()))
        divergent.append(float(stats["diverging"].mean()))
    return Performance(float(np.median(efficiency)), float(np.mean(divergent)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=3, help="runs of 4 chains for each cell")
    args = parser.parse_args()

    print("| Problem | " + " | ".join(TRANSFORMS) + " |")
    print("|---" * (1 + len(TRANSFORMS)) + "|")
    for title, add_variables in PROBLEMS.items():
        cells = []
        for transform in TRANSFORMS.values():
            with pm.Model() as model:
                add_variables(partial(SymmetricLomax, "beta", default_transform=transform))
            result = measure_performance(model, args.seed, args.runs)
            cells.append(f"{result.efficiency:.3g} ({result.divergent_fraction:.2%})")
        print(f"| {title} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
