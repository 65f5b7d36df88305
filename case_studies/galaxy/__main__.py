"""Recover simulated mixtures, count the clusters of 82 galaxies, and fit them with errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import pymc_scoreprior as sp
from case_studies.csv_output import write_csv
from case_studies.galaxy import comparison, contamination, figures, recovery
from case_studies.galaxy.data import TRUTHS, load_velocities
from case_studies.galaxy.fits import fit_mixture
from case_studies.options import parse_options


@dataclass(frozen=True)
class Settings:
    sampler_options: dict[str, int]
    comparison_draw_count: int
    replicate_count: int
    truths: Sequence[str]
    component_counts: Sequence[int]
    cases: Sequence[contamination.Case]


FULL = Settings(
    sampler_options={"chains": 2, "tune": 500, "draws": 1000},
    comparison_draw_count=400,
    replicate_count=10,
    truths=list(TRUTHS),
    component_counts=range(1, 7),
    cases=contamination.CASES,
)
QUICK = Settings(
    sampler_options={"chains": 2, "tune": 200, "draws": 300},
    comparison_draw_count=100,
    replicate_count=2,
    truths=["separate"],
    component_counts=[2, 3],
    cases=[case for case in contamination.CASES if case.component_count == 3],
)


def report_table(table: pd.DataFrame, path: Path) -> None:
    write_csv(table, path)
    print(f"\n{path.name}\n{table.to_string(float_format='{:.3f}'.format, na_rep='')}", flush=True)


def run_simulated(settings: Settings, output_directory: Path, rng: np.random.Generator) -> None:
    fits, choices = {}, {}
    for name in settings.truths:
        print(f"Fitting the {name} mixture", flush=True)
        truth, (data_rng, sampler_rng, replicate_rng) = TRUTHS[name], rng.spawn(3)
        values = truth.simulate_values(recovery.ROW_COUNT, data_rng)
        fits[name] = fit_mixture(
            values, len(truth.mu), sampler_rng, robust=False, **settings.sampler_options
        )
        choices[name] = recovery.count_choices(truth, settings.replicate_count, replicate_rng)
    report_table(recovery.build_parameter_table(fits), output_directory / "recovery.csv")
    choice_table = pd.DataFrame.from_dict(choices, orient="index").rename_axis("mixture")
    report_table(choice_table, output_directory / "choices.csv")
    figures.plot_recovery(fits).savefig(output_directory / "recovery.png", dpi=100)


def run_galaxies(settings: Settings, output_directory: Path, rng: np.random.Generator) -> None:
    values, fits = load_velocities(), []
    for count in settings.component_counts:
        print(f"Fitting {count} components", flush=True)
        fits.append(fit_mixture(values, count, rng, robust=False, **settings.sampler_options))
    print("Estimating the marginal likelihoods", flush=True)
    criteria = comparison.build_criteria_table(
        fits, draws=settings.comparison_draw_count, random_seed=rng
    )
    report_table(criteria, output_directory / "criteria.csv")
    figures.plot_criteria(criteria).savefig(output_directory / "criteria.png", dpi=100)
    plotted_fits = [fit for fit in fits if 2 <= fit.component_count <= 4]
    figures.plot_densities(plotted_fits).savefig(output_directory / "densities.png", dpi=100)


def run_sensitivity(settings: Settings, output_directory: Path, rng: np.random.Generator) -> None:
    table = comparison.build_sensitivity_table(
        load_velocities(),
        settings.component_counts,
        draws=settings.comparison_draw_count,
        random_seed=rng,
    )
    report_table(table, output_directory / "sensitivity.csv")


def run_contaminated(settings: Settings, output_directory: Path, rng: np.random.Generator) -> None:
    fits = {}
    for case in settings.cases:
        print(
            f"Fitting the {case.likelihood} likelihood with {case.component_count} components to "
            f"the {case.data} data",
            flush=True,
        )
        fits[case] = contamination.fit_case(case, rng, **settings.sampler_options)
    report_table(contamination.build_shift_table(fits), output_directory / "contamination.csv")
    robust = fits[contamination.Case("robust", 3, "contaminated")]
    outliers = sp.outliers(robust.draws, robust.model)
    write_csv(outliers, output_directory / "outliers.csv")
    print("Flagged:", ", ".join(map("{:.1f}".format, outliers.query("outlier")["observed"])))
    figures.plot_contamination(fits).savefig(output_directory / "contamination.png", dpi=100)


PARTS = {
    "simulated": run_simulated,
    "galaxies": run_galaxies,
    "sensitivity": run_sensitivity,
    "contaminated": run_contaminated,
}


def main(argv: Sequence[str] | None = None) -> None:
    only = {"nargs": "+", "choices": PARTS, "default": PARTS, "help": "run only these parts"}
    options = parse_options("galaxy", __doc__, argv, only=only)
    # A part has the same stream whichever others run.
    streams = dict(zip(PARTS, np.random.default_rng(options.seed).spawn(len(PARTS)), strict=True))
    parts = options.extra["only"]
    for number, name in enumerate(parts, start=1):
        print(f"\n[{number}/{len(parts)}] {name}", flush=True)
        PARTS[name](QUICK if options.quick else FULL, options.out, streams[name])
    print(f"\nTables and figures are in {options.out}")


if __name__ == "__main__":
    main()
