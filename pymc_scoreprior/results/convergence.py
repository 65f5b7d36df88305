"""Whether the chains have converged, by the thresholds of Vehtari et al. (2021)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

MAX_R_HAT = 1.01
MIN_ESS_PER_CHAIN = 100


@dataclass(frozen=True)
class Convergence:
    """The worst diagnostics over some variables."""

    chain_count: int
    draw_count: int
    """The number of draws in each chain."""
    r_hat: float
    ess: float
    """The lowest bulk or tail effective sample size."""
    divergence_count: int
    problems: tuple[str, ...]
    """A clause for each check that failed."""

    def describe_problems(self) -> str:
        return "; ".join(self.problems)


def _find_extreme(values: xr.Dataset, reduce: np.ufunc) -> tuple[str, float]:
    """Return the variable with the extreme value under `np.fmax` or `np.fmin`, and that value."""
    extremes = {str(name): reduce.reduce(values[name].values, axis=None) for name in values}
    extreme = reduce.reduce(list(extremes.values()))
    return next((name for name in extremes if extremes[name] == extreme), ""), float(extreme)


def _split_single_chain(posterior: xr.Dataset) -> xr.Dataset:
    """Return the halves of a single chain as two chains, which R-hat needs."""
    if posterior.sizes["chain"] > 1:
        return posterior
    half = posterior.sizes["draw"] // 2
    unlabelled = posterior.drop_vars(["chain", "draw"], errors="ignore")
    halves = [unlabelled.isel(draw=slice(start, start + half)) for start in (0, half)]
    return xr.concat(halves, "chain", data_vars="all")


def _is_stuck(draws: xr.DataArray) -> bool:
    """Return whether a continuous variable is constant in some chain. Its R-hat can be NaN."""
    is_constant = (draws == draws.isel(draw=0, drop=True)).transpose("chain", ...).values
    return draws.dtype.kind == "f" and any(chain.all() for chain in is_constant)


def check_convergence(idata: xr.DataTree, var_names: Sequence[str]) -> Convergence:
    """Return the diagnostics of the free variables `var_names`, and the checks that fail."""
    import arviz_stats  # Slow to import.

    posterior = idata["posterior"].to_dataset()[list(var_names)]
    chain_count, draw_count = posterior.sizes["chain"], posterior.sizes["draw"]
    # A constant element, such as a correlation matrix's diagonal, has diagnostics of 0/0.
    with np.errstate(all="ignore"):
        r_hats = arviz_stats.rhat(_split_single_chain(posterior))
        sizes = [arviz_stats.ess(posterior, method=method) for method in ("bulk", "tail")]
    r_hat_name, r_hat = _find_extreme(r_hats, np.fmax)
    ess_name, ess = _find_extreme(xr.apply_ufunc(np.fmin, *sizes), np.fmin)
    statistics = idata["sample_stats"].data_vars if "sample_stats" in idata.children else {}
    divergence_count = int(statistics["diverging"].sum()) if "diverging" in statistics else 0

    problems = []
    if stuck_names := [name for name in var_names if _is_stuck(posterior[name])]:
        problems.append(f"a chain never moved in {', '.join(stuck_names)}")
    if r_hat > MAX_R_HAT:
        problems.append(f"R-hat is {r_hat:.3f} for {r_hat_name}, above {MAX_R_HAT}")
    min_ess = MIN_ESS_PER_CHAIN * chain_count
    if np.isnan(ess):
        problems.append("the effective sample size cannot be estimated")
    elif ess < min_ess:
        problems.append(f"the effective sample size is {int(ess)} for {ess_name}, below {min_ess}")
    if divergence_count:
        problems.append(f"{divergence_count} of {chain_count * draw_count} transitions diverged")
    return Convergence(chain_count, draw_count, r_hat, ess, divergence_count, tuple(problems))
