"""The study's tables: sampled beside exact values, sampler diagnostics, and scale sensitivity."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import arviz_stats as azs
import pandas as pd
import xarray as xr

from case_studies.eight_schools.exact import ExactPosterior, exact_posterior
from case_studies.eight_schools.priors import SpreadPrior, lomax
from models.eight_schools import SCHOOLS

QUANTILES = {"tau2 2.5%": 0.025, "tau2 50%": 0.5, "tau2 97.5%": 0.975}


@dataclass(frozen=True)
class Fit:
    """One prior's posterior, as draws and by quadrature."""

    prior: SpreadPrior
    draws: xr.DataTree
    exact: ExactPosterior

    @property
    def posterior(self) -> xr.Dataset:
        return self.draws["posterior"].to_dataset()


def summarise_exact(exact: ExactPosterior) -> dict[str, float]:
    """Return the quantities that the study reports, by quadrature."""
    return {
        "tau2 mean": exact.tau2_mean,
        **{name: exact.tau2_quantile(p) for name, p in QUANTILES.items()},
        "mu mean": exact.mu_mean,
        "school A mean": float(exact.theta_mean[0]),
    }


def summarise_draws(posterior: xr.Dataset) -> dict[str, tuple[float, float]]:
    """Return the same quantities from draws, each with its Monte Carlo standard error."""

    def estimate_mean(draws: xr.DataArray) -> tuple[float, float]:
        return float(draws.mean()), float(azs.mcse(draws, method="mean"))

    def estimate_quantile(draws: xr.DataArray, p: float) -> tuple[float, float]:
        return float(draws.quantile(p)), float(azs.mcse(draws, method="quantile", prob=p))

    return {
        "tau2 mean": estimate_mean(posterior["tau2"]),
        **{name: estimate_quantile(posterior["tau2"], p) for name, p in QUANTILES.items()},
        "mu mean": estimate_mean(posterior["mu"]),
        "school A mean": estimate_mean(posterior["theta"].isel(school=0)),
    }


def build_comparison_table(fits: Sequence[Fit]) -> pd.DataFrame:
    """Return one row for each prior and quantity. ``z`` is the error in units of ``mcse``."""
    rows = []
    for fit in fits:
        exact = summarise_exact(fit.exact)
        for quantity, (sampled, mcse) in summarise_draws(fit.posterior).items():
            rows.append((fit.prior.label, quantity, sampled, mcse, exact[quantity]))
    table = pd.DataFrame(rows, columns=["prior", "quantity", "sampled", "mcse", "exact"])
    table["z"] = (table["sampled"] - table["exact"]) / table["mcse"]
    return table.set_index(["prior", "quantity"])


def build_diagnostics_table(fits: Sequence[Fit]) -> pd.DataFrame:
    """Return, for each prior, the divergences and the worst bulk ESS and R-hat of any parameter."""
    rows = []
    for fit in fits:
        parameters = fit.posterior[["mu", "tau2", "theta"]]
        rows.append(
            {
                "prior": fit.prior.label,
                "divergences": int(fit.draws["sample_stats"]["diverging"].sum()),
                "lowest ESS": int(azs.ess(parameters).to_dataarray().min()),
                "highest R-hat": float(azs.rhat(parameters).to_dataarray().max()),
            }
        )
    return pd.DataFrame(rows).set_index("prior")


def build_sensitivity_table(scales: Iterable[float]) -> pd.DataFrame:
    """Return the exact posterior under Lomax on the variance, one row for each scale."""
    rows = {
        scale: summarise_exact(
            exact_posterior(SCHOOLS["effect"], SCHOOLS["standard_error"], lomax("variance", scale))
        )
        for scale in scales
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("scale")
