"""Compare the error and coverage of the Lomax priors with those of Jeffreys' prior."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from case_studies.jeffreys import figures
from case_studies.jeffreys.check import build_check_table
from case_studies.jeffreys.priors import compile_lomax_priors
from case_studies.jeffreys.problems import PROBLEMS
from case_studies.jeffreys.replicates import build_performance_table
from case_studies.options import parse_options

FULL_SETTINGS = {"replicates": 10_000, "draws": 5000}
QUICK_SETTINGS = {"replicates": 250, "draws": 1000}
PRINTED_COLUMNS = ("mse_ratio", "coverage_lomax", "coverage_jeffreys")


def format_with_errors(table: pd.DataFrame) -> pd.DataFrame:
    """Return the main columns as text, each with its Monte Carlo error in brackets."""
    return pd.DataFrame(
        {
            name: table[name].map("{:.4f}".format) + table[f"{name}_mcse"].map(" ({:.4f})".format)
            for name in PRINTED_COLUMNS
        }
    )


def main(argv: Sequence[str] | None = None) -> None:
    options = parse_options("jeffreys", __doc__, argv)
    size, output_directory = QUICK_SETTINGS if options.quick else FULL_SETTINGS, options.out
    rng = np.random.default_rng(options.seed)
    lomax = compile_lomax_priors()
    tables, checks = [], []
    for number, problem in enumerate(PROBLEMS, start=1):
        print(f"[{number}/{len(PROBLEMS)}] {problem.label}", flush=True)
        data_rng, check_rng = rng.spawn(2)
        tables.append(build_performance_table(problem, lomax, size["replicates"], data_rng))
        checks.append(build_check_table(problem, lomax, size["draws"], check_rng))
    table, check = pd.concat(tables), pd.concat(checks)

    print(f"\nLomax against Jeffreys, {size['replicates']:,} data sets a row (Monte Carlo error)\n")
    print(format_with_errors(table).to_string())
    print("\npm.sample against quadrature on one data set (z = (sampled - exact) / mcse)\n")
    print(check.to_string(float_format="{:.4f}".format, formatters={"z": "{:.1f}".format}))

    table.to_csv(output_directory / "table.csv")
    check.to_csv(output_directory / "check.csv")
    figures.plot_error(table).savefig(output_directory / "error.png", dpi=120)
    figures.plot_coverage(table).savefig(output_directory / "coverage.png", dpi=120)
    print(f"\nTables and figures are in {output_directory}")


if __name__ == "__main__":
    main()
