"""Fit a mixture under the paper's priors, and add the quantities that the tables need."""

from typing import Any, NamedTuple

import arviz_stats as azs
import numpy as np
import pymc as pm
import xarray as xr

from models import mixture

# Walker and Villa's priors, in place of the model's defaults, which follow the data.
PAPER_PRIORS: dict[str, Any] = {"centre": 0.0, "scale": 1.0}


class Fit(NamedTuple):
    draws: xr.DataTree
    model: pm.Model
    values: np.ndarray

    @property
    def posterior(self) -> xr.Dataset:
        return self.draws["posterior"].to_dataset()

    @property
    def component_count(self) -> int:
        return self.posterior.sizes["component"]

    def compute_mean_density(self, points: np.ndarray) -> np.ndarray:
        thinned = self.posterior.thin(draw=5)
        return mixture.density(thinned, points).mean(["chain", "draw"]).to_numpy()

    def compute_diagnostics(self) -> dict[str, float]:
        """Return the worst ESS and R-hat among the weights, means and standard deviations."""
        names = ["mu", "sigma", "weight"] if self.component_count > 1 else ["mu", "sigma"]
        return {
            "lowest ESS": int(azs.ess(self.posterior[names]).to_dataarray().min()),
            "highest R-hat": float(azs.rhat(self.posterior[names]).to_dataarray().max()),
        }


def fit_mixture(
    values: np.ndarray, component_count: int, seed: Any, *, robust: bool = False, **options: Any
) -> Fit:
    """Sample, with `options` for `mixture.sample`. An ordinary fit gains `log_likelihood`."""
    model = mixture.build_model(values, component_count, robust=robust, **PAPER_PRIORS)
    draws = mixture.sample(model, random_seed=seed, **options)
    if not robust:
        densities = mixture.density(draws["posterior"].to_dataset(), values)
        pointwise = densities.drop_vars("point").rename(point="observation")
        pointwise = pointwise.assign_coords(observation=np.arange(len(values)))
        draws["log_likelihood"] = xr.Dataset({"y": np.log(pointwise)})
    return Fit(draws, model, values)
