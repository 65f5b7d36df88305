"""Compare robust fits with ordinary and heavy-tailed ones on four data sets with outliers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import pymc_scoreprior as sp
from case_studies.csv_output import write_csv
from case_studies.options import parse_options
from case_studies.robust_regression import figures, tables
from case_studies.robust_regression.fits import Fit, fit_problem
from case_studies.robust_regression.problems import PROBLEMS
from case_studies.robust_regression.schools import fit_schools

FULL = {"chains": 4, "tune": 1000, "draws": 1000}
QUICK = {"chains": 2, "tune": 300, "draws": 400}
PARTS = (*PROBLEMS, "schools")


def write_results(
    name: str, table: pd.DataFrame, robust: Fit, output_directory: Path
) -> pd.DataFrame:
    """Print and save a table and the outliers in the most probable mode, and return the latter."""
    outliers = sp.outliers(*robust)
    write_csv(table, output_directory / f"{name}.csv")
    write_csv(outliers, output_directory / f"{name}_outliers.csv")
    print(table.to_string(float_format="{:.4g}".format, na_rep=""))
    print("Flagged:", ", ".join(map(str, outliers.index[outliers["outlier"]])) or "none")
    return outliers


def main(argv: Sequence[str] | None = None) -> None:
    only = {"nargs": "+", "choices": PARTS, "default": PARTS, "help": "run only these parts"}
    options = parse_options("robust_regression", __doc__, argv, only=only)
    output_directory, parts = options.out, options.extra["only"]
    # The sampler is named, so that a seed gives the same draws whether or not nutpie is installed.
    settings: dict[str, Any] = {"nuts_sampler": "pymc", "cores": 1, "quiet": True}
    # The tables hold the diagnostics.
    settings |= {"compute_convergence_checks": False} | (QUICK if options.quick else FULL)

    for number, name in enumerate(parts, start=1):
        print(f"\n[{number}/{len(parts)}] {name}", flush=True)
        if name == "schools":
            fits = fit_schools(options.seed, **settings)
            write_results(
                name,
                tables.build_schools_table(fits),
                fits["robust, corrupted data"],
                output_directory,
            )
            figure = figures.plot_schools(fits)
        else:
            problem = PROBLEMS[name]()
            fits = fit_problem(problem, options.seed, **settings)
            outliers = write_results(
                name, tables.build_line_table(problem, fits), fits["robust"], output_directory
            )
            figure = figures.plot_lines(problem, fits, outliers)
        figure.savefig(output_directory / f"{name}.png", dpi=100)
    print(f"\nTables and figures are in {output_directory}")


if __name__ == "__main__":
    main()
