"""Count collapses and measure coverage under plain NUTS, on simulated data.

Run ``python -m benchmarks.collapse``. It needs the nutpie extra. A data set counts as collapsed
when the posterior median of any scale is below a tenth of the true one and below a third of what
the ordinary likelihood gives in the same model.

Each model has a variable ``ratio``, its scales over the true ones, and a variable ``error``,
whose true value is 0. With ``contaminated`` set, a simulator moves 30% of the values far to one
side.
"""

import argparse

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt

import pymc_scoreprior as sp


def simulate_varying_scale(rng, contaminated):
    x = np.exp(rng.normal(size=100))
    x = (x - x.mean()) / x.std()
    noise = rng.normal(10 * contaminated * (rng.permutation(100) < 30))
    return {"x": x, "y": 1 + 2 * x + np.exp(-0.3 * x) * noise}


def build_varying_scale_model(data):
    x = data["x"]
    b, s = sp.SymmetricLomax("b", shape=2), sp.SymmetricLomax("s", shape=2)
    pm.Deterministic("ratio", pt.exp(s[0] + (s[1] + 0.3) * x))
    pm.Deterministic("error", b - [1, 2])
    return pm.Normal.dist(b[0] + b[1] * x, pt.exp(s[0] + s[1] * x))


def create_group_case(count, size):
    def simulate(rng, contaminated):
        # The outliers are divided evenly, so that every group keeps a clean majority.
        is_outlier = np.arange(size * count).reshape(size, count) < round(0.3 * size * count)
        means = rng.normal(size=count)
        return {
            "means": means,
            "y": means
            + rng.normal(contaminated * is_outlier * rng.uniform(10, 50, is_outlier.shape)),
        }

    def build_model(data):
        mu = pm.Normal("mu", 0, 10, shape=count)
        pm.Deterministic("error", mu - data["means"])
        return pm.Normal.dist(mu, sp.Lomax("ratio", shape=count))

    return simulate, build_model


def simulate_two_clusters(rng, contaminated):
    shift = contaminated * (np.arange(100) < 30) * rng.uniform(20, 200, 100)
    return {"y": rng.choice([-3, 3], size=100) + rng.normal(shift)}


def build_spare_component_model(data):
    w, mu = pm.Dirichlet("w", np.ones(3)), pm.Normal("mu", 0, 5, shape=3)
    dist = pm.NormalMixture.dist(w, mu, sp.Lomax("sigma", shape=3))
    # An empty component's scale follows its prior, so use the largest density at the data.
    max_density = pt.exp(pm.logp(dist, data["y"])).max()
    pm.Deterministic("ratio", pt.stack([0.2 / max_density]))
    pm.Deterministic("error", pt.stack([pm.logp(dist, 3.0) - pm.logp(dist, -3.0)]))
    return dist


def simulate_rounded(rng, contaminated):
    return {"y": 1.5 * np.round(rng.normal(10 * contaminated * (np.arange(100) < 30)) / 1.5)}


def build_normal_model(data):
    return pm.Normal.dist(sp.SymmetricLomax("error", shape=1), sp.Lomax("ratio", shape=1))


CASES = {
    "log scale linear in a skewed predictor": (simulate_varying_scale, build_varying_scale_model),
    "8 groups of 3": create_group_case(8, 3),
    "8 groups of 4": create_group_case(8, 4),
    "30 groups of 5": create_group_case(30, 5),
    "mixture with a spare component": (simulate_two_clusters, build_spare_component_model),
    "rounded, 55% tied": (simulate_rounded, build_normal_model),
}


def compile_model(build, example, gamma):
    with pm.Model() as model:
        data = {name: pm.Data(name, values, shape=values.shape) for name, values in example.items()}
        if gamma == 0:
            pm.Potential("obs", pm.logp(build(data), data["y"]))
        else:
            sp.Holder("obs", build(data), observed=data["y"])
    return nutpie.compile_pymc_model(model, var_names=["ratio", "error"])


def fit_all(compiled, data_sets):
    """Return each data set's smallest scale, typical scale and coverage."""
    rows = []
    for seed, data in enumerate(data_sets):
        options = {"draws": 300, "tune": 200, "chains": 1, "maxdepth": 6, "progress_bar": False}
        draws = nutpie.sample(compiled.with_data(**data), seed=seed, **options).posterior
        scales = np.median(draws["ratio"][0], axis=0)
        low, high = np.quantile(draws["error"][0], [0.025, 0.975], axis=0, method="weibull")
        rows.append([scales.min(), np.median(scales), np.mean((low < 0) & (high > 0))])
    return np.transpose(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="run the rows whose name holds this text")
    args = parser.parse_args()
    for name, (simulate, build) in CASES.items():
        if args.only not in name:
            continue
        rng = np.random.default_rng(args.seed)
        clean, contaminated = ([simulate(rng, d) for _ in range(args.replicates)] for d in (0, 1))
        ordinary = fit_all(compile_model(build, clean[0], 0), clean)[0]
        robust = compile_model(build, clean[0], None)
        (ours, _, coverage), (_, scale, robust_coverage) = (
            fit_all(robust, clean),
            fit_all(robust, contaminated),
        )
        print(
            f"{name}: {((ours < 0.1) & (ours < ordinary / 3)).sum()} of {len(ours)} collapsed; "
            f"smallest scale at worst {ours.min():.3f} (ordinary: {ordinary.min():.3f}); "
            f"coverage {coverage.mean():.1%}; with 30% outliers {robust_coverage.mean():.1%}, "
            f"at a typical scale of {np.median(scale):.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
