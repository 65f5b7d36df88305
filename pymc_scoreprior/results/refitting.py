"""Sample a modified copy of a fitted model, starting from the fit's draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm

from pymc_scoreprior.results.sampled_posterior import Draws, compute_max_rhat

# Chains that sample different regions exceed this R-hat. Noise alone stays below it, also in the
# largest of several hundred parameters.
MAX_RHAT = 1.05
# With more divergent transitions than this, a region of the posterior is probably not explored.
_MAX_DIVERGENT_FRACTION = 0.02
# Above PyMC's 0.8, since a changed prior often makes a funnel narrower.
_TARGET_ACCEPT = 0.9
# The chains start in or near the posterior, so they need half of PyMC's default.
_TUNE_COUNT = 500


@dataclass(frozen=True)
class Refit:
    """The draws of a refit and its convergence diagnostics."""

    draws: Draws
    max_rhat: float
    divergent_fraction: float

    @property
    def has_converged(self) -> bool:
        return self.max_rhat <= MAX_RHAT and self.divergent_fraction <= _MAX_DIVERGENT_FRACTION

    def describe_diagnostics(self) -> str:
        return f"R-hat {self.max_rhat:.2f}, {self.divergent_fraction:.1%} divergent transitions"


def build_step(model: pm.Model, max_treedepth: int = 10) -> pm.NUTS | None:
    """Return NUTS for the continuous variables of `model`. One step can serve several refits."""
    if not model.continuous_value_vars:
        return None
    return pm.NUTS(
        model.continuous_value_vars,
        model=model,
        target_accept=_TARGET_ACCEPT,
        max_treedepth=max_treedepth,
    )


def choose_starts(draws: Draws, count: int, rng: np.random.Generator) -> list[Draws]:
    """Return `count` random draws, as one dictionary each."""
    draw_count = len(next(iter(draws.values())))
    indices = rng.integers(draw_count, size=count)
    return [{name: values[index] for name, values in draws.items()} for index in indices]


def run_refit(
    model: pm.Model,
    step: pm.NUTS | None,
    starts: Sequence[Draws],
    draw_count: int,
    rng: np.random.Generator,
    var_names: Sequence[str] = (),
) -> Refit:
    """Run one chain of `draw_count` draws from each of `starts`.

    The result holds the free variables of `model` and those in `var_names`.
    """
    free_names = [str(rv.name) for rv in model.free_RVs]
    names = list(dict.fromkeys([*free_names, *var_names]))
    # PyMC takes no array as the initial value of a `pymc.dims` variable.
    tensor_names = [name for name in free_names if not hasattr(model[name].type, "dims")]
    start_names = [name for name in tensor_names if all(name in start for start in starts)]
    with np.errstate(all="ignore"):
        result: Any = pm.sample(
            draw_count,
            tune=_TUNE_COUNT,
            chains=len(starts),
            cores=1,
            step=step,
            initvals=[{name: start[name] for name in start_names} for start in starts],
            var_names=names,
            model=model,
            random_seed=rng,
            quiet=True,
            compute_convergence_checks=False,
        )
    draws = {name: np.concatenate(result["posterior"][name].values) for name in names}
    is_divergent = result["sample_stats"].get("diverging", 0)
    max_rhat = compute_max_rhat({name: draws[name] for name in free_names})
    return Refit(draws, max_rhat, float(np.mean(is_divergent)))
