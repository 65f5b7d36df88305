"""Compare Lomax with InverseGamma(1, 1) and three other priors on Rubin's eight schools."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from case_studies.csv_output import write_csv
from case_studies.eight_schools import figures, tables
from case_studies.eight_schools.exact import exact_posterior
from case_studies.eight_schools.priors import PRIORS
from case_studies.eight_schools.tables import Fit
from case_studies.options import Options, parse_options
from models.eight_schools import SCHOOLS, build_model, sample

# The full study names a sampler, to show NUTS under each prior. The quick one takes exact draws.
FULL: dict[str, Any] = {"chains": 4, "tune": 1000, "draws": 2500, "nuts_sampler": "pymc"}
QUICK: dict[str, Any] = {"chains": 2, "draws": 2500}
SCALES = (0.1, 1.0, 10.0, 100.0, 1000.0, 10000.0)


def fit_priors(options: Options) -> list[Fit]:
    """Sample and integrate the posterior under each prior."""
    rng = np.random.default_rng(options.seed)
    fits = []
    for number, prior in enumerate(PRIORS, start=1):
        print(f"[{number}/{len(PRIORS)}] {prior.label}", flush=True)
        draws = sample(
            build_model(**prior.model_arguments),
            random_seed=rng.spawn(1)[0],
            # The study prints its own table of diagnostics.
            compute_convergence_checks=False,
            **(QUICK if options.quick else FULL),
        )
        exact = exact_posterior(SCHOOLS["effect"], SCHOOLS["standard_error"], prior)
        fits.append(Fit(prior, draws, exact))
    return fits


def report_table(title: str, table: pd.DataFrame, path: Path) -> None:
    """Print a table, rounded, and save it in full."""
    formatters = {"z": "{:.1f}".format, "mcse": "{:.2g}".format, "highest R-hat": "{:.3f}".format}
    print(f"\n{title}\n\n{table.to_string(float_format='{:.4g}'.format, formatters=formatters)}")
    write_csv(table, path)


def describe_scale(sensitivity: pd.DataFrame) -> str:
    """Say what the default scale assumes, and what changes at the scale of the data."""
    default, wide = sensitivity.loc[1.0], sensitivity.loc[100.0]
    return textwrap.fill(
        "Scale 1 is a strong prior when effects are about 10: it puts half of its mass on "
        "tau2 < 1, and these data say too little about tau2 to overrule it. At scale 100, the "
        "square of such an effect, the posterior median of tau2 moves from "
        f"{default['tau2 50%']:.3g} to {wide['tau2 50%']:.3g} and the mean of school A from "
        f"{default['school A mean']:.1f} to {wide['school A mean']:.1f}. "
        "Choose the scale in the units of your data.",
        width=80,
    )


def main(argv: Sequence[str] | None = None) -> None:
    options = parse_options("eight_schools", __doc__, argv)
    output_directory = options.out
    fits = fit_priors(options)
    for fit in fits:
        fit.draws.to_netcdf(output_directory / f"draws_{fit.prior.key}.nc")

    sensitivity = tables.build_sensitivity_table(SCALES)
    report_table(
        "Sampled and exact posterior (mcse: Monte Carlo error; z = (sampled - exact) / mcse)",
        tables.build_comparison_table(fits),
        output_directory / "table.csv",
    )
    report_table(
        "Sampler diagnostics",
        tables.build_diagnostics_table(fits),
        output_directory / "diagnostics.csv",
    )
    report_table(
        "Sensitivity to the scale of Lomax on tau2 (exact)",
        sensitivity,
        output_directory / "sensitivity.csv",
    )
    print(f"\n{describe_scale(sensitivity)}")

    figures.plot_variance(fits).savefig(output_directory / "variance.png", dpi=120)
    figures.plot_effects(fits).savefig(output_directory / "forest.png", dpi=120)
    figures.plot_sensitivity(sensitivity).savefig(output_directory / "sensitivity.png", dpi=120)
    print(f"\nTables, figures and draws are in {output_directory}")


if __name__ == "__main__":
    main()
